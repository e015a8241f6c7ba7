"""Which inputs a run still lacks, as the jobs that make them and the jobs that those wait for."""

from functools import cache

from semibench.study.plan import Plan, RunSpec
from semibench.study.settings.backbone import Weights
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.derived_data import Translation
from semibench.study.workspace import Workspace

# A job's rule and its name, and the jobs to wait for.
type JobName = tuple[str, str]
type Needs = list[JobName]


class MissingInputs:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        self._needs: dict[JobName, Needs] = {}
        self.splits = cache(self._splits)

    def of_run(self, run: RunSpec) -> Needs:
        splits = self.splits(run.dataset.key)
        embedding, derived = run.embedding, self._workspace.derived
        if embedding and derived(embedding).exists():
            return splits
        needs = self._weights(run.backbone.weights)
        if run.whitening and not derived(run.whitening).exists():
            needs += self._job("whiten", run.whitening.key, self._store(run.dataset))
        if run.translation and not derived(run.translation).exists():
            needs += self._translation(run.translation)
        if embedding:
            needs = self._job("embed", embedding.key, needs + self._store(run.dataset))
        return splits + needs

    def with_dependencies(self, jobs: Needs) -> dict[JobName, Needs]:
        """These jobs and all that they wait for, each after those that it needs."""
        found: dict[JobName, Needs] = {}
        for job in dict.fromkeys(jobs):
            found |= self.with_dependencies(self._needs[job]) | {job: self._needs[job]}
        return found

    def _job(self, rule: str, name: str, needs: Needs) -> Needs:
        self._needs[rule, name] = list(dict.fromkeys(needs))
        return [(rule, name)]

    def _store(self, dataset: DatasetSpec) -> Needs:
        if self._workspace.store(dataset).exists():
            return []
        download = self._job("download", dataset.key, []) if dataset.downloads else []
        return self._job("prepare", dataset.key, download)

    def _splits(self, dataset: str) -> Needs:
        store = self._store(self._plan.datasets[dataset])
        drawn = all(self._workspace.split(each).exists() for each in self._plan.splits(dataset))
        return [] if drawn and not store else self._job("split", dataset, store)

    def _weights(self, weights: Weights | None) -> Needs:
        if weights is None or weights.content or self._workspace.weights(weights).exists():
            return []
        return self._job("fetch", weights.key, [])

    def _translation(self, spec: Translation) -> Needs:
        needs = self._store(spec.dataset) + [n for w in spec.weights for n in self._weights(w)]
        names = (f"{spec.key}.{shard}" for shard in range(self._plan.execution.translation_shards))
        shards = [job for name in names for job in self._job("translate_shard", name, needs)]
        return self._job("translate", spec.key, shards)

"""What is left to do for a plan: a job for each missing product, and the jobs that it waits for."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import Field

from semibench.study.plan import Plan, RunSpec
from semibench.study.settings import Settings
from semibench.study.settings.backbone import Weights
from semibench.study.settings.cluster import Cluster
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.derived import Translation, Whitening
from semibench.study.status import StudyStatus
from semibench.study.workspace import Workspace

MOST_RUNS_PER_JOB = 32
# The guess for a run of a kind that has not been timed.
SLOW_EXAMPLES_PER_SECOND = 30
# A small network gets through this many examples in well under a minute, and so does a large one.
QUICK_EXAMPLES_IF_SMALL, QUICK_EXAMPLES = 500_000, 200

# Jobs, each as its rule and its name.
Needs = list[tuple[str, str]]


class AdoptedJob(Settings):
    """One of an earlier call's jobs that is waiting or running."""

    rule: str
    arguments: tuple[str, ...]
    slurm_id: str
    slurm_name: str
    marker: str


class Job(Settings):
    arguments: tuple[str, ...]
    needs: Needs
    # What it will take: the folders that it reads, and its time if that can be guessed.
    gpus: int = 1
    data: list[str] = Field(default_factory=list)
    weights: list[str] = Field(default_factory=list)
    seconds: float | None = None
    # The job that an earlier call has in SLURM's queue for the same work.
    queued: AdoptedJob | None = None


class PendingJobs(Settings):
    study: str
    threads: int
    uses_gpus: bool
    cluster: Cluster
    datasets: list[str]
    jobs: dict[str, dict[str, Job]]


def find_pending_jobs(
    plan: Plan, workspace: Workspace, parallel_jobs: int, queue: Sequence[AdoptedJob] = ()
) -> PendingJobs:
    """`lanes` is the number of training jobs that can run side by side."""
    finder, preview = _Finder(plan, workspace, queue), StudyStatus(plan, workspace)
    pending = pending_runs(plan, workspace)
    unclaimed, packs, adopted = dict(pending), {}, {}
    for job in queue:
        if job.rule == "train" and (keys := [k for k in job.arguments if unclaimed.pop(k, None)]):
            name = keys[0] if len(job.arguments) == 1 else f"job{job.slurm_id}"
            packs[name], adopted[name] = keys, job
    packs |= pack(unclaimed, parallel_jobs)
    job_of = {key: name for name, keys in packs.items() for key in keys}
    for name, keys in packs.items():
        needs = [need for key in keys for need in finder.inputs(pending[key], job_of)]
        earlier = (job_of.get(parent, name) for key in keys for parent in pending[key].parents)
        needs += [("train", each) for each in earlier if each != name]
        burden = _burden(keys, plan, workspace, preview)
        finder.add("train", name, needs, keys, queued=adopted.get(name), **burden)
    # Scoring needs the stores, even where every run is finished.
    datasets = list(dict.fromkeys(plan.runs[cell.run].dataset.key for cell in plan.cells))
    for dataset in datasets:
        finder.splits(dataset)
    cluster = Cluster.read(workspace.cluster_file)
    return PendingJobs(
        study=plan.name,
        threads=plan.execution.threads,
        uses_gpus=plan.execution.device != "cpu",
        cluster=cluster,
        datasets=datasets,
        jobs=finder.jobs,
    )


def _burden(
    keys: list[str], plan: Plan, workspace: Workspace, preview: StudyStatus
) -> dict[str, Any]:
    runs, seconds = [plan.runs[key] for key in keys], 0.0
    for key, run in zip(keys, runs, strict=True):
        left = preview.state(key).seconds_left
        seconds += run.examples / SLOW_EXAMPLES_PER_SECOND if left is None else left
    weights = {each.key: each for run in runs if (each := run.backbone.weights)}.values()
    return {
        "gpus": max(plan.gpus.get(key, 1) for key in keys),
        "data": [str(workspace.store(runs[0].dataset))],
        "weights": [
            plan.locations.get(w.content or "", str(workspace.weights(w))) for w in weights
        ],
        "seconds": seconds,
    }


def pending_runs(plan: Plan, workspace: Workspace) -> dict[str, RunSpec]:
    """The runs that need a job. A parent does only while one of its children is unfinished."""
    wanted, pending = set(plan.chosen or plan.reported), {}
    for key, run in reversed(plan.runs.items()):
        folder = workspace.run(key)
        if key not in wanted or (key in plan.trials and folder.diverged):
            continue
        if not folder.finished:
            wanted.update(run.parents)
        elif all(folder.plot_data_file(each).exists() for each in plan.plot_data.get(key, ())):
            continue
        pending[key] = run
    return dict(reversed(pending.items()))


def pack(runs: Mapping[str, RunSpec], parallel_jobs: int) -> dict[str, list[str]]:
    """The runs of each job. A dataset's quick runs are dealt out over `lanes` jobs."""
    jobs: dict[str, list[str]] = {}
    depths: dict[str, int] = {}
    # Quick generations stay together and in order, under the key of the last.
    chains: dict[str, list[str]] = {}
    for key, run in runs.items():
        is_quick = run.examples <= (QUICK_EXAMPLES_IF_SMALL if run.small else QUICK_EXAMPLES)
        earlier = chains.pop(run.previous or "", [])
        deepest = max((depths.get(each, 0) for each in run.parents), default=0)
        depths[key] = deepest + (not earlier)
        (chains if is_quick else jobs)[key] = [*earlier, key]
    quick, parents = defaultdict(list), {each for run in runs.values() for each in run.parents}
    for key, chain in chains.items():
        # No job may wait for itself, and the failure of a run without children must hold up none.
        kind = "parents" if key in parents else "pack"
        quick[f"{runs[key].dataset.key}-{kind}{depths[key]}"].append(chain)
    for name, own in quick.items():
        size = sum(map(len, own))
        count = min(len(own), parallel_jobs * math.ceil(size / (parallel_jobs * MOST_RUNS_PER_JOB)))
        jobs |= {f"{name}.{at}": list(itertools.chain(*own[at::count])) for at in range(count)}
    return jobs


class _Finder:
    """Each method adds the jobs that a product lacks, and returns the one to wait for, if any."""

    def __init__(self, plan: Plan, workspace: Workspace, queue: Sequence[AdoptedJob]) -> None:
        self._queue = {(each.rule, each.arguments): each for each in queue}
        self.jobs: dict[str, dict[str, Job]] = defaultdict(dict)
        self._plan, self._workspace = plan, workspace
        self.splits = cache(self._splits)

    def add(
        self, rule: str, name: str, needs: Needs, arguments: Iterable[str] = (), **burden: Any
    ) -> Needs:
        arguments = tuple(arguments) or (name,)
        burden.setdefault("queued", self._queue.get((rule, arguments)))
        self.jobs[rule][name] = Job(arguments=arguments, needs=list(dict.fromkeys(needs)), **burden)
        return [(rule, name)]

    def inputs(self, run: RunSpec, job_of: Mapping[str, str]) -> Needs:
        """`job_of` gives the job of each unfinished run."""
        splits, embedding = self.splits(run.dataset.key), run.embedding
        if embedding and self._workspace.derived(embedding).exists():
            return splits
        needs = self._weights(run.backbone.weights)
        needs += self._whitening(run.whitening) + self._translation(run.translation)
        if not embedding:
            return splits + needs
        needs += self._store(run.dataset)
        if parent := job_of.get(run.pretraining or ""):
            needs.append(("train", parent))
        data = [str(self._workspace.store(run.dataset))]
        return splits + self.add("embed", embedding.key, needs, data=data)

    def _store(self, dataset: DatasetSpec) -> Needs:
        if self._workspace.store(dataset).exists():
            return []
        download = self.add("download", dataset.key, []) if dataset.downloads else []
        return self.add("prepare", dataset.key, download)

    def _splits(self, dataset: str) -> Needs:
        store = self._store(self._plan.datasets[dataset])
        drawn = all(self._workspace.split(each).exists() for each in self._plan.splits(dataset))
        return [] if drawn and not store else self.add("split", dataset, store)

    def _weights(self, weights: Weights | None) -> Needs:
        if weights is None or weights.content or self._workspace.weights(weights).exists():
            return []
        return self.add("fetch", weights.key, [])

    def _whitening(self, spec: Whitening | None) -> Needs:
        if spec is None or self._workspace.derived(spec).exists():
            return []
        return self.add("whiten", spec.key, self._store(spec.dataset))

    def _translation(self, spec: Translation | None) -> Needs:
        if spec is None or self._workspace.derived(spec).exists():
            return []
        needs = self._store(spec.dataset) + [n for w in spec.weights for n in self._weights(w)]
        count, shards = self._plan.execution.translation_shards, []
        for shard in range(count):
            arguments = [spec.key, f"--shard={shard}", f"--shards={count}"]
            shards += self.add("translate_shard", f"{spec.key}.{shard}", needs, arguments)
        return self.add("translate", spec.key, shards)

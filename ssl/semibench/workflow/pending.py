"""A plan's pending jobs: one for each missing result, with the jobs that it waits for."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from semibench.study.plan import Plan, RunSpec
from semibench.study.settings import Settings
from semibench.study.settings.backbone import Weights
from semibench.study.settings.cluster import Cluster
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.derived import Translation, Whitening
from semibench.study.status import StudyStatus
from semibench.study.workspace import Workspace
from semibench.workflow.slurm_queue import QueuedJob, comment_of

MAX_RUNS_PER_JOB = 32
# The assumed speed of a run while no similar run has been timed.
SLOW_EXAMPLES_PER_SECOND = 30
# A run is quick if it trains on at most this many examples, which takes well under a minute.
QUICK_EXAMPLES_IF_SMALL, QUICK_EXAMPLES = 500_000, 200

# The jobs to wait for, each as its rule and its name.
type Needs = list[tuple[str, str]]
# The jobs that earlier invocations have in SLURM's queue, by their rule and arguments.
type Queue = Mapping[tuple[str, tuple[str, ...]], QueuedJob]


class Job(Settings):
    arguments: tuple[str, ...]
    needs: Needs
    # The rest decides its resources: GPUs, the folders that it reads, and its estimated time.
    gpus: int = 1
    data: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    seconds: float | None = None


class PendingJobs(Settings):
    """All that the Snakefile needs to know of a plan."""

    study: str
    threads: int
    uses_gpus: bool
    cluster: Cluster
    datasets: list[str]
    # By rule, then by name.
    jobs: dict[str, dict[str, Job]]
    # Queued jobs that already do the work of one of `jobs`, by that one's SLURM comment.
    adopted: dict[str, QueuedJob]


def find_pending_jobs(
    plan: Plan, workspace: Workspace, parallel_jobs: int, queue: Queue | None = None
) -> PendingJobs:
    """`parallel_jobs` is the number of training jobs that can run side by side."""
    graph, runs = _JobGraph(plan, workspace), pending_runs(plan, workspace)
    unassigned, groups, queue = dict(runs), {}, dict(queue or {})
    # A queued training job keeps those of its runs that are still pending.
    for (rule, arguments), queued in list(queue.items()):
        if rule == "train" and (keys := [key for key in arguments if unassigned.pop(key, None)]):
            groups[keys[0] if len(arguments) == 1 else f"job{queued.id}"] = keys
            queue[rule, tuple(keys)] = queued
    graph.add_training(groups | group_runs(unassigned, parallel_jobs))
    # Scoring needs the prepared data, even where every run is finished.
    datasets = list(dict.fromkeys(plan.runs[cell.run].dataset.key for cell in plan.cells))
    for dataset in datasets:
        graph.splits(dataset)
    return PendingJobs(
        study=plan.name,
        threads=plan.execution.threads,
        uses_gpus=plan.execution.device != "cpu",
        cluster=Cluster.read(workspace.cluster_file),
        datasets=datasets,
        jobs=graph.jobs,
        adopted={
            comment_of(rule, name): queue[rule, job.arguments]
            for rule, jobs in graph.jobs.items()
            for name, job in jobs.items()
            if (rule, job.arguments) in queue
        },
    )


def pending_runs(plan: Plan, workspace: Workspace) -> dict[str, RunSpec]:
    """The runs that need a job. A parent, such as pretraining, does only for an unfinished run."""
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


def group_runs(runs: Mapping[str, RunSpec], parallel_jobs: int) -> dict[str, list[str]]:
    """The runs of each training job. Quick runs share jobs, to save Python's start-up time."""
    jobs: dict[str, list[str]] = {}
    # How many jobs must run, one after another, up to and including a run's own.
    depths: dict[str, int] = {}
    # Quick generations of self-training stay together and in order, under the key of the last.
    chains: dict[str, list[str]] = {}
    for key, run in runs.items():
        is_quick = run.examples <= (QUICK_EXAMPLES_IF_SMALL if run.small else QUICK_EXAMPLES)
        earlier = chains.pop(run.previous or "", [])
        deepest = max((depths.get(each, 0) for each in run.parents), default=0)
        depths[key] = deepest + (not earlier)
        (chains if is_quick else jobs)[key] = [*earlier, key]
    quick, parents = defaultdict(list), {each for run in runs.values() for each in run.parents}
    for key, chain in chains.items():
        # Grouping by depth keeps a job from waiting for itself. Parents get jobs of their own, so
        # that their children do not depend on the success of unrelated runs.
        kind = "parents" if key in parents else "pack"
        quick[f"{runs[key].dataset.key}-{kind}{depths[key]}"].append(chain)
    for name, own in quick.items():
        size = sum(map(len, own))
        count = min(len(own), parallel_jobs * math.ceil(size / (parallel_jobs * MAX_RUNS_PER_JOB)))
        jobs |= {f"{name}.{at}": list(itertools.chain(*own[at::count])) for at in range(count)}
    return jobs


class _JobGraph:
    """Collects jobs. A method adds those for one missing input, and returns what to wait for."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self.jobs: dict[str, dict[str, Job]] = defaultdict(dict)
        self._plan, self._workspace = plan, workspace
        self._status = StudyStatus(plan, workspace)
        self.splits = cache(self._splits)

    def add_training(self, groups: Mapping[str, list[str]]) -> None:
        """Add a job for each group of runs, and the jobs that make their inputs."""
        plan, workspace = self._plan, self._workspace
        job_of = {key: name for name, keys in groups.items() for key in keys}
        for name, keys in groups.items():
            runs = [plan.runs[key] for key in keys]
            needs = [need for run in runs for need in self._inputs(run, job_of)]
            earlier = (job_of.get(parent, name) for run in runs for parent in run.parents)
            needs += [("train", each) for each in earlier if each != name]
            weights = {each.key: each for run in runs if (each := run.backbone.weights)}.values()
            size = {
                "gpus": max(plan.gpus.get(key, 1) for key in keys),
                "data": [str(workspace.store(runs[0].dataset))],
                "weights": [
                    plan.locations.get(w.content or "", str(workspace.weights(w))) for w in weights
                ],
                "seconds": sum(map(self._seconds_left, keys)),
            }
            self._add("train", name, needs, keys, **size)

    def _seconds_left(self, key: str) -> float:
        left = self._status.state(key).seconds_left
        return self._plan.runs[key].examples / SLOW_EXAMPLES_PER_SECOND if left is None else left

    def _add(
        self, rule: str, name: str, needs: Needs, arguments: Iterable[str] = (), **size: Any
    ) -> Needs:
        arguments = tuple(arguments) or (name,)
        self.jobs[rule][name] = Job(arguments=arguments, needs=list(dict.fromkeys(needs)), **size)
        return [(rule, name)]

    def _inputs(self, run: RunSpec, job_of: Mapping[str, str]) -> Needs:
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
        return splits + self._add("embed", embedding.key, needs, data=data)

    def _store(self, dataset: DatasetSpec) -> Needs:
        if self._workspace.store(dataset).exists():
            return []
        download = self._add("download", dataset.key, []) if dataset.downloads else []
        return self._add("prepare", dataset.key, download)

    def _splits(self, dataset: str) -> Needs:
        store = self._store(self._plan.datasets[dataset])
        drawn = all(self._workspace.split(each).exists() for each in self._plan.splits(dataset))
        return [] if drawn and not store else self._add("split", dataset, store)

    def _weights(self, weights: Weights | None) -> Needs:
        if weights is None or weights.content or self._workspace.weights(weights).exists():
            return []
        return self._add("fetch", weights.key, [])

    def _whitening(self, spec: Whitening | None) -> Needs:
        if spec is None or self._workspace.derived(spec).exists():
            return []
        return self._add("whiten", spec.key, self._store(spec.dataset))

    def _translation(self, spec: Translation | None) -> Needs:
        if spec is None or self._workspace.derived(spec).exists():
            return []
        needs = self._store(spec.dataset) + [n for w in spec.weights for n in self._weights(w)]
        count, shards = self._plan.execution.translation_shards, []
        for shard in range(count):
            arguments = [spec.key, f"--shard={shard}", f"--shards={count}"]
            shards += self._add("translate_shard", f"{spec.key}.{shard}", needs, arguments)
        return self._add("translate", spec.key, shards)

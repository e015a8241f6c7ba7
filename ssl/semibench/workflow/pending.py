"""A plan's pending jobs: one for each missing result, with the jobs that it waits for."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping

from semibench.study.missing_inputs import Needs
from semibench.study.plan import Plan, RunSpec
from semibench.study.settings import Settings
from semibench.study.settings.cluster import Cluster
from semibench.study.status import StudyStatus
from semibench.study.workspace import Workspace
from semibench.workflow.slurm_queue import QueuedJob, comment_of

MAX_RUNS_PER_JOB = 32
# The assumed speed of a run while no similar run has been timed.
SLOW_EXAMPLES_PER_SECOND = 30
# A run is quick if it trains on at most this many examples, which takes well under a minute.
QUICK_EXAMPLES_IF_SMALL, QUICK_EXAMPLES = 500_000, 200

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
    status, runs = StudyStatus(plan, workspace), pending_runs(plan, workspace)
    unassigned, groups, queue = dict(runs), {}, dict(queue or {})
    # A queued training job keeps those of its runs that are still pending.
    for (rule, arguments), queued in list(queue.items()):
        if rule == "train" and (keys := [key for key in arguments if unassigned.pop(key, None)]):
            groups[keys[0] if len(arguments) == 1 else f"job{queued.id}"] = keys
            queue[rule, tuple(keys)] = queued
    groups |= group_runs(unassigned, parallel_jobs)
    job_of = {key: name for name, keys in groups.items() for key in keys}
    jobs: dict[str, dict[str, Job]] = defaultdict(dict)
    for name, keys in groups.items():
        jobs["train"][name] = _training_job(keys, job_of, plan, workspace, status)
    # Scoring needs the prepared data, even where every run is finished.
    datasets = list(dict.fromkeys(plan.runs[cell.run].dataset.key for cell in plan.cells))
    wanted = [
        need for job in jobs.get("train", {}).values() for need in job.needs if need[0] != "train"
    ]
    wanted += [need for dataset in datasets for need in status.inputs.splits(dataset)]
    for (rule, name), needs in status.inputs.with_dependencies(wanted).items():
        jobs[rule][name] = _input_job(rule, name, needs, job_of, plan, workspace)
    return PendingJobs(
        study=plan.name,
        threads=plan.execution.threads,
        uses_gpus=plan.execution.device != "cpu",
        cluster=Cluster.read(workspace.cluster_file),
        datasets=datasets,
        jobs=jobs,
        adopted={
            comment_of(rule, name): queue[rule, job.arguments]
            for rule, of_rule in jobs.items()
            for name, job in of_rule.items()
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


def _training_job(
    keys: list[str],
    job_of: Mapping[str, str],
    plan: Plan,
    workspace: Workspace,
    status: StudyStatus,
) -> Job:
    """`job_of` gives the job of each unfinished run."""
    runs, seconds = [plan.runs[key] for key in keys], 0.0
    for key, run in zip(keys, runs, strict=True):
        left = status.state(key).seconds_left
        seconds += run.examples / SLOW_EXAMPLES_PER_SECOND if left is None else left
    needs = [need for run in runs for need in status.inputs.of_run(run)]
    parents = (job_of[parent] for run in runs for parent in run.parents if parent in job_of)
    needs += [("train", each) for each in parents if each != job_of[keys[0]]]
    weights = {each.key: each for run in runs if (each := run.backbone.weights)}.values()
    return Job(
        arguments=tuple(keys),
        needs=list(dict.fromkeys(needs)),
        gpus=max(plan.gpus.get(key, 1) for key in keys),
        data=(str(workspace.store(runs[0].dataset)),),
        weights=tuple(
            plan.locations.get(w.content or "", str(workspace.weights(w))) for w in weights
        ),
        seconds=seconds,
    )


def _input_job(
    rule: str, name: str, needs: Needs, job_of: Mapping[str, str], plan: Plan, workspace: Workspace
) -> Job:
    if rule == "translate_shard":
        key, _, shard = name.rpartition(".")
        return Job(
            arguments=(key, f"--shard={shard}", f"--shards={plan.execution.translation_shards}"),
            needs=needs,
        )
    if rule == "embed":
        spec = plan.embeddings[name]
        pretraining = [("train", job)] if (job := job_of.get(spec.pretraining or "")) else []
        return Job(
            arguments=(name,), needs=needs + pretraining, data=(str(workspace.store(spec.dataset)),)
        )
    return Job(arguments=(name,), needs=needs)

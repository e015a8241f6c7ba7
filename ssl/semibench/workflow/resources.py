"""What each job asks of the cluster."""

import math
from collections.abc import Iterable
from pathlib import Path

from semibench.study.settings.cluster import Cluster
from semibench.workflow.pending import Job, PendingJobs

GPU_RULES = ("train", "translate_shard", "embed")
RESUMABLE_RULES = ("train", "translate_shard")
# For Python with its libraries, and a GPU's driver.
BASE_MEGABYTES = 6000
# A store is read through the page cache, so a job need not hold all of a large one.
MOST_DATA_MEGABYTES = 24_000
# As they are loaded, as the best so far, and with the optimiser's two in a checkpoint.
COPIES_OF_WEIGHTS = 6
START_MINUTES = 10
# A slot that turns out too short costs only a restart.
SAFETY_FACTOR = 1.5


def needs_gpu(rule: str, pending_jobs: PendingJobs) -> bool:
    return rule in GPU_RULES and pending_jobs.uses_gpus


def placement(rule: str, pending_jobs: PendingJobs) -> dict[str, str | int]:
    """The resources that are the same for all jobs of a rule, by the SLURM plugin's names."""
    cluster = pending_jobs.cluster
    chosen: dict[str, str | int | None] = {
        "slurm_account": cluster.account,
        "slurm_partition": cluster.cpu_partition or cluster.partition,
        "qos": cluster.qos,
        "nodes": 1,
    }
    if needs_gpu(rule, pending_jobs):
        chosen |= {
            "slurm_partition": cluster.partition,
            "constraint": cluster.constraint,
            "gpu_model": cluster.gpu_model,
            "cpus_per_gpu": max(cluster.cpus_per_gpu, pending_jobs.threads),
        }
    if rule in RESUMABLE_RULES:
        chosen["slurm_extra"] = f"--signal=URG@{cluster.warning_seconds}"
    return {name: value for name, value in chosen.items() if value is not None}


def gpus(job: Job, cluster: Cluster) -> int:
    return min(job.gpus, cluster.gpus_per_node)


def minutes(job: Job, cluster: Cluster, attempt: int = 1) -> int:
    if job.seconds is None or attempt > 1:
        return cluster.slot_minutes
    needed = (SAFETY_FACTOR * job.seconds + cluster.warning_seconds) / 60 + START_MINUTES
    return min(math.ceil(needed), cluster.slot_minutes)


def megabytes(job: Job, cluster: Cluster, attempt: int) -> int:
    """Half as much again with each further attempt, in case it was memory that ran out."""
    data = min(_megabytes_in(job.data), MOST_DATA_MEGABYTES)
    each = BASE_MEGABYTES + COPIES_OF_WEIGHTS * _megabytes_in(job.weights)
    return math.ceil((data + gpus(job, cluster) * each) * (1 + (attempt - 1) / 2))


def _megabytes_in(folders: Iterable[str]) -> float:
    sizes = (sum(file.stat().st_size for file in Path(each).glob("*")) for each in folders)
    return max(sizes, default=0) / 1e6

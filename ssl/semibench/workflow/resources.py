"""The resources that a job asks SLURM for: partition, GPUs, time and memory."""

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
MAX_DATA_MEGABYTES = 24_000
# The loaded weights, the best ones so far, and a checkpoint with the optimiser's two moments.
COPIES_OF_WEIGHTS = 6
START_MINUTES = 10
# The margin can be small, since a job that runs out of time is only requeued.
SAFETY_FACTOR = 1.5


def needs_gpu(rule: str, pending: PendingJobs) -> bool:
    return rule in GPU_RULES and pending.uses_gpus


def placement(rule: str, pending: PendingJobs) -> dict[str, str | int]:
    """The resources that are the same for all jobs of a rule, by the SLURM plugin's names."""
    cluster = pending.cluster
    chosen: dict[str, str | int | None] = {
        "slurm_account": cluster.account,
        "slurm_partition": cluster.cpu_partition or cluster.partition,
        "qos": cluster.qos,
        "nodes": 1,
    }
    if needs_gpu(rule, pending):
        chosen |= {
            "slurm_partition": cluster.partition,
            "constraint": cluster.constraint,
            "gpu_model": cluster.gpu_model,
            "cpus_per_gpu": max(cluster.cpus_per_gpu, pending.threads),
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
    """Each retry asks for 50% more, in case the job ran out of memory."""
    data = min(_largest_folder_megabytes(job.data), MAX_DATA_MEGABYTES)
    each = BASE_MEGABYTES + COPIES_OF_WEIGHTS * _largest_folder_megabytes(job.weights)
    return math.ceil((data + gpus(job, cluster) * each) * (1 + (attempt - 1) / 2))


def _largest_folder_megabytes(folders: Iterable[str]) -> float:
    sizes = (sum(file.stat().st_size for file in Path(each).glob("*")) for each in folders)
    return max(sizes, default=0) / 1e6

"""Asking `squeue` which jobs are in SLURM's queue, and how much time the current job has left."""

import getpass
import os
import re
import subprocess
from typing import NamedTuple

from semibench.common.errors import UserError


class QueuedJob(NamedTuple):
    """A job that is waiting or running."""

    id: str
    state: str
    # Snakemake's SLURM plugin gives all jobs of an invocation one name, and polls them by it.
    name: str
    comment: str
    # The invocation that submitted it, which the `sbatch` wrapper adds to the comment after an @.
    invocation: str


def comment_of(rule: str, name: str) -> str:
    """What the SLURM plugin passes to `sbatch --comment` for a job."""
    return f"rule_{rule}_wildcards_{name}"


def parse_comment(comment: str) -> tuple[str, str]:
    rule, _, name = comment.removeprefix("rule_").partition("_wildcards_")
    return rule, name


def queued_jobs() -> list[QueuedJob]:
    """All of this user's jobs, including those in hidden partitions."""
    command = ["squeue", "--all", "--noheader", f"--user={getpass.getuser()}"]
    listing = subprocess.run([*command, "--format=%i|%T|%j|%k"], capture_output=True, text=True)
    if listing.returncode:
        raise UserError(f"cannot tell which jobs are in the queue: {listing.stderr}")
    rows = re.findall(r"^(.*?)\|(.*?)\|(.*?)\|(?:(.*)@)?(.*)$", listing.stdout, re.MULTILINE)
    return list(map(QueuedJob._make, rows))


def seconds_left() -> float | None:
    """The time until this job's time limit, or `None` if SLURM does not say."""
    command = ["squeue", "--noheader", "--format=%L", f"--jobs={os.environ['SLURM_JOB_ID']}"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()
    except OSError, subprocess.TimeoutExpired:
        return None
    if found := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", answer):
        days, hours, minutes, seconds = map(int, found.groups("0"))
        return 60 * (60 * (24 * days + hours) + minutes) + seconds
    return float("inf") if answer == "UNLIMITED" else None

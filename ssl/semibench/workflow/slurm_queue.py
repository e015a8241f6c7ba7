"""The jobs that calls of the workflow have in SLURM's queue."""

import getpass
import subprocess
from typing import NamedTuple

from semibench.common.errors import UserError

# A job's comment ends in this and the name of the folder of the call that submitted it.
SUBMITTED_BY = "@"


class QueuedJob(NamedTuple):
    id: str
    state: str
    # The plugin gives all jobs of a call one name, by which it asks for their states.
    name: str
    comment: str
    folder: str


def comment_of(rule: str, job: str) -> str:
    """What the SLURM plugin passes to `sbatch --comment`."""
    return f"rule_{rule}_wildcards_{job}"


def queued_jobs() -> list[QueuedJob]:
    """All of this user's jobs that are waiting or running, in hidden partitions too."""
    command = ["squeue", "--all", "--noheader", f"--user={getpass.getuser()}"]
    listing = subprocess.run([*command, "--format=%i|%T|%j|%k"], capture_output=True, text=True)
    if listing.returncode:
        raise UserError(f"cannot tell which jobs are in the queue: {listing.stderr}")
    rows = (line.split("|", 3) for line in listing.stdout.splitlines())
    fields = ([*row[:3], *row[3].rpartition(SUBMITTED_BY)[::2]] for row in rows if row[3:])
    return list(map(QueuedJob._make, fields))

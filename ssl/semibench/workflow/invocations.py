"""The folder of each call of the workflow. It lasts while the call or one of its jobs does."""

import atexit
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock

from semibench.common.errors import UserError
from semibench.common.files import is_locked, lock
from semibench.study.workspace import Workspace
from semibench.workflow import slurm_wrappers
from semibench.workflow.pending import AdoptedJob, PendingJobs
from semibench.workflow.slurm_queue import comment_of, queued_jobs

PENDING_JOBS = "pending.json"

_begun: dict[Path, BaseFileLock] = {}


def begin(workspace: Workspace) -> Path:
    workspace.scratch.mkdir(parents=True, exist_ok=True)
    folder = workspace.scratch / Path(tempfile.mkdtemp(dir=workspace.scratch, prefix="")).name
    claim = _begun[folder.absolute()] = lock(folder.absolute() / PENDING_JOBS)
    claim.acquire()
    return folder


@atexit.register
def end_all() -> None:
    """Remove the folders that this process has begun, unless a job in the queue will read one."""
    for folder in _begun:
        with suppress(UserError):  # the next call will find out
            queue = queued_jobs() if _has_submitted(folder) else []
            left = [job for job in queue if job.folder == folder.name]
            if not left:
                shutil.rmtree(folder, ignore_errors=True)
            elif staying := [job for job in left if job.state != "COMPLETING"]:
                print(
                    f"{len(staying)} jobs stay in the queue, and the same command takes them over. "
                    f"To end them: scancel --name {staying[0].name}",
                    file=sys.stderr,
                )


def earlier_jobs(workspace: Workspace) -> list[AdoptedJob]:
    """Those that are still in the queue. The folder of a call that has none left is removed."""
    folders = [each for each in workspace.scratch.glob("*/") if _has_submitted(each)]
    ended = {each for each in folders if not is_locked(each / PENDING_JOBS)}
    queue, found = queued_jobs() if folders else [], []
    for folder in folders:
        own = {job.comment: job for job in queue if job.folder == folder.name}
        if own:
            pending_jobs = PendingJobs.model_validate_json((folder / PENDING_JOBS).read_bytes())
            found += [
                AdoptedJob(
                    rule=rule,
                    arguments=job.arguments,
                    slurm_id=queued.id,
                    slurm_name=queued.name,
                    marker=str(folder / rule / name),
                )
                for rule, jobs in pending_jobs.jobs.items()
                for name, job in jobs.items()
                if (queued := own.get(comment_of(rule, name)))
            ]
        elif folder in ended:
            shutil.rmtree(folder, ignore_errors=True)
    return found


def _has_submitted(folder: Path) -> bool:
    return (folder / slurm_wrappers.SUBMITTED).exists()

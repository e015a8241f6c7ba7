"""Invocations of the workflow: each `semibench run` or `snakemake` command is one.

An invocation has a folder in .semibench/ with its plan, its pending jobs and their marker files.
The folder is kept for as long as the command runs or one of its jobs is in SLURM's queue.
"""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock

from semibench.common.errors import UserError
from semibench.common.files import is_locked, lock, write_text
from semibench.common.installation import PROFILES, SNAKEFILE
from semibench.study.plan import Plan
from semibench.study.report_folder import check_own, report_folder
from semibench.study.workspace import Workspace
from semibench.workflow.pending import PendingJobs, Queue, find_pending_jobs
from semibench.workflow.slurm_queue import parse_comment, queued_jobs
from semibench.workflow.slurm_wrappers import STOPPING, SUBMITTED

PLAN, PENDING_JOBS = "plan.json", "pending.json"
# Holds the invocation's folder, so that every Snakemake process uses the plan that was made first.
FOLDER_VARIABLE = "SEMIBENCH_JOBS"
# Holds the process id of `semibench run`. Snakemake stops when that process ends.
LAUNCHER_VARIABLE = "SEMIBENCH_LAUNCHER"

_own_folders: dict[Path, BaseFileLock] = {}


def run_snakemake(plan: Plan, workspace: Workspace, cores: int, profile: str | None) -> int:
    """Run the workflow in the current folder with its output in a log. Returns the exit status."""
    folder = begin(plan, workspace, cores, on_cluster=bool(profile))
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(SNAKEFILE), "--keep-going"]
    # Snakemake would otherwise obey any default profile of the folder or of the user.
    command += ["--workflow-profile", "none"]
    if profile:
        shipped = not Path(profile).exists() and (PROFILES / profile).is_dir()
        command += ["--profile", str(PROFILES / profile) if shipped else profile]
    else:
        command += ["--profile", "none", "--cores", str(cores)]
    environment = os.environ | {FOLDER_VARIABLE: str(folder), LAUNCHER_VARIABLE: str(os.getpid())}
    workspace.logs(plan.name).mkdir(parents=True, exist_ok=True)
    with (
        (workspace.logs(plan.name) / "snakemake.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
    ):
        for number in (signal.SIGTERM, signal.SIGURG):
            signal.signal(number, lambda received, _: process.send_signal(received))
        try:
            return process.wait()
        except KeyboardInterrupt:  # Ctrl-C has reached the jobs too; let them save
            process.wait()
            raise


def begin(plan: Plan, workspace: Workspace, cores: int, on_cluster: bool = False) -> Path:
    """Create an invocation's folder. On a cluster, adopt the jobs that earlier ones have queued."""
    _check_output_folders(plan, workspace)
    # The queue is read first, so a job that ends meanwhile is either adopted or seen to be done.
    queue = earlier_jobs(workspace) if on_cluster else {}
    pending = find_pending_jobs(plan, workspace, max(1, cores // plan.execution.threads), queue)
    workspace.scratch.mkdir(parents=True, exist_ok=True)
    folder = workspace.scratch / Path(tempfile.mkdtemp(dir=workspace.scratch, prefix="")).name
    held = _own_folders[folder.absolute()] = lock(folder.absolute() / PENDING_JOBS)
    held.acquire()
    written = plan.model_dump_json()
    for file in (folder / PLAN, workspace.last_plan(plan.name)):
        write_text(file, written)
    write_text(folder / PENDING_JOBS, pending.model_dump_json())
    return folder


def read_pending_jobs(folder: Path) -> PendingJobs:
    return PendingJobs.model_validate_json((folder / PENDING_JOBS).read_bytes())


@atexit.register
def end_all() -> None:
    """Remove the folders that this process has created, unless a queued job still needs one."""
    for folder in _own_folders:
        with suppress(UserError):  # if `squeue` fails, the next invocation cleans up
            queue = queued_jobs() if (folder / SUBMITTED).exists() else []
            left = [job for job in queue if job.invocation == folder.name]
            if not left:
                shutil.rmtree(folder, ignore_errors=True)
            elif _was_interrupted(folder):
                # Snakemake cancels no job if Ctrl-C comes while it is asking for their states.
                subprocess.run(["scancel", *(job.id for job in left)], capture_output=True)
            elif staying := [job for job in left if job.state != "COMPLETING"]:
                print(
                    f"{len(staying)} jobs stay in the queue. Run the same command again to take "
                    f"them over, or cancel them with: scancel --name {staying[0].name}",
                    file=sys.stderr,
                )


def _was_interrupted(folder: Path) -> bool:
    return (folder / STOPPING).exists() and (folder / STOPPING).read_text() == signal.SIGINT.name


def earlier_jobs(workspace: Workspace) -> Queue:
    """The queued jobs of earlier invocations. Removes the folders that are no longer needed."""
    folders = [each.parent for each in workspace.scratch.glob(f"*/{SUBMITTED}")]
    ended = {each for each in folders if not is_locked(each / PENDING_JOBS)}
    queue, found = queued_jobs() if folders else [], {}
    for folder in folders:
        if own := [job for job in queue if job.invocation == folder.name]:
            pending = read_pending_jobs(folder)
            for queued in own:
                rule, name = parse_comment(queued.comment)
                if job := pending.jobs.get(rule, {}).get(name):
                    found[rule, job.arguments] = queued
        elif folder in ended:
            shutil.rmtree(folder, ignore_errors=True)
    return found


def _check_output_folders(plan: Plan, workspace: Workspace) -> None:
    """A study must not overwrite the user's files, nor write into a folder of examples."""
    check_own(report_folder(plan, workspace))
    for dataset in plan.datasets.values():
        path = plan.locations.get(dataset.content or "") if dataset.reader == "folder" else None
        if path and workspace.root.resolve().is_relative_to(Path(path).resolve()):
            raise UserError(
                f"the results would lie inside {path}, and be read as examples next time; "
                "run the study in another folder, or give --directory"
            )

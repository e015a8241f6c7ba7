"""Scripts that stand before SLURM's commands on PATH, to add what Snakemake's SLURM plugin lacks.

They restore SLURM_CONF, which the plugin removes. They make `sbatch` wait at the site's submit
limit. And they adopt a job that an earlier invocation has queued, instead of submitting it again.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from semibench.common.errors import WARNING_PREFIX, UserError, error_line
from semibench.common.files import write_text
from semibench.workflow.slurm_queue import QueuedJob, parse_comment, queued_jobs

COMMANDS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "sshare")
SCRIPT = """\
#!/bin/sh
PATH=$SEMIBENCH_PATH
[ -z "$SEMIBENCH_SLURM_CONF" ] || export SLURM_CONF="$SEMIBENCH_SLURM_CONF"
exec {} "$@"
"""
STATE = "wrappers.json"
# This file in an invocation's folder shows that it may have jobs in the queue.
SUBMITTED = "submitted"
# This one makes `sbatch` give up. After Ctrl-C, the plugin would otherwise go on submitting.
STOPPING = "stopping"
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 60
# sbatch names the limit, as in QOSMaxSubmitJobPerUserLimit, if the site lets it.
NAMED_LIMIT = re.compile(r"\b(?:QOS|Assoc)?(?:Max|Min|Grp)[A-Z]\w+")
SUBMIT_LIMIT = re.compile(r"submit ?(?:job|limit)|too many jobs", re.IGNORECASE)
SHARED_LIMIT = re.compile(r"Grp|PerAccount")
TRANSIENT_ERROR = re.compile(
    r"Unable to contact slurm controller|Socket timed out|standby mode|temporarily unavailable"
)


def install(folder: Path, log: Path, adopted: Mapping[str, QueuedJob]) -> None:
    """Wrap the commands for the Snakemake that submits. `adopted` is as in `PendingJobs`."""
    state = {"submitter": os.getpid(), "log": str(log.absolute()), "adopted": adopted}
    state["own_job"] = os.environ.get("SLURM_JOB_ID")  # if the submitter is a job itself
    (folder / STATE).write_text(json.dumps(state))
    own = {"sbatch", "squeue", "sacct"} if adopted else {"sbatch"}
    program = [sys.executable, "-m", __name__, str(folder.absolute())]
    for name in filter(shutil.which, COMMANDS):
        _write_script(folder / "bin" / name, [*program, name] if name in own else [name])
    _write_script(folder / "job-bin" / "srun", ["srun"])
    _prepend_to_path(folder / "bin")


def install_in_job(folder: Path) -> None:
    """Wrap `srun` inside a job, whose node may have its own SLURM_CONF."""
    _prepend_to_path(folder / "job-bin")


def _write_script(file: Path, command: list[str]) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(SCRIPT.format(shlex.join(command)))
    file.chmod(0o700)


def _prepend_to_path(scripts: Path) -> None:
    os.environ["SEMIBENCH_SLURM_CONF"] = os.environ.get("SLURM_CONF", "")
    os.environ["SEMIBENCH_PATH"] = os.environ["PATH"]
    os.environ["PATH"] = f"{scripts.absolute()}{os.pathsep}{os.environ['PATH']}"


class Wrappers:
    """What the scripts run. Public methods take a command's arguments and return its status."""

    def __init__(self, folder: Path) -> None:
        state = json.loads((folder / STATE).read_bytes())
        self._folder, self._log, self._submitter = folder, Path(state["log"]), state["submitter"]
        self._adopted = {comment: QueuedJob(*job) for comment, job in state["adopted"].items()}
        self._own_job = state["own_job"]

    def sbatch(self, arguments: list[str]) -> int:
        at = arguments.index("--comment") + 1
        comment = arguments[at]
        if job := self._adopted.get(comment):
            with suppress(FileExistsError):  # a retry is a new job
                (self._folder / f"adopted-{job.id}").touch(exist_ok=False)
                # The job writes the earlier invocation's marker, and Snakemake looks for ours.
                write_text(self._folder.joinpath(*parse_comment(comment)), "")
                print(job.id)
                return 0
        arguments[at] += f"@{self._folder.name}"
        (self._folder / SUBMITTED).touch()
        return self._submit(["sbatch", *arguments], comment)

    def _submit(self, command: list[str], comment: str) -> int:
        script, pause, has_jobs = sys.stdin.read(), FIRST_PAUSE_SECONDS, True
        while self._should_continue():
            answer = subprocess.run(command, input=script, capture_output=True, text=True)
            if answer.returncode == 0 or not worth_waiting(answer.stderr, has_jobs):
                if answer.returncode:
                    self._log_line(error_line(answer.stderr))
                print(answer.stdout, end="")
                print(answer.stderr, end="", file=sys.stderr)
                return answer.returncode
            if pause == FIRST_PAUSE_SECONDS:
                self._log_line(
                    f"{WARNING_PREFIX}jobs had to wait: {' '.join(answer.stderr.split())}"
                )
            queue = self._queue_after(pause)
            # A controller that was too busy to answer may have taken the job all the same.
            for job in queue:
                if (job.comment, job.invocation) == (comment, self._folder.name):
                    print(job.id)
                    return 0
            has_jobs = any(job.id != self._own_job for job in queue)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        return 1

    def _should_continue(self) -> bool:
        is_alive = self._submitter in {each.pid for each in psutil.Process().parents()}
        return is_alive and not (self._folder / STOPPING).exists()

    def _queue_after(self, seconds: float) -> list[QueuedJob]:
        """Sleep, then read the queue. Repeats until the controller answers."""
        while self._should_continue():
            time.sleep(seconds)
            with suppress(UserError):
                return queued_jobs()
        return []

    def _log_line(self, line: str) -> None:
        with self._log.open("a") as stream:
            print(line, file=stream)

    def states(self, command: str, arguments: list[str]) -> int:
        """Run `squeue` or `sacct`, and include the adopted jobs in its answer."""
        if "--name" not in arguments:
            return subprocess.run([command, *arguments]).returncode
        at, adopted = arguments.index("--name") + 1, self._adopted.values()
        arguments[at] = ",".join({arguments[at], *(job.name for job in adopted)})
        answer = subprocess.run([command, *arguments], stdout=subprocess.PIPE, text=True)
        print(answer.stdout, end="")
        listed = {line.partition("|")[0].strip() for line in answer.stdout.splitlines()}
        # SLURM forgets a job some minutes after its end, and the plugin would wait for it for ever.
        for job in adopted:
            if job.id not in listed:
                marker = self._folder.with_name(job.invocation).joinpath(
                    *parse_comment(job.comment)
                )
                print(job.id, "COMPLETED" if marker.exists() else "FAILED", sep="|")
        return answer.returncode


def worth_waiting(refusal: str, has_jobs: bool) -> bool:
    """Whether sbatch may accept the job later. A per-user limit needs one of our jobs to end."""
    limit = found[0] if (found := NAMED_LIMIT.search(refusal)) else refusal
    if SUBMIT_LIMIT.search(limit):
        return has_jobs or bool(SHARED_LIMIT.search(limit))
    return bool(TRANSIENT_ERROR.search(refusal))


if __name__ == "__main__":
    folder, command, *arguments = sys.argv[1:]
    wrappers = Wrappers(Path(folder))
    is_sbatch = command == "sbatch"
    sys.exit(wrappers.sbatch(arguments) if is_sbatch else wrappers.states(command, arguments))

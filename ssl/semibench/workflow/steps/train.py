"""A training job: its runs one after another, on one GPU or on several."""

import os
import subprocess
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress

from semibench.common.errors import Stopped, UserError, error_line
from semibench.study.plan import Plan
from semibench.study.run_folder import RunFolder
from semibench.study.workspace import Workspace
from semibench.training.distributed import ProcessGroup
from semibench.training.gpus import seeing_only, usable_gpus
from semibench.training.hardware import choose_device, gpus_as_good_as
from semibench.training.run import train
from semibench.workflow.interrupts import STALLED, Interruption

# torchrun would kill its processes 30 s after asking them to stop.
SAVING_SECONDS = 200


def run_job(plan: Plan, keys: Sequence[str], workspace: Workspace, stop: Interruption) -> int:
    """Train the runs, and return the exit status. A run that fails does not stop the others."""
    gpus = usable_gpus() if plan.execution.device != "cpu" else []
    process_group = ProcessGroup.join(bool(gpus))
    wanted = max(plan.gpus.get(key, 1) for key in keys)
    if process_group.size == 1 and gpus:
        chosen = gpus_as_good_as(choose_device(plan.execution))[:wanted]
        if len(chosen) > 1:
            folders = [workspace.run(key) for key in keys]
            return launch_processes(len(chosen), folders, stop, seeing_only(chosen))

    def say(message: str) -> None:
        if process_group.is_main:
            print(message, flush=True)

    status, finished_one = 0, False
    for key in keys:
        folder = workspace.run(key)
        try:
            finished_one |= train(plan, key, workspace, stop, process_group)
            say(f"{key}: done")
        except Stopped as stopped:
            say(f"{key}: {stopped}")
            if stopped.busy and not stop():  # another job has the run; free this GPU
                stop.requeue()
            return _exit_status(folder, stop, stalled=stopped.stalled and not finished_one)
        except Exception as error:
            if key in plan.trials and folder.diverged:
                say(f"{key}: diverged, so tuning will not choose it")
                continue
            if not isinstance(error, UserError | OSError):
                traceback.print_exc()
            print(error_line(f"{key}: {folder.failure() or error}"), file=sys.stderr)
            status = 1
            if process_group.size > 1:  # the other processes may be in the middle of a step
                break
    return status


def _exit_status(folder: RunFolder, stop: Interruption, stalled: bool) -> int:
    if stop.time_is_up and stalled:
        folder.record_failure(STALLED)
    return stop.leave(stalled)


def launch_processes(
    processes: int,
    folders: Sequence[RunFolder],
    stop: Interruption,
    variables: Mapping[str, str] | None = None,
) -> int:
    """Run this command again under torchrun, which forwards SIGTERM to its processes."""

    def save_times() -> list[int | None]:
        files = (
            each.result_file if each.finished else each.checkpoint_files[0] for each in folders
        )
        return [file.stat().st_mtime_ns if file.exists() else None for file in files]

    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["-m", "semibench", *sys.argv[1:]]
    environment = {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(SAVING_SECONDS)} | os.environ
    environment |= variables or {}
    before = save_times()
    with subprocess.Popen(command, env=environment) as torchrun:
        while not stop():
            with suppress(subprocess.TimeoutExpired):
                return torchrun.wait(timeout=0.5)
        torchrun.terminate()
    unfinished = next((each for each in folders if not each.finished), folders[-1])
    return _exit_status(
        unfinished, stop, stalled=save_times() == before and not unfinished.in_training
    )

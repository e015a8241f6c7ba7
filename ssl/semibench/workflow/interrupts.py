"""When a job must stop: on a signal, or before its time limit. And its request for another slot."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from types import FrameType

from semibench.common.environment import in_slurm_job
from semibench.common.errors import error_line

# SIGURG is the scheduler's early warning: processes that do not expect it ignore it.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGURG)
# sysexits.h: a temporary failure, worth another try.
TRY_AGAIN = 75
REQUEUE_SECONDS = 60
# A time limit can be changed, so it is asked for again; sooner if there was no answer.
ASK_AGAIN_SECONDS, RETRY_SECONDS = 600, 20
STALLED = "the time slot ended before the work got going; raise `slot_minutes` in cluster.yaml"
WARNING_VARIABLE = "SEMIBENCH_WARNING_SECONDS"


def _answers_for_the_job() -> bool:
    """Under torchrun, that is the process which started it."""
    return in_slurm_job() and "TORCHELASTIC_RUN_ID" not in os.environ


def seconds_left() -> float | None:
    """Until this job's time limit, or `None` if SLURM does not say."""
    command = ["squeue", "--noheader", "--format=%L", f"--jobs={os.environ['SLURM_JOB_ID']}"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()
    except OSError, subprocess.TimeoutExpired:
        return None
    if answer == "UNLIMITED":
        return float("inf")
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", answer)
    if not found:
        return None
    days, hours, minutes, seconds = (int(each or 0) for each in found.groups())
    return 60 * (60 * (24 * days + hours) + minutes) + seconds


class Interruption:
    """Notes the signals and the deadline, so that work can stop where it is safe to."""

    def __init__(self) -> None:
        self._received: set[int] = set()
        for number in SIGNALS:
            signal.signal(number, self._note)
        if _answers_for_the_job() and (warning := os.environ.get(WARNING_VARIABLE)):
            threading.Thread(target=self._watch_clock, args=[int(warning)], daemon=True).start()

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received.add(number)

    def _watch_clock(self, warning: int) -> None:
        """SLURM's own warning comes only once, and not to every process."""
        deadline = float("inf")
        while time.monotonic() < deadline:
            if (left := seconds_left()) is not None:
                deadline = time.monotonic() + left - warning
            pause = RETRY_SECONDS if left is None else ASK_AGAIN_SECONDS
            time.sleep(max(0, min(pause, deadline - time.monotonic())))
        self._note(signal.SIGURG, None)

    def __call__(self) -> bool:
        return bool(self._received)

    @property
    def time_is_up(self) -> bool:
        """Whether the time limit is near, and nobody has cancelled the job besides."""
        return self._received == {signal.SIGURG}

    def leave(self, stalled: bool) -> int:
        """A stopped job's exit status. It asks for another slot, unless this one was of no use."""
        if self.time_is_up and stalled:
            print(error_line(STALLED), file=sys.stderr)
            return 1
        if self.time_is_up:
            self.requeue()
        return TRY_AGAIN

    def requeue(self) -> None:
        """Have SLURM start this job again, which costs none of Snakemake's retries.

        Those are left for failures. Where the cluster refuses, the job fails and uses one.
        """
        if not _answers_for_the_job():
            return
        if subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode == 0:
            deadline = time.monotonic() + REQUEUE_SECONDS
            while signal.SIGTERM not in self._received and time.monotonic() < deadline:
                time.sleep(0.1)

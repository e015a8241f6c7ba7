"""Stopping a job on a signal or shortly before its time limit, and requeueing it on SLURM."""

import os
import signal
import subprocess
import sys
import threading
import time

from semibench.common.environment import in_slurm_job
from semibench.common.errors import error_line
from semibench.workflow.slurm_queue import seconds_left

# SLURM sends SIGURG shortly before the time limit. Processes that do not expect it ignore it.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGURG)
REQUEUE_SECONDS = 60
# A time limit can be changed, so it is polled; more often while `squeue` gives no answer.
POLL_SECONDS, RETRY_SECONDS = 600, 20
STALLED = "the job reached its time limit without progress; raise `slot_minutes` in cluster.yaml"
# How many seconds before its time limit a job stops.
WARNING_VARIABLE = "SEMIBENCH_WARNING_SECONDS"


def _manages_slurm_job() -> bool:
    """Under torchrun, only the process that started torchrun watches the clock and requeues."""
    return in_slurm_job() and "TORCHELASTIC_RUN_ID" not in os.environ


class Interruption:
    """Records signals and the time limit. Call it at a safe point to ask whether to stop."""

    def __init__(self) -> None:
        self._received: set[int] = set()
        for number in SIGNALS:
            signal.signal(number, lambda received, _: self._received.add(received))
        if _manages_slurm_job() and (warning := os.environ.get(WARNING_VARIABLE)):
            threading.Thread(target=self._watch_clock, args=[int(warning)], daemon=True).start()

    def _watch_clock(self, warning: int) -> None:
        """SLURM sends SIGURG only once, and not to every process, so it cannot be relied on."""
        deadline = float("inf")
        while time.monotonic() < deadline:
            if (left := seconds_left()) is not None:
                deadline = time.monotonic() + left - warning
            pause = RETRY_SECONDS if left is None else POLL_SECONDS
            time.sleep(max(0, min(pause, deadline - time.monotonic())))
        self._received.add(signal.SIGURG)

    def __call__(self) -> bool:
        return bool(self._received)

    @property
    def time_is_up(self) -> bool:
        """Whether the time limit is near, and the job has not been cancelled as well."""
        return self._received == {signal.SIGURG}

    def leave(self, stalled: bool) -> int:
        """Requeue a job that ran out of time, and return a stopped job's exit status.

        A `stalled` job made no progress, and would make none next time, so it fails instead.
        """
        if self.time_is_up and stalled:
            print(error_line(STALLED), file=sys.stderr)
            return 1
        if self.time_is_up:
            self.requeue()
        return os.EX_TEMPFAIL

    def requeue(self) -> None:
        """Have SLURM start this job again, which saves Snakemake's retries for real failures.

        If the cluster refuses, the job fails and uses up a retry.
        """
        if not _manages_slurm_job():
            return
        if subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]]).returncode == 0:
            deadline = time.monotonic() + REQUEUE_SECONDS
            while signal.SIGTERM not in self._received and time.monotonic() < deadline:
                time.sleep(0.1)

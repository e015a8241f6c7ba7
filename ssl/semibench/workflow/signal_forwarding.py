"""Handing the signals that Snakemake gets on to the steps that it has started.

By default SLURM signals only the first process of a job step, which is a Snakemake. That one would
ignore the warning, and after SIGTERM wait for a run that does not know that it should stop.
"""

import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from semibench.workflow.interrupts import SIGNALS

POLL_SECONDS = 0.2


def forward_signals(
    stopping: Path | None = None,
    leave: Callable[[], object] | None = None,
    parent: int | None = None,
) -> None:
    """SIGINT and SIGTERM create the file `stopping`.

    With `leave`, SIGTERM ends this process once its steps have ended. So does the end of `parent`.
    """
    # Snakemake replaces signal handlers later on, but Python reports each signal here all the same.
    received, report = os.pipe()
    os.set_blocking(report, False)
    signal.set_wakeup_fd(report)
    for number in (signal.SIGTERM, signal.SIGURG):
        signal.signal(number, lambda *_: None)

    def forward() -> None:
        while True:
            if not select.select([received], [], [], POLL_SECONDS)[0]:
                if parent and os.getppid() != parent:
                    os.kill(os.getpid(), signal.SIGTERM)
                continue
            number = os.read(received, 1)[0]
            if stopping and number in (signal.SIGINT, signal.SIGTERM):
                with suppress(OSError):
                    stopping.touch()
            if leave and number == signal.SIGTERM:
                while _signal_steps(number):
                    time.sleep(POLL_SECONDS)
                leave()
                # Snakemake itself would stay for as long as its jobs on a cluster take.
                os._exit(128 + number)
            if number in SIGNALS:
                _signal_steps(number)

    threading.Thread(target=forward, daemon=True).start()


def _signal_steps(number: int) -> bool:
    """Whether there were any. A step tells the processes that it has started by itself."""
    found = False
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if " -m semibench" in " ".join(child.cmdline()):
                child.send_signal(number)
                found = True
    return found

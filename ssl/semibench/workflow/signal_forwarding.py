"""Forwarding the signals that Snakemake receives to the `semibench` steps that it has started.

By default SLURM signals only a job's first process, which is Snakemake. Snakemake would ignore the
time-limit warning, and after SIGTERM it would wait for a run that was never told to stop.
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
    clean_up: Callable[[], object] | None = None,
    parent: int | None = None,
) -> None:
    """Forward signals from a background thread. SIGINT or SIGTERM is also named in `stopping`.

    If `clean_up` is given, SIGTERM waits for the steps to end, calls it and ends this process.
    The end of the process `parent` counts as SIGTERM.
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
                    stopping.write_text(signal.Signals(number).name)
            if clean_up and number == signal.SIGTERM:
                while _signal_steps(number):
                    time.sleep(POLL_SECONDS)
                clean_up()
                # Snakemake itself would stay for as long as its jobs on a cluster take.
                os._exit(128 + number)
            if number in SIGNALS:
                _signal_steps(number)

    threading.Thread(target=forward, daemon=True).start()


def _signal_steps(number: int) -> bool:
    """Returns whether any step was running. A step signals its own child processes."""
    found = False
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if " -m semibench" in " ".join(child.cmdline()):
                child.send_signal(number)
                found = True
    return found

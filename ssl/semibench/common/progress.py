"""Progress of a step that is not training. It goes to the step's log, which `run` follows."""

import os
from pathlib import Path
from typing import Any

from tqdm import tqdm

# Quicker steps show nothing.
DELAY_SECONDS = 2
LONGEST_LINE = 400


def meter(title: str, total: int | None, unit: str, done: int = 0) -> "tqdm[Any]":
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=True,
        delay=DELAY_SECONDS,
        mininterval=1,
        leave=False,
    )


def shown_in(log: Path) -> str:
    """The meter at the end of a log. A meter redraws its line, and blanks it when it closes."""
    with log.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - LONGEST_LINE))
        _, redrawn, line = stream.read().rpartition(b"\n")[2].rpartition(b"\r")
    return line.decode(errors="replace").strip() if redrawn else ""

"""Progress bars. In a terminal they are drawn; a workflow job writes them to its log."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from semibench.common.environment import LOG_VARIABLE

# Quicker work shows no bar.
DELAY_SECONDS = 2
LONGEST_LINE = 400


def progress_bar(
    title: str, total: int | None, unit: str, items: Iterable[Any] | None = None, done: int = 0
) -> "tqdm[Any]":
    """Iterate over it to go through `items`, or call its `update`."""
    return tqdm(
        items,
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=(total or 0) >= 1000,
        delay=DELAY_SECONDS,
        mininterval=1,
        leave=False,
        disable=False if LOG_VARIABLE in os.environ else None,  # None: unless in a terminal
    )


def bar_in_log(log: Path) -> str:
    """The bar at the end of a log. A bar redraws its line, and blanks it when it closes."""
    with log.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - LONGEST_LINE))
        _, redrawn, line = stream.read().rpartition(b"\n")[2].rpartition(b"\r")
    return line.decode(errors="replace").strip() if redrawn else ""

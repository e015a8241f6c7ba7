"""Errors that the user can remedy."""

import difflib
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

MOST_CHOICES_SHOWN, MOST_NAMES_SHOWN = 15, 8
# How a line of a log begins if the terminal is to show it.
ERROR_PREFIX, WARNING_PREFIX = "error: ", "warning: "


class UserError(ValueError):
    """A mistake in a study or its data. The command line shows it as one line."""


class Diverged(UserError):  # noqa: N818
    """A run failed through its settings, so another try would fail too."""


class NewerFormat(UserError):  # noqa: N818
    def __init__(self, path: object) -> None:
        super().__init__(f"{path} is from a newer semibench; upgrade to use it")


class Stopped(Exception):  # noqa: N818
    """The work was asked to stop, and has saved what it needs to continue."""

    def __init__(self, message: str, stalled: bool = False, busy: bool = False) -> None:
        """It has `stalled` if it had not got going yet, and is `busy` if another job has it."""
        super().__init__(message)
        self.stalled, self.busy = stalled, busy


@cache
def warn_once(message: str) -> None:
    print(WARNING_PREFIX + message, file=sys.stderr)


def error_line(cause: object) -> str:
    return ERROR_PREFIX + " ".join(str(cause).split())


def unknown(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """The error for a name that is none of the choices; it suggests the nearest one."""
    by_folded_name = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), by_folded_name, n=1, cutoff=0.5)
    if nearest:
        return UserError(f"unknown {kind} {name!r}; did you mean {by_folded_name[nearest[0]]!r}?")
    shown = sorted(by_folded_name.values())
    if len(shown) > MOST_CHOICES_SHOWN:
        shown[MOST_CHOICES_SHOWN:] = ["..."]
    remedy = f"choose from {', '.join(shown)}" if shown else "there is none to choose here"
    return UserError(f"unknown {kind} {name!r}; {remedy}")


def listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMES_SHOWN
    shown = ", ".join(repr(name[:40]) for name in names[:MOST_NAMES_SHOWN])
    return f"{shown} and {more:,} more" if more > 0 else shown


def look_up[T](kind: str, name: str, entries: Mapping[str, T]) -> T:
    if name not in entries:
        raise unknown(kind, name, entries)
    return entries[name]

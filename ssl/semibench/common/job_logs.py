"""The lines of the workflow's logs that users must see."""

from collections.abc import Iterable
from pathlib import Path

from semibench.common.errors import ERROR_PREFIX, WARNING_PREFIX

# The report's complaint about missing runs only repeats the cause that another log gives.
MISSING_RUNS = "runs have no score"
# A job's log holds all its attempts and time slots, each after a line that begins like this.
ATTEMPT = "=== attempt of"


def notices(logs: Iterable[Path]) -> list[str]:
    """The errors and warnings of the latest attempts, each once."""
    lines = dict.fromkeys(
        line
        for log in logs
        for line in log.read_text(errors="replace").rpartition(ATTEMPT)[2].splitlines()
        if line.startswith((ERROR_PREFIX, WARNING_PREFIX))
    )
    explained = any(line.startswith(ERROR_PREFIX) and MISSING_RUNS not in line for line in lines)
    return [line for line in lines if not (explained and MISSING_RUNS in line)]


def last_error(log: Path) -> str | None:
    errors = (
        [line for line in notices([log]) if line.startswith(ERROR_PREFIX)] if log.exists() else []
    )
    return errors[-1].removeprefix(ERROR_PREFIX) if errors else None

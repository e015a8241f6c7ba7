"""Finding the errors and warnings in the workflow's log files."""

from collections.abc import Iterable
from pathlib import Path

from semibench.common.errors import ERROR_PREFIX, WARNING_PREFIX

# Part of the report's error about missing runs. It is dropped if another error gives the cause.
MISSING_RUNS = "runs have no score"
# Retried and requeued jobs append to one log. Each attempt starts with a line like this.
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
    lines = notices([log]) if log.exists() else []
    errors = [line for line in lines if line.startswith(ERROR_PREFIX)]
    return errors[-1].removeprefix(ERROR_PREFIX) if errors else None

"""Algorithms by settings, as we measured them and as they were published."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from semibench.analysis.results import Results
from semibench.analysis.tables import Entry
from semibench.study import catalogue
from semibench.study.settings.exhibit import Benchmark

OURS, OPTIMISTIC, PUBLISHED = "ours", "ours, best checkpoint", "published"
FAULTY = "†"


@dataclass(frozen=True)
class Value:
    """An error, which is not a number if runs are missing."""

    mean: float
    std: float
    missing: str = ""
    flagged: bool = False
    fault: str = ""


@dataclass(frozen=True)
class ErrorTable:
    rows: list[str]
    columns: list[str]
    values: dict[tuple[str, str], Value]

    @property
    def errors(self) -> pd.DataFrame:
        frame = pd.DataFrame(math.nan, index=self.rows, columns=self.columns)
        for (row, column), value in self.values.items():
            frame.loc[row, column] = value.mean
        return frame

    @property
    def faulty(self) -> set[str]:
        return {row for (row, _), value in self.values.items() if value.fault}

    @classmethod
    def of(cls, values: dict[tuple[str, str], Value]) -> Self:
        rows, columns = (list(dict.fromkeys(place[axis] for place in values)) for axis in (0, 1))
        return cls(rows, columns, values)


def error_tables(
    entries: Sequence[Entry], exhibit: Benchmark | None = None
) -> dict[str, ErrorTable]:
    """By source. Published values are those of our own rows and columns."""
    places = _places(entries, by_task=bool(exhibit and exhibit.rows == "task"))
    sources = {OURS: {place: _measured(entry, "error") for place, entry in places.items()}}
    if exhibit and exhibit.optimistic:
        sources[OPTIMISTIC] = {p: _measured(e, "best_checkpoint_error") for p, e in places.items()}
    if exhibit and exhibit.published:
        table = catalogue.published("results")[exhibit.published]
        printed = {(r["algorithm"], r["dataset"], r["labels"], r["variant"]): r for r in table}
        by_task = any(row["variant"] for row in table)
        sources[PUBLISHED] = {}
        for place, entry in places.items():
            cell = entry.cell
            if row := printed.get((place[0], cell.dataset, str(cell.labels), cell.task * by_task)):
                sources[PUBLISHED][place] = _printed(row)
    return {source: ErrorTable.of(values) for source, values in sources.items() if values}


def caveats(published: Iterable[ErrorTable], results: Results, ranked: bool) -> list[str]:
    """What must be said wherever published values are shown."""
    faults = dict.fromkeys(
        value.fault for error_table in published for value in error_table.values.values()
    )
    notes = [f"{FAULTY} {fault}" for fault in faults if fault]
    if ranked:
        notes.append("Summaries of published values are computed anew, over what this study has.")
    if results.plan.overrides:
        notes.append("Ours were not run by the published protocol, so they are not comparable.")
    return notes


def _places(entries: Sequence[Entry], by_task: bool) -> dict[tuple[str, str], Entry]:
    """A column's name has as many details as it takes to tell the settings apart."""
    details = ["dataset", "labels", "variant", "backbone", "part"]
    if by_task:
        details = ["dataset", "labels", "algorithm", "variant", "backbone", "part"]
    for count in range(2, len(details) + 1):
        places = {
            (
                (by_task and entry.cell.task) or entry.cell.algorithm,
                " ".join(filter(None, (str(getattr(entry.cell, n)) for n in details[:count]))),
            ): entry
            for entry in entries
        }
        settings = {entry.task for entry in entries}
        if len(places) == len(entries) and (
            by_task or len({c for _, c in places}) == len(settings)
        ):
            break
    return places


def _measured(entry: Entry, metric: str) -> Value:
    missing = "" if entry.complete else f"{entry.done} of {len(entry.cells)} runs"
    return Value(entry.mean(metric), entry.std(metric), missing, flagged=bool(entry.flags))


def _printed(row: dict[str, str]) -> Value:
    mean = float(row["mean"])
    error = 100 - mean if row["metric"] == "accuracy" else mean
    return Value(error, float(row["std"] or math.nan), fault=row["note"])

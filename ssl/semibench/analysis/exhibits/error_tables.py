"""Mean errors by algorithm and setting, ours and published, for the exhibits that show both."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from semibench.analysis.experiments import Experiment, flag_counts
from semibench.analysis.results import Results
from semibench.study import catalogue
from semibench.study.settings.exhibit import Benchmark

OURS, OPTIMISTIC, PUBLISHED = "ours", "ours, best checkpoint", "published"
# These mark a flagged run of ours, and a published value with a known fault.
FLAGGED, FAULTY = "‡", "†"


@dataclass(frozen=True)
class MeanError:
    mean: float
    std: float
    mark: str = ""
    # What to show instead if runs are missing, and the footnote of a faulty value.
    progress: str = ""
    fault: str = ""


class ErrorTable:
    def __init__(self, values: dict[tuple[str, str], MeanError]) -> None:
        self.values = values
        self.rows = list(dict.fromkeys(row for row, _ in values))
        self.columns = list(dict.fromkeys(column for _, column in values))
        means = pd.Series({place: each.mean for place, each in values.items()})
        self.errors = means.unstack().loc[self.rows, self.columns]
        self.faulty_rows = {row for (row, _), each in values.items() if each.fault}


def error_tables(
    experiments: Sequence[Experiment], exhibit: Benchmark | None = None
) -> dict[str, ErrorTable]:
    """By source. Only published values that match one of our rows and columns are taken."""
    places = _rows_and_columns(experiments, by_task=bool(exhibit and exhibit.rows == "task"))
    sources = {OURS: {place: _measured(each, "error") for place, each in places.items()}}
    if exhibit and exhibit.optimistic:
        sources[OPTIMISTIC] = {p: _measured(e, "best_checkpoint_error") for p, e in places.items()}
    if exhibit and exhibit.published:
        table = catalogue.published("results")[exhibit.published]
        printed = {(r["algorithm"], r["dataset"], r["labels"], r["variant"]): r for r in table}
        by_task = any(row["variant"] for row in table)
        sources[PUBLISHED] = {}
        for place, each in places.items():
            cell = each.cell
            if row := printed.get((place[0], cell.dataset, str(cell.labels), cell.task * by_task)):
                sources[PUBLISHED][place] = _published(row)
    return {source: ErrorTable(values) for source, values in sources.items() if values}


def caveats(published: Iterable[ErrorTable], results: Results, ranked: bool) -> list[str]:
    """The notes that go wherever published values are shown."""
    faults = dict.fromkeys(each.fault for table in published for each in table.values.values())
    notes = [f"{FAULTY} {fault}" for fault in faults if fault]
    if ranked:
        notes.append("Published ranks and means are recomputed for this study's rows and columns.")
    if results.plan.overrides:
        notes.append("Our runs depart from the published protocol, so they are not comparable.")
    return notes


def _rows_and_columns(
    experiments: Sequence[Experiment], by_task: bool
) -> dict[tuple[str, str], Experiment]:
    """A column's name has as many details as it takes to tell the settings apart."""
    details = ["dataset", "labels", *["algorithm"] * by_task, "variant", "backbone", "part"]
    settings = len({each.task for each in experiments})
    for count in range(2, len(details) + 1):
        places = {}
        for each in experiments:
            column = " ".join(filter(None, (str(getattr(each.cell, n)) for n in details[:count])))
            places[(by_task and each.cell.task) or each.algorithm, column] = each
        columns = len({column for _, column in places})
        if len(places) == len(experiments) and (by_task or columns == settings):
            break
    return places


def _measured(experiment: Experiment, metric: str) -> MeanError:
    mark = FLAGGED if flag_counts([experiment]) else ""
    return MeanError(experiment.mean(metric), experiment.std(metric), mark, experiment.progress)


def _published(row: dict[str, str]) -> MeanError:
    error = 100 - float(row["mean"]) if row["metric"] == "accuracy" else float(row["mean"])
    mark = FAULTY if row["note"] else ""
    return MeanError(error, float(row["std"] or math.nan), mark, fault=row["note"])

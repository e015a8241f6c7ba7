"""What runs took."""

import math
import statistics
from collections.abc import Iterator, Sequence

from semibench.analysis.results import Results
from semibench.analysis.tables import Entry, grouped
from semibench.analysis.text_tables import TextTable, number
from semibench.study import catalogue
from semibench.study.settings.exhibit import Cost

NOTE = "Training and evaluation of all generations, without preparing data, pretraining or tuning."


def _measured(entries: Sequence[Entry], results: Results) -> tuple[list[str], list[float]]:
    """The cells for the count of runs and for their devices, and the hours of each finished run."""
    scores = {c.run: s for each in entries for c, s in zip(each.cells, each.scores, strict=True)}
    finished = [score.result for score in scores.values() if score.result]
    devices = dict.fromkeys(
        f"{each.threads} CPU thread{'s' * (each.threads > 1)}"
        if each.device == "cpu"
        else each.device
        for each in finished
    )
    count = (
        str(len(scores)) if len(finished) == len(scores) else f"{len(finished)} of {len(scores)}"
    )
    return [count, ", ".join(devices)], [_spent(k, results) for k, s in scores.items() if s.result]


def _spent(key: str | None, results: Results) -> float:
    """The hours of a run and of its earlier generations, as far as their records are there."""
    if key is None or not (result := (results.scores.get(key) or results.scorer.score(key)).result):
        return 0
    earlier = _spent(results.plan.runs[key].previous, results)
    return result.processes * result.seconds / 3600 + earlier


def _hours(value: float) -> str:
    return number(value, ".3g" if value < 100 else ",.0f")


def cost(exhibit: Cost, results: Results) -> Iterator[TextTable]:
    entries = [e for e in results.of(exhibit.of) if e.cell.algorithm == exhibit.algorithm]
    printed = {
        (protocol, row["dataset"]): float(row["v100_hours"])
        for protocol, table in catalogue.published("hours").items()
        for row in table
        if row["algorithm"] == exhibit.algorithm
    }
    rows, total, published_total = [], 0.0, 0.0
    for (protocol, dataset), own in grouped(entries, "protocol", "dataset").items():
        cells, hours = _measured(own, results)
        mean = statistics.fmean(hours) if hours else math.nan
        in_all = math.fsum(hours) if all(each.complete for each in own) else math.nan
        published = printed.get((protocol, dataset), math.nan)
        published_in_all = published * sum(len(each.cells) for each in own)
        rows.append([dataset, *cells, *map(_hours, (mean, in_all, published, published_in_all))])
        total, published_total = total + in_all, published_total + published_in_all
    rows.append(["all", "", "", "", _hours(total), "", _hours(published_total)])
    header = ["Dataset", "Runs", "Device", "Hours each", "Hours in all"]
    header += ["Published V100 hours each", "Published in all"]
    shown = len(header) if printed.keys() & grouped(entries, "protocol", "dataset").keys() else 5
    notes = [f"Runs of {exhibit.algorithm}. {NOTE}"]
    yield TextTable(
        exhibit.name, exhibit.title, header[:shown], [row[:shown] for row in rows], notes
    )


def cost_by_algorithm(results: Results) -> TextTable:
    rows = []
    for (algorithm,), own in grouped(results.entries, "algorithm").items():
        cells, hours = _measured(own, results)
        rows.append([algorithm, *cells, _hours(math.fsum(hours))])
    return TextTable("cost", "Cost", ["Algorithm", "Runs", "Device", "Hours in all"], rows, [NOTE])

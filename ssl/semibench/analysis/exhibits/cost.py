"""Tables of how many hours the runs took."""

import math
import statistics
from collections.abc import Iterator, Sequence

from semibench.analysis.experiments import Experiment, grouped
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, number
from semibench.study import catalogue
from semibench.study.settings.exhibit import Cost

NOTE = (
    "Time to train and evaluate all generations, without data preparation, pretraining or tuning."
)


def cost_by_algorithm(results: Results) -> Iterator[TextTable]:
    rows = []
    for (algorithm,), own in grouped(results.experiments, "algorithm").items():
        cells, hours = _measured(own, results)
        rows.append([algorithm, *cells, _text(math.fsum(hours))])
    yield TextTable("cost", "Cost", ["Algorithm", "Runs", "Device", "Hours in all"], rows, [NOTE])


def cost_by_dataset(exhibit: Cost, results: Results) -> Iterator[TextTable]:
    experiments = [each for each in results.of(exhibit.of) if each.algorithm == exhibit.algorithm]
    groups = grouped(experiments, "protocol", "dataset")
    printed = {
        (protocol, row["dataset"]): float(row["v100_hours"])
        for protocol, table in catalogue.published("hours").items()
        for row in table
        if row["algorithm"] == exhibit.algorithm
    }
    rows, total, published_total = [], 0.0, 0.0
    for (protocol, dataset), own in groups.items():
        cells, hours = _measured(own, results)
        mean = statistics.fmean(hours) if hours else math.nan
        in_all = math.fsum(hours) if all(each.complete for each in own) else math.nan
        published = printed.get((protocol, dataset), math.nan)
        published_in_all = published * sum(len(each.cells) for each in own)
        rows.append([dataset, *cells, *map(_text, (mean, in_all, published, published_in_all))])
        total, published_total = total + in_all, published_total + published_in_all
    rows.append(["all", "", "", "", _text(total), "", _text(published_total)])
    header = ["Dataset", "Runs", "Device", "Hours each", "Hours in all"]
    if printed.keys() & groups.keys():
        header += ["Published V100 hours each", "Published in all"]
    notes = [f"Runs of {exhibit.algorithm}. {NOTE}"]
    yield TextTable(exhibit.name, exhibit.title, header, [r[: len(header)] for r in rows], notes)


def _measured(experiments: Sequence[Experiment], results: Results) -> tuple[list[str], list[float]]:
    """The cells under Runs and Device, and the hours of each finished run."""
    runs = dict.fromkeys(cell.run for each in experiments for cell in each.cells)
    done = {key: result for key in runs if (result := results.scores[key].result)}
    devices = dict.fromkeys(
        f"{r.threads} CPU thread{'s' * (r.threads > 1)}" if r.device == "cpu" else r.device
        for r in done.values()
    )
    count = str(len(runs)) if len(done) == len(runs) else f"{len(done)} of {len(runs)}"
    return [count, ", ".join(devices)], [_hours(key, results) for key in done]


def _hours(key: str | None, results: Results) -> float:
    """Of a run and its earlier generations, as far as their folders are still there."""
    if key is None or not (result := (results.scores.get(key) or results.scorer.score(key)).result):
        return 0
    earlier = _hours(results.plan.runs[key].previous, results)
    return result.processes * result.seconds / 3600 + earlier


def _text(hours: float) -> str:
    return number(hours, ".3g" if hours < 100 else ",.0f")

"""Figures of lines: over the steps of training, and over a swept setting."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from semibench.analysis import metrics
from semibench.analysis.diagnostics import Curve
from semibench.analysis.figures import SavedFigure, add_legend, line_styles, panels
from semibench.analysis.ranks import BASELINE
from semibench.analysis.results import Results, left_out
from semibench.analysis.tables import Entry, grouped, measured
from semibench.analysis.text_tables import TextTable, with_spread
from semibench.study.settings.exhibit import Curves, Trend

TITLES = {
    "test_error": "Test error (%)",
    "largest_class_share": "Most predicted class (% of test set)",
    "unlabelled_used": "Unlabelled rows used (%)",
    "pseudo_label_accuracy": "Pseudo-label accuracy (%)",
}
MOST_LINES_WITHOUT_LEGEND = 7
TITLE_WIDTH = 50

CurvesOf = Callable[[str], Mapping[str, Curve]]


def _mean_curve(axes: Axes, entry: Entry, name: str, curves_of: CurvesOf, style: Any) -> None:
    if entry.complete:
        mean = pd.DataFrame([curves_of(cell.run)[name] for cell in entry.cells]).mean().sort_index()
        marker = "." if len(mean) <= 10 else None
        axes.plot(mean.index, mean.to_numpy(), linewidth=1.2, marker=marker, markersize=3, **style)
    steps = max(score.result.selected_step if score.result else 1 for score in entry.scores)
    axes.update_datalim([(0, 0), (steps, 0)], updatey=False)
    axes.autoscale_view()
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def curves(exhibit: Curves, results: Results) -> Iterator[SavedFigure]:
    entries, curves_of = results.of(exhibit.of), cache(results.scorer.curves)
    other = "backbone" if exhibit.lines == "algorithm" else "algorithm"
    groups = grouped(entries, "dataset", "labels", other, "variant")
    styles = line_styles(getattr(each.cell, exhibit.lines) for each in entries)
    figure, grid = panels(len(exhibit.show), len(groups), sharey="row")
    if len(groups) == 1:
        figure, (row,) = panels(1, len(exhibit.show))
        grid = [[axes] for axes in row]
    for name, row in zip(exhibit.show, grid, strict=True):
        for axes, ((dataset, labels, *rest), own) in zip(row, groups.items(), strict=True):
            for entry in own:
                _mean_curve(
                    axes, entry, name, curves_of, styles[getattr(entry.cell, exhibit.lines)]
                )
            title = ", ".join(filter(None, [dataset, f"{labels} labels", *rest]))
            axes.set(title=title, xlabel="Step", ylabel=TITLES[name])
    add_legend(figure, styles)
    yield SavedFigure.of(
        figure, exhibit.name, exhibit.title, ["Means over seeds.", *left_out(entries)]
    )


def task_picture(name: str, entries: Sequence[Entry], results: Results) -> SavedFigure:
    """Every finished seed's error, and the curves that show how the unlabelled data was treated."""
    styles, curves_of = line_styles(e.cell.algorithm for e in entries), cache(results.scorer.curves)
    figure = Figure(figsize=(11, max(4.8, 0.25 * len(entries) + 1)), layout="constrained")
    first, second, third, fourth = TITLES
    axes = figure.subplot_mosaic([["seeds", first, second], ["seeds", third, fourth]])
    seeds = pd.DataFrame(
        {"algorithm": entry.cell.algorithm, "error": error, "mean": entry.mean()}
        for entry in entries
        for error in entry.values()
    )
    palette = {algorithm: style["color"] for algorithm, style in styles.items()}
    shared = {"y": "algorithm", "hue": "algorithm", "palette": palette, "legend": False}
    sns.barplot(seeds, x="mean", errorbar=None, alpha=0.35, ax=axes["seeds"], **shared)
    sns.stripplot(seeds, x="error", jitter=False, size=6, ax=axes["seeds"], **shared)
    axes["seeds"].set(title="Each seed, and their mean", xlabel=TITLES["test_error"], ylabel="")
    for entry in entries:
        if entry.cell.algorithm == BASELINE and entry.complete:
            axes["seeds"].axvline(entry.mean(), linewidth=1, **styles[BASELINE])
    for curve, title in TITLES.items():
        for entry in entries:
            _mean_curve(axes[curve], entry, curve, curves_of, styles[entry.cell.algorithm])
        axes[curve].set(title=title, xlabel="Step", ylim=(0, None))
    if len(styles) > MOST_LINES_WITHOUT_LEGEND:
        add_legend(figure, styles)
    return SavedFigure.of(figure, name, entries[0].title, left_out(entries))


def trend(exhibit: Trend, results: Results) -> Iterator[SavedFigure | TextTable]:
    def x_of(entry: Entry) -> Any:
        return entry.cell.labels if exhibit.x == "labels" else entry.cell.swept[exhibit.x]

    def rest_of(entry: Entry) -> str:
        cell = entry.cell
        swept = [f"{key}={value}" for key, value in cell.swept.items() if key != exhibit.x]
        labels = [] if exhibit.x == "labels" else [f"{cell.labels} labels"]
        return ", ".join(filter(None, [cell.dataset, *labels, cell.backbone, cell.task, *swept]))

    entries, metric = results.of(exhibit.of), exhibit.metric
    values = list(dict.fromkeys(str(x_of(each)) for each in entries))
    numeric = all(isinstance(x_of(each), int | float) for each in entries)
    values = sorted(values, key=float) if numeric else values
    places = [float(each) for each in values] if numeric else list(range(len(values)))
    lines: dict[str, dict[str, dict[str, Entry]]] = {}
    for entry in entries:
        line = lines.setdefault(rest_of(entry), {}).setdefault(entry.cell.algorithm, {})
        line[str(x_of(entry))] = entry

    styles = line_styles(each.cell.algorithm for each in entries)
    figure, (row,) = panels(1, len(lines), sharey=len(grouped(entries, "dataset")) == 1)
    rows = []
    for axes, (title, algorithms) in zip(row, lines.items(), strict=True):
        for algorithm, line in algorithms.items():
            points = [
                (x, line[value]) for x, value in zip(places, values, strict=True) if value in line
            ]
            style = styles[algorithm]
            axes.plot(
                [x for x, _ in points],
                [e.mean(metric) for _, e in points],
                marker="o",
                ms=4,
                **style,
            )
            xs, errors = zip(
                *((x, error) for x, e in points for error in e.values(metric)), strict=True
            )
            axes.scatter(xs, errors, s=8, alpha=0.4, lw=0, color=style["color"])
            rows.append([title, algorithm, *(_cell(line.get(value), metric) for value in values)])
        axes.set(
            title=textwrap.fill(title, TITLE_WIDTH),
            xlabel=exhibit.label,
            ylabel=metrics.TITLES[metric],
        )
        axes.set_xscale("log" if exhibit.log and numeric else "linear")
        short = EngFormatter(sep="", places=0)
        axes.set_xticks(
            places, [short(x) if x >= 10_000 else v for x, v in zip(places, values, strict=True)]
        )
        axes.xaxis.set_minor_locator(NullLocator())
    add_legend(figure, styles)
    notes = ["Lines are means, and small dots are seeds.", *left_out(entries)]
    if all(each.complete for each in entries) and not measured([metric], entries):
        notes.append(f"No task has a {metric}: it needs `split.imbalance` or `split.without`.")
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, notes)
    note = f"{metrics.TITLES[metric]}, by {exhibit.x}."
    yield TextTable(exhibit.name, exhibit.title, ["Task", "Algorithm", *values], rows, [note])


def _cell(entry: Entry | None, metric: str) -> str:
    if entry is None or entry.complete:
        return with_spread(entry.mean(metric), entry.std(metric)) if entry else ""
    return f"{entry.done} of {len(entry.cells)} runs"

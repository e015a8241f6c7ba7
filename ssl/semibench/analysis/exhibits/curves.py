"""Line plots: over the steps of training, and over the number of labels or a swept setting."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullLocator

from semibench.analysis.diagnostics import Curve
from semibench.analysis.experiments import Experiment, grouped, measured, missing_runs_note
from semibench.analysis.figures import SavedFigure, add_legend, line_styles, panels
from semibench.analysis.metrics import METRIC_TITLES
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, with_spread
from semibench.study.plan import task_title
from semibench.study.settings.exhibit import Curves, Trend

CURVE_TITLES = {
    "test_error": "Test error (%)",
    "largest_class_share": "Most predicted class (% of test set)",
    "unlabelled_used": "Unlabelled rows used (%)",
    "pseudo_label_accuracy": "Pseudo-label accuracy (%)",
}
TITLE_WIDTH = 50

CurvesOfRun = Callable[[str], Mapping[str, Curve]]


def plot_mean_curve(
    axes: Axes, experiment: Experiment, name: str, curves_of: CurvesOfRun, style: Any
) -> None:
    if experiment.complete:
        mean = pd.DataFrame([curves_of(c.run)[name] for c in experiment.cells]).mean().sort_index()
        marker = "." if len(mean) <= 10 else None
        axes.plot(mean.index, mean.to_numpy(), linewidth=1.2, marker=marker, markersize=3, **style)
    steps = max(score.result.selected_step if score.result else 1 for score in experiment.scores)
    axes.update_datalim([(0, 0), (steps, 0)], updatey=False)
    axes.autoscale_view()
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def curves(exhibit: Curves, results: Results) -> Iterator[SavedFigure]:
    experiments, curves_of = results.of(exhibit.of), cache(results.scorer.curves)
    other = "backbone" if exhibit.lines == "algorithm" else "algorithm"
    groups = grouped(experiments, "dataset", "labels", other, "variant")
    styles = line_styles(getattr(each.cell, exhibit.lines) for each in experiments)
    figure, grid = panels(len(exhibit.show), len(groups), sharey="row")
    if len(groups) == 1:  # then the curves go side by side
        figure, (row,) = panels(1, len(exhibit.show))
        grid = [[axes] for axes in row]
    for name, row in zip(exhibit.show, grid, strict=True):
        for axes, (task, own) in zip(row, groups.items(), strict=True):
            for each in own:
                style = styles[getattr(each.cell, exhibit.lines)]
                plot_mean_curve(axes, each, name, curves_of, style)
            axes.set(title=task_title(*task), xlabel="Step", ylabel=CURVE_TITLES[name])
    add_legend(figure, styles)
    notes = ["Means over seeds.", *missing_runs_note(experiments)]
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, notes)


def trend(exhibit: Trend, results: Results) -> Iterator[SavedFigure | TextTable]:
    experiments, metric = results.of(exhibit.of), exhibit.metric
    x_of = {e: (e.cell.swept | {"labels": e.cell.labels})[exhibit.x] for e in experiments}
    numeric = all(isinstance(x, int | float) for x in x_of.values())
    # Each value of x as text, with its position on the axis.
    values = list(dict.fromkeys(map(str, x_of.values())))
    ticks = {value: float(value) if numeric else at for at, value in enumerate(values)}
    values.sort(key=ticks.__getitem__)
    # By panel, algorithm and value of x.
    lines: dict[str, dict[str, dict[str, Experiment]]] = defaultdict(lambda: defaultdict(dict))
    for each, x in x_of.items():
        lines[_title_without(exhibit.x, each)][each.algorithm][str(x)] = each

    styles, rows = line_styles(each.algorithm for each in experiments), []
    figure, (row,) = panels(1, len(lines), sharey=len(grouped(experiments, "dataset")) == 1)
    short = EngFormatter(sep="", places=0)
    for axes, (title, algorithms) in zip(row, lines.items(), strict=True):
        for algorithm, line in algorithms.items():
            style, points = styles[algorithm], {ticks[v]: line[v] for v in values if v in line}
            means = [each.mean(metric) for each in points.values()]
            axes.plot(list(points), means, marker="o", ms=4, **style)
            xs = [x for x, each in points.items() for _ in each.scores]
            seeds = [value for each in points.values() for value in each.values(metric)]
            axes.scatter(xs, seeds, s=8, alpha=0.4, lw=0, color=style["color"])
            cells = {
                value: each.progress or with_spread(each.mean(metric), each.std(metric))
                for value, each in line.items()
            }
            rows.append([title, algorithm, *(cells.get(value, "") for value in values)])
        axes.set_title(textwrap.fill(title, TITLE_WIDTH))
        axes.set(xlabel=exhibit.label, ylabel=METRIC_TITLES[metric])
        axes.set_xscale("log" if exhibit.log and numeric else "linear")
        labels = [short(x) if x >= 10_000 else value for value, x in ticks.items()]
        axes.set_xticks(list(ticks.values()), labels)
        axes.xaxis.set_minor_locator(NullLocator())
    add_legend(figure, styles)
    notes = ["Lines are means, and small dots are seeds.", *missing_runs_note(experiments)]
    if all(each.complete for each in experiments) and not measured([metric], experiments):
        notes.append(f"No task has a {metric}: it needs `split.imbalance` or `split.without`.")
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, notes)
    note = f"{METRIC_TITLES[metric]}, by {exhibit.x}."
    yield TextTable(exhibit.name, exhibit.title, ["Task", "Algorithm", *values], rows, [note])


def _title_without(x: str, experiment: Experiment) -> str:
    cell = experiment.cell
    swept = [f"{key}={value}" for key, value in cell.swept.items() if key != x]
    labels = "" if x == "labels" else f"{cell.labels} labels"
    return ", ".join(filter(None, [cell.dataset, labels, cell.backbone, cell.task, *swept]))

"""Each task's own section of the report: a table of its algorithms, and a figure of its runs."""

from collections.abc import Iterator, Sequence
from functools import cache

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from semibench.analysis.exhibits.curves import CURVE_TITLES, plot_mean_curve
from semibench.analysis.exhibits.findings import GAIN_HEADER, gain_cells
from semibench.analysis.experiments import TASK, Experiment, grouped, measured, missing_runs_note
from semibench.analysis.figures import SavedFigure, add_legend, line_styles
from semibench.analysis.metrics import METRIC_TITLES
from semibench.analysis.ranks import BASELINE
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, number, with_spread

# Each takes a second to draw, and a large study has its own exhibits.
MOST_TASK_FIGURES = 8
MOST_LINES_WITHOUT_LEGEND = 7
# Recall is left out, since it equals balanced accuracy.
OTHER_METRICS = [each for each in METRIC_TITLES if each not in ("error", "recall")]


def task_sections(
    results: Results,
) -> Iterator[tuple[list[Experiment], list[TextTable | SavedFigure]]]:
    for position, own in enumerate(grouped(results.experiments, *TASK).values(), start=1):
        name = f"task{position}-{own[0].cell.dataset}-{own[0].cell.labels}"
        items: list[TextTable | SavedFigure] = [_table(name, own, results)]
        if position <= MOST_TASK_FIGURES and any(each.done for each in own):
            items.append(_figure(name, own, results))
        yield own, items


def _table(name: str, experiments: Sequence[Experiment], results: Results) -> TextTable:
    metrics, rows = measured(OTHER_METRICS, experiments), []
    for each in experiments:
        row = results.gains.summary[each]
        seeds = ", ".join(number(s.metrics.get("error"), ".1f") or s.status for s in each.scores)
        cells = [each.algorithm, with_spread(row["mean"], row["std"]), seeds, *gain_cells(row)]
        rows.append([*cells, *(number(row[metric], ".1f") for metric in metrics), row["flags"]])
    header = ["Algorithm", METRIC_TITLES["error"], "Each seed", *GAIN_HEADER]
    header += [*(METRIC_TITLES[each] for each in metrics), "Flags"]
    return TextTable(name, results.task_title(experiments[0]), header, rows)


def _figure(name: str, experiments: Sequence[Experiment], results: Results) -> SavedFigure:
    """Every finished seed's error, and the curves that show how the unlabelled data was used."""
    styles, curves_of = line_styles(e.algorithm for e in experiments), cache(results.scorer.curves)
    figure = Figure(figsize=(11, max(4.8, 0.25 * len(experiments) + 1)), layout="constrained")
    first, second, third, fourth = CURVE_TITLES
    axes = figure.subplot_mosaic([["seeds", first, second], ["seeds", third, fourth]])
    seeds = pd.DataFrame(
        {"algorithm": each.algorithm, "error": error, "mean": each.mean()}
        for each in experiments
        for error in each.values()
    )
    palette = {algorithm: style["color"] for algorithm, style in styles.items()}
    shared = {"y": "algorithm", "hue": "algorithm", "palette": palette, "legend": False}
    sns.barplot(seeds, x="mean", errorbar=None, alpha=0.35, ax=axes["seeds"], **shared)
    sns.stripplot(seeds, x="error", jitter=False, size=6, ax=axes["seeds"], **shared)
    axes["seeds"].set(title="Each seed, and their mean", xlabel=METRIC_TITLES["error"], ylabel="")
    for each in experiments:
        if each.algorithm == BASELINE and each.complete:
            axes["seeds"].axvline(each.mean(), linewidth=1, **styles[BASELINE])
    for curve, title in CURVE_TITLES.items():
        for each in experiments:
            plot_mean_curve(axes[curve], each, curve, curves_of, styles[each.algorithm])
        axes[curve].set(title=title, xlabel="Step", ylim=(0, None))
    if len(styles) > MOST_LINES_WITHOUT_LEGEND:
        add_legend(figure, styles)
    return SavedFigure.of(figure, name, experiments[0].title, missing_runs_note(experiments))

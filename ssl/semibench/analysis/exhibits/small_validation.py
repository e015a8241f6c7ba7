"""How much errors vary on small validation sets (Oliver et al., 2018, section 4.6)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns
from numpy.typing import NDArray

from semibench.analysis.experiments import TASK, Experiment, grouped, missing_runs_note
from semibench.analysis.figures import SavedFigure, add_legend, line_styles, panels
from semibench.analysis.results import Results
from semibench.analysis.statistics import hoeffding_margin, hoeffding_size
from semibench.analysis.text_tables import TextTable, number
from semibench.study.settings.exhibit import SmallValidation

MOST_SUBSETS = 10


def subset_errors(wrong: NDArray[np.bool_], size: int) -> NDArray[np.float64]:
    """The errors on up to ten disjoint subsets, which are the same for every model."""
    count = min(MOST_SUBSETS, len(wrong) // size)
    order = np.random.default_rng(size).permutation(len(wrong))[: count * size]
    return np.asarray(100 * wrong[order].reshape(count, size).mean(axis=1))


def _mistakes(experiment: Experiment, results: Results) -> NDArray[np.bool_]:
    predictions, labels = results.scorer.load(experiment.cell.run)
    return np.asarray(predictions.validation_classes != labels[predictions.validation_rows])


def small_sets(exhibit: SmallValidation, results: Results) -> Iterator[SavedFigure | TextTable]:
    experiments = results.of(exhibit.of)
    tasks, styles = grouped(experiments, *TASK), line_styles(e.algorithm for e in experiments)
    figure, (row,) = panels(1, len(tasks), width=5.4)
    counts: dict[int, int] = {}
    for axes, own in zip(row, tasks.values(), strict=True):
        wrong = {each.algorithm: _mistakes(each, results) for each in own if each.complete}
        points, labels = [], own[0].cell.labels
        for size in exhibit.sizes:
            errors = {name: subset_errors(each, size) for name, each in wrong.items()}
            counts[size] = min(map(len, errors.values()), default=0)
            tick = f"{size}\n({size / labels:.0%})" if isinstance(labels, int) else str(size)
            if counts[size] > 1 and exhibit.versus in (None, *errors):
                origin = errors.pop(exhibit.versus) if exhibit.versus else 0
                points += [(name, tick, e) for name, each in errors.items() for e in each - origin]
        if points:
            sns.pointplot(
                pd.DataFrame(points, columns=["algorithm", "size", "error"]),
                x="size",
                y="error",
                hue="algorithm",
                palette={name: style["color"] for name, style in styles.items()},
                errorbar="sd",
                dodge=0.5 * (len({name for name, *_ in points}) > 1),
                linestyle="none",
                linewidth=1.4,
                legend=False,
                ax=axes,
            )
        ylabel = f"Error minus that of {exhibit.versus}" if exhibit.versus else "Validation error"
        axes.set(title=own[0].title, ylabel=f"{ylabel} (%)")
        axes.set_xlabel("Validation examples (as a share of the labels)")
        if exhibit.versus:
            axes.axhline(0, color="0.3", linewidth=0.8)
    shown = {name: style for name, style in styles.items() if name != exhibit.versus}
    add_legend(figure, {name: style | {"linestyle": "-"} for name, style in shown.items()})
    notes = ["Mean and standard deviation over ten disjoint sets, for the first seed's model."]
    fewer = [f"{count} sets of {size}" for size, count in counts.items() if count < MOST_SUBSETS]
    notes += [f"The validation set holds only {', '.join(fewer)} examples."] * bool(fewer)
    notes += missing_runs_note(experiments)
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, notes)
    if not exhibit.versus:
        sizes = [*exhibit.sizes, hoeffding_size(0.01)]
        rows = [[f"{size:,}", number(100 * hoeffding_margin(size))] for size in sizes]
        note = "With probability 95%, a measured error lies this close to the true one."
        header = ["Validation examples", "Margin (points)"]
        yield TextTable(f"{exhibit.name}-hoeffding", "Hoeffding's bound", header, rows, [note])

"""Plots of trained networks: t-SNE of their features, and their predictions on 2-D data."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from semibench.analysis.figures import SavedFigure, panels
from semibench.analysis.results import Results
from semibench.study.plan import Cell
from semibench.study.settings.exhibit import NetworkPlot

PlotData = dict[str, NDArray[Any]]
# A run's cell, its panel's title, and the plot data that its job saved, if any.
PlottedRun = tuple[Cell, str, PlotData | None]

NOTES = {
    "tsne": ["The first seed. Colours are true classes, and unlabelled examples are grey."],
    "boundaries": [
        "Large dots are labelled examples, shades are predicted classes, "
        "and percentages are test errors."
    ],
}
_blank_panels = partial(panels, margins=(0.4, 0.3), subplot_kw={"xticks": [], "yticks": []})


def network_plot(exhibit: NetworkPlot, results: Results) -> Iterator[SavedFigure]:
    cells, runs = results.plan.plotted(exhibit, exhibit.of), list[PlottedRun]()
    fields = ["dataset", "labels", "backbone", "algorithm", "variant"]
    varying = [name for name in fields if len({getattr(cell, name) for cell in cells}) > 1]
    for cell in cells:
        title = ", ".join(filter(None, (str(getattr(cell, n)) for n in varying or ["algorithm"])))
        file, data = results.workspace.run(cell.run).plot_data_file(exhibit.data_name), None
        if results.scores[cell.run].status == "done" and file.exists():
            with np.load(file) as arrays:
                data = dict(arrays)
        runs.append((cell, title, data))
    if runs:
        draw = {"tsne": _tsne, "boundaries": _boundaries, "confidence": _confidence}[exhibit.kind]
        notes = NOTES.get(exhibit.kind, [])
        yield SavedFigure.of(draw(runs, results), exhibit.name, exhibit.title, notes)


def _tsne(runs: list[PlottedRun], results: Results) -> Figure:
    figure, (above, below) = _blank_panels(2, len(runs), 3.2, 3)
    for (cell, title, data), training, test in zip(runs, above, below, strict=True):
        training.set_title(title)
        if not data:
            _say_missing(training, test)
            continue
        predictions, labels = results.scorer.load(cell.run)
        colours, count = _palette(len(predictions.task_classes)), len(data["labelled"])
        _scatter(training, data["training_map"][count:], s=4, color="0.75", lw=0)
        labelled = colours[labels[data["labelled"]]]
        _scatter(training, data["training_map"][:count], s=16, c=labelled, lw=0)
        _scatter(test, data["test_map"], s=6, c=colours[labels[data["test"]]], lw=0)
    above[0].set_ylabel("Training data")
    below[0].set_ylabel("Test data")
    return figure


def _boundaries(runs: list[PlottedRun], results: Results) -> Figure:
    seeds = list(dict.fromkeys(cell.seed for cell, _, _ in runs))
    titles = list(dict.fromkeys(title for _, title, _ in runs))
    figure, grid = _blank_panels(len(seeds), len(titles), 2.3, 1.9)
    for cell, title, data in runs:
        row = grid[seeds.index(cell.seed)]
        row[0].set_ylabel(f"Seed {cell.seed}")
        axes = row[titles.index(title)]
        axes.set_title(title)
        if not data:
            _say_missing(axes)
            continue
        probabilities = data["probabilities"]
        for each, colour in enumerate(_palette(probabilities.shape[2])):
            lead = probabilities[..., each] - np.delete(probabilities, each, 2).max(2)
            axes.contourf(data["x"], data["y"], lead, levels=[0, 2], colors=[(*colour, 0.22)])
        _plot_examples(axes, data)
        axes.set_title(f"{title}: {results.scores[cell.run].metrics['error']:.1f}%")
    return figure


def _confidence(runs: list[PlottedRun], _: Results) -> Figure:
    figure, (row,) = _blank_panels(1, len(runs), 3.3, 2.4)
    shading = None
    for (_cell, title, data), axes in zip(runs, row, strict=True):
        axes.set_title(title)
        if not data:
            _say_missing(axes)
            continue
        levels = np.linspace(1 / data["probabilities"].shape[2], 1, 11)
        highest = data["probabilities"].max(2).clip(levels[0], 1)
        shading = axes.contourf(data["x"], data["y"], highest, levels, cmap="YlGn", alpha=0.6)
        _plot_examples(axes, data)
    if shading:
        figure.colorbar(shading, ax=row, label="Confidence")
    return figure


def _scatter(axes: Axes, points: NDArray[Any], **style: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], **style)


def _say_missing(*empty: Axes) -> None:
    for axes in empty:
        axes.text(0.5, 0.5, "missing", ha="center", transform=axes.transAxes)


def _palette(classes: int) -> NDArray[Any]:
    return np.array(sns.color_palette("colorblind" if classes <= 10 else "husl", classes))


def _plot_examples(axes: Axes, data: PlotData) -> None:
    colours = _palette(data["probabilities"].shape[2])[data["labels"]]
    _scatter(axes, data["unlabelled"], s=2, color="0.45", lw=0)
    _scatter(axes, data["labelled"], s=40, c=colours, edgecolors="black", zorder=3)

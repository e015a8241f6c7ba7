"""Pictures of what trained networks do: their features, and their answers over a plane."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from semibench.analysis.figures import SavedFigure
from semibench.analysis.results import Results
from semibench.study.plan import Cell
from semibench.study.settings.exhibit import NetworkPlot

Arrays = dict[str, NDArray[Any]]


def _blank_panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(columns * width + 0.4, rows * height + 0.3), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    return figure, grid


def _load(exhibit: NetworkPlot, cell: Cell, results: Results, *panels: Axes) -> Arrays | None:
    """A run's probe. If there is none, its panels say so."""
    file = results.workspace.run(cell.run).plot_data_file(exhibit.data_name)
    if results.scores[cell.run].status == "done" and file.exists():
        with np.load(file) as arrays:
            return dict(arrays)
    for axes in panels:
        axes.text(0.5, 0.5, "missing", ha="center", transform=axes.transAxes)
    return None


def _colours(labels: NDArray[Any], classes: int) -> NDArray[Any]:
    palette = sns.color_palette("colorblind" if classes <= 10 else "husl", classes)
    return np.asarray(np.array(palette)[labels])


def _scatter(axes: Axes, points: NDArray[Any], **style: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], **style)


def _names(cells: list[Cell]) -> list[str]:
    """What tells each cell from the others, apart from its seed."""
    fields = ["dataset", "labels", "backbone", "algorithm", "variant"]
    varying = [name for name in fields if len({getattr(cell, name) for cell in cells}) > 1]
    names = ([str(getattr(cell, name)) for name in varying or ["algorithm"]] for cell in cells)
    return [", ".join(filter(None, each)) for each in names]


def tsne(exhibit: NetworkPlot, results: Results) -> Iterator[SavedFigure]:
    cells = results.plan.plotted(exhibit, exhibit.of)
    if not cells:
        return
    figure, grid = _blank_panels(2, len(cells), 3.2, 3)
    for cell, name, (training, test) in zip(cells, _names(cells), grid.T, strict=True):
        training.set_title(name)
        if found := _load(exhibit, cell, results, training, test):
            predictions, labels = results.scorer.load(cell.run)
            classes, count = len(predictions.task_classes), len(found["labelled"])
            _scatter(training, found["training_map"][count:], s=4, color="0.75", lw=0)
            colours = _colours(labels[found["labelled"]], classes)
            _scatter(training, found["training_map"][:count], s=16, c=colours, lw=0)
            _scatter(test, found["test_map"], s=6, c=_colours(labels[found["test"]], classes), lw=0)
    grid[0, 0].set_ylabel("Training data")
    grid[1, 0].set_ylabel("Test data")
    note = "The first seed. Colours are true classes, and unlabelled examples are grey."
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, [note])


def _examples(axes: Axes, plane: Arrays) -> None:
    colours = _colours(plane["labels"], plane["probabilities"].shape[2])
    _scatter(axes, plane["unlabelled"], s=2, color="0.45", lw=0)
    _scatter(axes, plane["labelled"], s=40, c=colours, edgecolors="black", zorder=3)


def boundaries(exhibit: NetworkPlot, results: Results) -> Iterator[SavedFigure]:
    cells = results.plan.plotted(exhibit, exhibit.of)
    if not cells:
        return
    names = _names(cells)
    seeds, columns = list(dict.fromkeys(cell.seed for cell in cells)), list(dict.fromkeys(names))
    figure, grid = _blank_panels(len(seeds), len(columns), 2.3, 1.9)
    for cell, name in zip(cells, names, strict=True):
        axes = grid[seeds.index(cell.seed), columns.index(name)]
        grid[seeds.index(cell.seed), 0].set_ylabel(f"Seed {cell.seed}")
        axes.set_title(name)
        if plane := _load(exhibit, cell, results, axes):
            probabilities = plane["probabilities"]
            classes = probabilities.shape[2]
            for each in range(classes):
                lead = probabilities[..., each] - np.delete(probabilities, each, 2).max(2)
                shade = [(*_colours(np.array(each), classes), 0.22)]
                axes.contourf(plane["x"], plane["y"], lead, levels=[0, 2], colors=shade)
            _examples(axes, plane)
            axes.set_title(f"{name}: {results.scores[cell.run].metrics['error']:.1f}%")
    note = "Large dots are labelled, shades are predicted classes, and figures are test errors."
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, [note])


def confidence(exhibit: NetworkPlot, results: Results) -> Iterator[SavedFigure]:
    cells = results.plan.plotted(exhibit, exhibit.of)
    if not cells:
        return
    figure, (row,) = _blank_panels(1, len(cells), 3.3, 2.4)
    shading = None
    for cell, name, axes in zip(cells, _names(cells), row, strict=True):
        axes.set_title(name)
        if plane := _load(exhibit, cell, results, axes):
            probabilities = plane["probabilities"]
            levels = np.linspace(1 / probabilities.shape[2], 1, 11)
            highest = probabilities.max(2).clip(levels[0], 1)
            shading = axes.contourf(
                plane["x"], plane["y"], highest, levels=levels, cmap="YlGn", alpha=0.6
            )
            _examples(axes, plane)
    if shading:
        figure.colorbar(shading, ax=row, label="Confidence")
    yield SavedFigure.of(figure, exhibit.name, exhibit.title)

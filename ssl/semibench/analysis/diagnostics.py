"""A run's training curves, and flags for signs of failure such as collapse to one class."""

import numpy as np
from numpy.typing import NDArray

from semibench.data.store import UNLABELLED
from semibench.study.run_folder import Point, Predictions

Curve = dict[int, float]

# Collapse: the most predicted class's share is this far from the largest true share towards 100%.
COLLAPSE = 0.7
# A class is lost if it is predicted under LOST times as often as it occurs. The run is flagged if
# lost classes make up LOST_EXAMPLES of the test set.
LOST, LOST_EXAMPLES = 0.1, 0.05
# An empty mask: on average, under this share of unlabelled rows is used in the run's second half.
EMPTY_MASK = 0.01


def curves(
    predictions: Predictions, history: list[Point], labels: NDArray[np.int64]
) -> dict[str, Curve]:
    """Values in percent, by step. `labels` are those of the whole store."""
    steps, classes = predictions.steps.tolist(), len(predictions.task_classes)
    errors = (predictions.classes != labels[predictions.rows]).mean(axis=1)
    shares = np.stack([_shares(each, classes) for each in predictions.classes])
    at_evaluations = {"test_error": errors, "largest_class_share": shares.max(axis=1)}
    at_evaluations |= {f"class_share/{number}": shares[:, number] for number in range(classes)}
    found = {
        name: dict(zip(steps, (100 * values).tolist(), strict=True))
        for name, values in at_evaluations.items()
    }
    used = (point for point in history if "unlabelled_used" in point)
    found["unlabelled_used"] = {int(point["step"]): point["unlabelled_used"] for point in used}
    found["pseudo_label_accuracy"] = _pseudo_label_accuracy(predictions, labels)
    return found


def flags(
    truth: NDArray[np.int64], predicted: NDArray[np.integer], history: list[Point]
) -> list[str]:
    """From the test set's labels, and what the selected checkpoint predicts for it."""
    found = []
    actual, shares = _shares(truth, 0), _shares(predicted, int(truth.max()) + 1)
    if shares.max() > actual.max() + COLLAPSE * (1 - actual.max()):
        found.append("collapsed to one class")
    elif actual[shares[: len(actual)] < LOST * actual].sum() >= LOST_EXAMPLES:
        found.append("lost a class")
    used = [point["unlabelled_used"] for point in history if "unlabelled_used" in point]
    if used and np.mean(used[len(used) // 2 :]) < 100 * EMPTY_MASK:
        found.append("mask stayed empty")
    return found


def _shares(classes: NDArray[np.integer], size: int) -> NDArray[np.float64]:
    return np.bincount(classes, minlength=size) / len(classes)


def _pseudo_label_accuracy(predictions: Predictions, labels: NDArray[np.int64]) -> Curve:
    """Among the sampled rows that counted in the loss and whose true class is known.

    A row of a class that the task leaves out is always wrong.
    """
    steps, rows, classes, counted = predictions.pseudo_labels
    scored = (counted > 0) & (labels[rows] != UNLABELLED)
    points, which = np.unique(steps[scored], return_inverse=True)
    correct = np.bincount(which, (classes == labels[rows])[scored]) / np.bincount(which)
    return dict(zip(points.tolist(), (100 * correct).tolist(), strict=True))

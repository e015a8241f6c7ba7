"""Error, precision, recall, F1 and AUROC of a run's predictions, in percent."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from semibench.data.store import Floats, Rows

METRIC_TITLES = {
    "error": "Test error (%)",
    # These are means over the classes, so recall is balanced accuracy.
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "balanced_accuracy": "Balanced accuracy",
    # Only where classes differ in their number of labels, or some are left out.
    "head_recall": "Head recall",
    "middle_recall": "Middle recall",
    "tail_recall": "Tail recall",
    "auroc": "AUROC of unseen classes",
}


def classification_metrics(truth: Rows, predicted: NDArray[np.integer]) -> dict[str, float]:
    """Over the classes that the test set has. One that is never predicted has precision 0."""
    size = max(truth.max(), predicted.max()) + 1
    actual = np.bincount(truth, minlength=size)
    predictions = np.bincount(predicted, minlength=size)[actual > 0]
    hits = np.bincount(truth[truth == predicted], minlength=size)[actual > 0]
    actual = actual[actual > 0]
    shares = {
        "error": (truth != predicted).mean(),
        "precision": (hits / predictions.clip(min=1)).mean(),
        "recall": (hits / actual).mean(),
        "f1": (2 * hits / (actual + predictions)).mean(),
        "balanced_accuracy": (hits / actual).mean(),
    }
    return {name: 100 * float(share) for name, share in shares.items()}


def recall_by_size(
    truth: Rows, predicted: NDArray[np.integer], label_counts: Rows
) -> dict[str, float]:
    """Mean recall in each third of the classes, ordered by their number of labels."""
    if np.ptp(label_counts) == 0:
        return {}
    order, third = np.argsort(-label_counts, kind="stable"), max(1, len(label_counts) // 3)
    groups = zip(("head", "middle", "tail"), np.split(order, [third, -third]), strict=True)
    return {
        f"{name}_recall": classification_metrics(truth[own], predicted[own])["recall"]
        for name, classes in groups
        if (own := np.isin(truth, classes)).any()
    }


def auroc(seen: Floats, unseen: Floats) -> float:
    """The chance that an example of an unseen class scores above one of a seen class."""
    wins = stats.mannwhitneyu(unseen, seen, method="asymptotic").statistic
    return 100 * float(wins) / (len(seen) * len(unseen))

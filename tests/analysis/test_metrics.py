"""The metrics, against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from semibench.analysis.metrics import auroc, classification_metrics, recall_by_size


@given(st.integers(0, 999), st.integers(2, 7))
def test_recall_by_size_and_auroc_are_scikit_learns(seed, classes):
    generator = np.random.default_rng(seed)
    truth, predicted = np.arange(50) % classes, generator.integers(classes, size=50)
    counts, third = 1 + generator.permutation(classes), max(1, classes // 3)
    found, order = recall_by_size(truth, predicted, counts), np.argsort(-counts)
    for name, group in (("head", order[:third]), ("tail", order[-third:])):
        expected = sklearn_metrics.recall_score(truth, predicted, labels=group, average="macro")
        assert found[f"{name}_recall"] == pytest.approx(100 * expected)
    assert ("middle_recall" in found) == (classes > 2)
    assert auroc(predicted[:30], predicted[30:]) == pytest.approx(
        100 * sklearn_metrics.roc_auc_score(np.arange(50) >= 30, predicted)
    )


def test_class_metrics_are_scikit_learns():
    generator = np.random.default_rng(0)
    truth, predicted = (
        generator.choice(4, 99, p=[0.6, 0.2, 0.1, 0.1]),
        generator.integers(3, size=99),
    )
    *expected, _ = sklearn_metrics.precision_recall_fscore_support(
        truth, predicted, average="macro", zero_division=0
    )
    expected.append(sklearn_metrics.balanced_accuracy_score(truth, predicted))
    found = classification_metrics(truth, predicted)
    names = ["precision", "recall", "f1", "balanced_accuracy"]
    assert [found[name] / 100 for name in names] == pytest.approx(expected)

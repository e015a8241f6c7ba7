import numpy as np
import pytest

from semibench.analysis import diagnostics
from semibench.study.run_folder import Predictions


def test_pseudo_labels_are_scored_where_they_counted_and_the_truth_is_known():
    labels = np.array([0, 1, 1, -1, 0, 1, -2])
    sample = [(5, 0, 0, 1), (5, 1, 0, 1), (5, 2, 0, 0), (5, 3, 0, 1), (9, 1, 1, 1), (12, 1, 1, 0)]
    sample.append((15, 6, 0, 1))  # of a class that the task leaves out
    predictions = Predictions(
        rows=np.array([4, 5]),
        steps=np.array([12]),
        classes=np.array([[1, 1]]),
        pseudo_labels=np.array(sample).T,
        task_classes=np.arange(2),
        validation_rows=np.zeros(0),
        validation_classes=np.zeros(0),
        label_counts=np.ones(2),
        novelty=np.zeros(0),
    )
    found = diagnostics.curves(predictions, [{"step": 5, "unlabelled_used": 75.0}], labels)
    assert found["pseudo_label_accuracy"] == {5: 50, 9: 100, 15: 0}
    assert (found["class_share/0"], found["class_share/1"]) == ({12: 0}, {12: 100})


@pytest.mark.parametrize(
    ("truth", "predicted", "flags"),
    [
        ([50, 50], [2, 98], ["collapsed to one class"]),
        ([95, 5], [96, 4], []),
        ([10] * 10, [20, 0] + [10] * 8, ["lost a class"]),
        ([10] * 100, [20, 0] + [10] * 98, []),
    ],
)
def test_collapse_is_flagged_and_skew_is_not(truth, predicted, flags):
    truth, predicted = (np.repeat(np.arange(len(each)), each) for each in (truth, predicted))
    assert diagnostics.flags(truth, predicted, []) == flags


@pytest.mark.parametrize(
    ("used", "flags"), [([50, 50, 0, 1], ["mask stayed empty"]), ([0, 0, 0, 3], []), ([], [])]
)
def test_only_the_second_half_of_a_run_counts_for_an_empty_mask(used, flags):
    history = [{"step": step, "unlabelled_used": each} for step, each in enumerate(used)]
    assert diagnostics.flags(np.arange(2), np.arange(2), history) == flags

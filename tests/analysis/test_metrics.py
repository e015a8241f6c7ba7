"""The metrics for imbalanced classes and outliers, and the report's table of remedies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import recall_score, roc_auc_score

from helpers import (
    read_csv,
)
from pending_jobs import worked_off
from semibench.analysis.metrics import auroc, recall_by_size
from semibench.analysis.report import write_report
from semibench.workflow.planning import make_plan


@given(st.integers(0, 999), st.integers(2, 7))
def test_the_metrics_are_scikit_learns(seed, classes):
    generator = np.random.default_rng(seed)
    truth, predicted = np.arange(50) % classes, generator.integers(classes, size=50)
    counts, third = 1 + generator.permutation(classes), max(1, classes // 3)
    found, order = recall_by_size(truth, predicted, counts), np.argsort(-counts)
    for name, group in (("head", order[:third]), ("tail", order[-third:])):
        expected = recall_score(truth, predicted, labels=group, average="macro")
        assert found[f"{name}_recall"] == pytest.approx(100 * expected)
    assert ("middle_recall" in found) == (classes > 2)
    assert auroc(predicted[:30], predicted[30:]) == pytest.approx(
        100 * roc_auc_score(np.arange(50) >= 30, predicted)
    )


def test_the_report_judges_each_remedy_against_its_base(write_study, workspace):
    study = write_study(
        dataset="digits",
        backbone="mlp",
        labels=60,
        split={"imbalance": 10, "without": "6-9", "mismatch": 0.3},
        algorithms=["supervised", "fixmatch", "fixmatch_saw", "openmatch", "softmatch_saw"],
        seeds=[0, 1],
    )
    folder = write_report(
        worked_off(make_plan(study, ["training.steps=60"]), workspace), workspace
    ).parent
    summary = {row["algorithm"]: row for row in read_csv(folder / "summary.csv")}
    rows = read_csv(folder / "tables/remedies-study.csv")
    assert [row["Algorithm"] for row in rows] == ["fixmatch_saw", "openmatch"]
    for row in rows:
        saved = float(summary["fixmatch"]["mean"]) - float(summary[row["Algorithm"]]["mean"])
        assert float(row["Gain over its base"]) == pytest.approx(saved, abs=0.01)
    supervised = summary["supervised"]
    assert float(supervised["head_recall"]) > float(supervised["tail_recall"])
    assert float(supervised["auroc"]) > 55

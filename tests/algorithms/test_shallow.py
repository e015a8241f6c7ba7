"""The cheap baselines, and the three depths in a study."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from helpers import (
    ALGORITHMS,
    REGISTRY,
    SHALLOW,
    eager,
    outcome_of,
    prepared,
    read_csv,
    trainer_for,
)
from pending_jobs import worked_off
from semibench.algorithms.shallow import graph, heads
from semibench.algorithms.shallow.methods import ShallowMethods, align
from semibench.analysis.report import write_report
from semibench.analysis.scores import Scorer
from semibench.augment.cached import CachedViews
from semibench.augment.views import SECOND_STRONG, STRONG, WEAK
from semibench.common.errors import UserError
from semibench.common.files import build_sealed
from semibench.common.randomness import Randomness
from semibench.models.frozen import standardised
from semibench.study.workspace import Workspace
from semibench.training.run import train
from semibench.workflow.pending import find_pending_jobs
from semibench.workflow.planning import make_plan


def clusters(sizes, seed=0):
    """Three labels of each class, then a pool with these many of each."""
    generator, classes = np.random.default_rng(seed), np.arange(len(sizes))
    labels = np.concatenate([classes.repeat(3), classes.repeat(sizes)])
    points = 0.45 * generator.normal(size=(len(sizes), 64))[labels]
    points = torch.tensor(points + generator.normal(size=points.shape)).float()
    return standardised(points, points[: 3 * len(sizes)].mean(0)).numpy(), labels


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_head_is_the_minimum_of_its_stated_loss(classes):
    features, labels = clusters([10] * classes)
    weights = np.random.default_rng(0).uniform(1, 3, len(labels)).astype("f")
    head = heads.logistic(features, labels, weights, classes, 0.01)
    residuals = (head.probabilities(features) - np.eye(classes)[labels]).T * weights / weights.sum()
    assert np.abs(residuals @ features + 0.01 * 64 * head.weight).max() < 1e-3
    assert np.abs(residuals.sum(1)).max() < 1e-3


def test_spreading_reaches_its_fixed_point():
    features, _ = clusters([20, 20])
    edges, beliefs = graph.neighbour_graph(features), softmax(features[:, :2], 1)
    scale = edges.sum(1) ** -0.5
    system = np.eye(len(features)) - 0.75 * scale[:, None] * edges.toarray() * scale
    expected = np.linalg.solve(system, 0.25 * beliefs)
    np.testing.assert_allclose(graph.spread(edges, beliefs), expected, atol=2e-3)
    assert not edges.diagonal().any()


def test_the_graph_grows_linearly_beyond_its_anchors(monkeypatch):
    monkeypatch.setattr(graph, "MOST_ANCHORS", 50)
    edges = graph.neighbour_graph(clusters([200, 200])[0])
    assert edges.nnz <= 2 * 9 * 406
    assert (edges.sum(1) > 0).all()


@given(st.integers(0, 1000))
def test_alignment_goes_part_of_the_way(seed):
    beliefs = np.random.default_rng(seed).dirichlet([4, 1], 100)
    aligned = align(beliefs, np.array([0.5, 0.5]))
    np.testing.assert_allclose(aligned.sum(1), 1)
    assert 0.5 < aligned[:, 0].mean() < beliefs[:, 0].mean()


@pytest.mark.parametrize("sizes", [[150] * 4, [400, 150, 60, 40]])
@pytest.mark.parametrize("method", ["label_spreading", "self_training", "ensemble"])
def test_the_pool_helps_on_clusters_whether_balanced_or_not(sizes, method):
    features, labels = clusters(sizes)
    problem = ShallowMethods(features, labels[:12], 4)
    probe, other = (
        (head.logits(features).argmax(1) != labels).mean()
        for head in (problem.linear_probe, getattr(problem, method))
    )
    assert other < 0.75 * probe


@pytest.mark.parametrize("present", [[1], [0, 2]])
def test_a_class_that_a_fold_lacks_is_never_predicted(present):
    features, _ = clusters([20] * 3)
    head = ShallowMethods(features, np.repeat(present, 3), 3).ensemble
    assert set(head.logits(features).argmax(1)) <= set(present)


def test_strong_views_are_different_cached_ones():
    views = CachedViews(np.arange(30, dtype="f").reshape(10, 3, 1), torch.device("cpu"))
    rows = np.arange(10)
    weak, first, second = (
        views.augmented(rows, each, Randomness(0)).values[:, 0].numpy() - 3 * rows
        for each in (WEAK, STRONG, SECOND_STRONG)
    )
    assert not weak.any()
    assert set(first) == {1, 2}
    assert (first + second == 3).all()


@pytest.mark.parametrize("task", ["vit", "text", "audio"])
def test_a_frozen_study_embeds_once_and_reports_every_method(write_study, workspace, task):
    names = ["supervised", "fixmatch", *SHALLOW]
    study = write_study(task, protocol="frozen", algorithms=names, seeds=[0, 1])
    plan = make_plan(study)
    assert len(find_pending_jobs(plan, workspace, 1).jobs["embed"]) == 1

    summary = read_csv(
        write_report(worked_off(plan, workspace), workspace).with_name("summary.csv")
    )
    assert [(row["algorithm"], row["done"]) for row in summary] == [(name, "2") for name in names]
    assert [row["algorithm"] for row in summary if not row["verdict"]] == [
        "supervised",
        "linear_probe",
    ]
    more = make_plan(study, ["seeds=[2]", "labels=9"])
    assert "embed" not in find_pending_jobs(more, workspace, 1).jobs


def test_every_algorithm_trains_a_head(write_study, workspace):
    study = write_study("vit", protocol="frozen")
    for name in ALGORITHMS:
        trainer = trainer_for(study, workspace, f"algorithms={name}", *eager(name))
        assert all(trainer.step().scalars["loss"].isfinite() for _ in range(3)), name


def test_a_shallow_method_stands_beside_fine_tuning(write_study, workspace):
    plan = worked_off(
        make_plan(write_study("vit", algorithms=["supervised", "ensemble"])), workspace
    )
    tuned, solved = plan.runs.values()
    assert (tuned.training.depth, solved.training.depth, solved.training.steps) == (
        "full",
        "frozen",
        0,
    )
    rows = read_csv(write_report(plan, workspace).with_name("runs.csv"))
    assert float(rows[1]["error"]) == 0
    everything = make_plan(write_study("vit", algorithms=["all", "ensemble"]))
    general = (name for name in ALGORITHMS if not REGISTRY.improved_by(name))
    assert {cell.algorithm for cell in everything.cells} == {*general, "ensemble"}


@pytest.mark.parametrize("task", ["vit", "text", "audio"])
def test_lora_moves_only_the_adapters_and_the_head(write_study, workspace, task):
    trainer = trainer_for(write_study(task, protocol="lora"), workspace, *eager("fixmatch"))
    before = {name: each.clone() for name, each in trainer.network.named_parameters()}
    for _ in range(2):
        trainer.step()
    moved = {n for n, each in trainer.network.named_parameters() if not each.equal(before[n])}
    assert any("lora_B" in name for name in moved)
    assert all("lora_" in name or name.startswith("classifier") for name in moved)


@pytest.mark.parametrize("depth", ["frozen", "lora"])
def test_each_depth_resumes_exactly(write_study, workspace, tmp_path, depth):
    study, other = write_study("text", protocol=depth), Workspace(tmp_path / "other")
    plan = prepared(study, workspace, *eager("fixmatch"))
    prepared(study, other, *eager("fixmatch"))
    (key,) = plan.runs
    train(plan, key, workspace)
    with pytest.raises(Exception, match="stopped at step 3"):
        train(plan, key, other, iter([False, False, False, True]).__next__)
    train(plan, key, other)
    assert outcome_of(workspace, key) == outcome_of(other, key)


def test_random_weights_are_not_frozen(write_study):
    with pytest.raises(UserError, match="needs a pretrained backbone"):
        make_plan(write_study("image", protocol="frozen"))


def test_a_frozen_run_answers_for_the_weights_that_were_fetched(write_study, workspace, samples):
    plan = make_plan(write_study("text", protocol="frozen", backbone="someone/bert", seeds=[0, 1]))
    (weights,), (first, second) = plan.remote_weights.values(), plan.runs

    def fetch(note):
        def fill(folder):
            shutil.copytree(samples / "bert", folder, dirs_exist_ok=True)
            (folder / "note.txt").write_text(note)

        shutil.rmtree(workspace.weights(weights), ignore_errors=True)
        build_sealed(workspace.weights(weights), fill)

    fetch("first")
    worked_off(plan, workspace)
    assert Scorer(plan, workspace).score(first).status == "done"
    fetch("revised")
    assert "other data or weights" in Scorer(plan, workspace).score(first).cause
    shutil.rmtree(workspace.run(second).path)
    with pytest.raises(UserError, match="is of other weights"):
        train(plan, second, workspace)

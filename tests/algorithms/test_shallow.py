"""The linear probe, label spreading, self-training and their ensemble."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from semibench.algorithms.shallow import graph, heads
from semibench.algorithms.shallow.methods import ShallowMethods, align
from semibench.models.frozen import standardised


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
    # Only an anchor has more edges than those to its own nine nearest anchors.
    assert ((edges > 0).sum(1) > 9).sum() <= 50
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


def test_real_labels_are_kept_and_outweigh_pseudo_labels():
    problem = ShallowMethods(np.zeros((6, 1), "f"), np.array([0, 1]), 2)
    beliefs = np.array([[0.1, 0.9], [0.9, 0.1]] * 3)
    labels, weights = problem._pseudo_labels(beliefs, power=1)
    assert labels.tolist() == [0, 1, 1, 0, 1, 0]
    np.testing.assert_allclose(weights[:2] / weights[2:4], 5 / (1 - 0.1 / 0.9), rtol=1e-4)

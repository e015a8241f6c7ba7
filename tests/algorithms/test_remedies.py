"""The remedies for imbalance and outliers, against calculations from their formulas."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from scipy.special import expit, log_softmax, softmax

from formulas import (
    BATCH,
    CLASSES,
    POOL,
    RandomStep,
    algorithm_for,
    gradient_at,
    loss_of,
    pseudo_label_loss,
    sharpened,
)
from helpers import REGISTRY, trainer_for
from semibench.algorithms.base import Scan
from semibench.algorithms.darp import largest_entries, refine
from semibench.augment.views import LABELLED, SECOND_STRONG, SECOND_WEAK, STRONG, WEAK
from semibench.models.network import Network, Output

COUNTS = np.array([4, 16, 2, 8])
LABELS = np.repeat(range(CLASSES), COUNTS).tolist()
PRIOR = COUNTS / COUNTS.sum()
ROWS = np.arange(BATCH)


def scan_of(logits, network=None, labelled=None):
    def scanner(rows):
        return lambda keep: keep(Output(rows, rows, None))

    return Scan(network, network, scanner(labelled), scanner(logits), np.random.default_rng(0))


def attached(algorithm):
    """A network with the algorithm's heads, all random."""
    network = Network(torch.nn.Identity(), torch.nn.Linear(CLASSES, CLASSES))
    algorithm.attach(network)
    for weight in network.parameters():
        torch.nn.init.normal_(weight)
    return network


def through(module, features):
    with torch.no_grad():
        return module(torch.as_tensor(features).float()).double().numpy()


def step_with(network, index):
    step = RandomStep(index)
    step.network = network
    return step


def test_adsh():
    algorithm, step = algorithm_for("fixmatch_adsh", LABELS), RandomStep(0)
    assert loss_of(algorithm, step) == pytest.approx(pseudo_label_loss(step, 0.95))

    logits = 3 * torch.randn(200, CLASSES)
    algorithm.scan(scan_of(logits))
    ranked = [
        sorted((row.max().item() for row in logits.softmax(1) if row.argmax() == c), reverse=True)
        for c in range(CLASSES)
    ]
    rho = np.mean(np.array(ranked[1]) >= 0.95)
    thresholds = [each[math.floor(rho * len(each) + 1e-9) - 1] for each in ranked]
    assert algorithm.thresholds.tolist() == thresholds
    algorithm.thresholds[:] = torch.tensor([0.3, 1.0, 0.6, 0.9])
    assert loss_of(algorithm, step) == pytest.approx(pseudo_label_loss(step, [0.3, 1, 0.6, 0.9]))


@pytest.mark.parametrize("predicted", [0, 3])
def test_adsh_keeps_the_base_threshold_for_classes_with_nothing_to_admit(predicted):
    algorithm = algorithm_for("fixmatch_adsh")
    algorithm.scan(scan_of(50 * torch.eye(CLASSES)[[predicted] * 5]))
    assert algorithm.thresholds[1:].tolist() == pytest.approx([0.95] * 3)


def test_abc():
    algorithm = algorithm_for("fixmatch_abc", LABELS)
    step = step_with(attached(algorithm), 60)
    x, weak, strong = (
        log_softmax(through(step.network.classifier.balanced, step.z(view)), 1)
        for view in (LABELLED, WEAK, STRONG)
    )
    b, guesses, draws = 2 / COUNTS, weak.argmax(1), step.generator("").random((2, BATCH), "f")
    labelled = (draws[0] < b[step.labels]) * -x[ROWS, step.labels]
    counted = (draws[1] < 1 - 0.6 * (1 - b[guesses])) & (np.exp(weak.max(1)) >= 0.95)
    assert 0 < counted.sum() < (np.exp(weak.max(1)) >= 0.95).sum()
    added = labelled.mean() + (counted * -strong[ROWS, guesses]).mean()
    assert loss_of(algorithm, step) == pytest.approx(
        pseudo_label_loss(step, 0.95) + added, rel=1e-5
    )


def test_tras():
    algorithm = algorithm_for("fixmatch_tras", LABELS)
    network = attached(algorithm)
    early, step = step_with(network, 3), step_with(network, 4)
    assert loss_of(algorithm, early) == pytest.approx(pseudo_label_loss(early, 0.95))
    x, strong = (through(network.classifier.balanced, step.z(view)) for view in (LABELLED, STRONG))
    a = (2 * softmax(-np.log(PRIOR)) + 2)[step.z(WEAK).argmax(1)]
    t = softmax((step.z(WEAK) - np.outer(a, np.log(PRIOR))) / 2, 1)
    added = -log_softmax(x + np.log(PRIOR), 1)[ROWS, step.labels].mean()
    added -= ((step.p(WEAK).max(1) >= 0.95) * (t * log_softmax(strong, 1)).sum(1)).mean()
    assert loss_of(algorithm, step) == pytest.approx(
        pseudo_label_loss(step, 0.95) + added, rel=1e-5
    )


@pytest.mark.parametrize("name", ["abc", "tras", "cossl"])
def test_the_second_classifier_answers_once_it_has_started(name, write_study, workspace):
    overrides = (f"algorithms=fixmatch_{name}", f"per_algorithm.{name}.start=0.25")
    trainer = trainer_for(write_study(), workspace, *overrides)
    rows, classifiers = trainer.context.split.test, trainer.evaluated.classifier
    for answering in [classifiers.original] * 2 + [classifiers.balanced] * 2:
        trainer.step()
        features = trainer.evaluate(rows, lambda output: output.features)
        torch.testing.assert_close(trainer.predict(rows), answering(features).softmax(1))


def test_cossl():
    """With one-hot features, a blend shows what it is made of."""
    algorithm, seen = algorithm_for("fixmatch_cossl", LABELS), []
    corners = torch.eye(CLASSES + 1)

    def evaluated(view, positions=None):
        assert view.strength == "strong"
        return Output(
            corners[np.array(LABELS)[positions] if view.labelled else [-1] * 5], None, None
        )

    def classifier(blends):
        seen.append(blends)
        return blends[:, :CLASSES]

    for step in map(RandomStep, range(300)):
        step.evaluated = evaluated
        loss = algorithm.balanced_loss(step, classifier)
        own = seen[-1][:, :CLASSES]
        assert loss.item() == pytest.approx(-own.log_softmax(1).amax(1).mean().item())
    shares, classes = torch.cat(seen)[:, :CLASSES].max(1)
    assert (classes.bincount() / len(classes)).tolist() == pytest.approx([0.25] * 4, abs=0.03)
    blended = [(shares[classes == c] < 1).float().mean().item() for c in range(CLASSES)]
    assert blended == pytest.approx(1 - COUNTS / 16, abs=0.05)
    assert (shares.min(), shares[shares < 1].mean()) == pytest.approx((0.6, 0.8), abs=0.01)


def test_cossls_first_fit_favours_no_class():
    algorithm = algorithm_for("fixmatch_cossl", LABELS)
    network = Network(torch.nn.Identity(), torch.nn.Linear(CLASSES, CLASSES))
    algorithm.attach(network)
    corners = torch.eye(CLASSES)
    algorithm.scan(scan_of(corners.repeat(20, 1), network, labelled=corners[LABELS]))
    margins = network.classifier.balanced(corners).softmax(1).diag() - 0.25
    assert margins.min() > 0.8 * margins.max() > 0.01


def effective_weights(counts):
    beta = 1 - 1 / counts.mean()
    weights = (1 - beta) / (1 - beta**counts)
    return weights / weights.mean()


def test_saw():
    algorithm, step = algorithm_for("fixmatch_saw", LABELS), RandomStep(0)
    q = step.p(WEAK)
    labelled = (effective_weights(COUNTS)[step.labels] * step.entropy(LABELLED, step.labels)).mean()
    unlabelled = (q.max(1) >= 0.95) * step.entropy(STRONG, q.argmax(1))
    assert loss_of(algorithm, step) == pytest.approx(labelled + unlabelled.mean())
    algorithm.scan(scan_of(torch.eye(CLASSES).repeat_interleave(torch.tensor([9, 0, 3, 30]), 0)))
    weights = effective_weights(np.array([9, 1, 3, 30]))[q.argmax(1)]
    assert loss_of(algorithm, step) == pytest.approx(labelled + (weights * unlabelled).mean())


def test_debiaspl():
    algorithm = algorithm_for("fixmatch_debiaspl", debiaspl={"decay": 0.8})
    mean, relabelled = np.full(CLASSES, 0.25), 0
    for step in map(RandomStep, range(20)):
        step.logits[WEAK][:, 0] += 5
        mean = 0.8 * mean + 0.2 * step.p(WEAK).mean(0)
        q = softmax(step.z(WEAK) - 0.4 * np.log(mean), 1)
        strong = log_softmax(step.z(STRONG) + 0.4 * np.log(mean), 1)[ROWS, q.argmax(1)]
        expected = step.entropy(LABELLED, step.labels).mean() - ((q.max(1) >= 0.95) * strong).mean()
        assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-5)
        relabelled += (q.argmax(1) != step.p(WEAK).argmax(1)).sum()
    assert relabelled > 3


@pytest.mark.parametrize("remedy", ["saw", "debiaspl"])
def test_weights_and_margins_reach_remixmatchs_blends(remedy):
    settings = {"mix_features": True, "rotation_weight": 0, "ramp_up": 0}
    algorithm = algorithm_for(f"remixmatch_{remedy}", LABELS, remixmatch=settings)
    step = step_with(Network(torch.nn.Identity(), torch.nn.Identity()), 0)
    step.logits[SECOND_STRONG] = step.logits["teacher"]
    algorithm.scan(scan_of(torch.eye(CLASSES).repeat_interleave(torch.tensor([9, 1, 3, 30]), 0)))
    targets = algorithm.targets(step)
    (x, y), (u, guesses) = algorithm.base.blend(step, targets)
    label_weights, pool_weights, margins = 1, 1, 0
    if remedy == "saw":
        label_weights, pool_weights = map(effective_weights, (COUNTS, np.array([9, 1, 3, 30])))
    else:
        margins = 0.4 * np.log(algorithm.mean.value.numpy())
    labelled = -(label_weights * y.numpy() * log_softmax(x.numpy(), 1)).sum(1).mean()
    unlabelled = (
        -(pool_weights * guesses.labels.numpy() * log_softmax(u.numpy() + margins, 1)).sum(1).mean()
    )
    terms = algorithm.losses(step, targets)
    assert [terms["labelled"], terms["unlabelled"]] == pytest.approx(
        [labelled, 1.5 * unlabelled], rel=1e-5
    )


def test_darps_solver_finds_the_constrained_minimum():
    beliefs, sizes = torch.randn(6, 3).softmax(1), torch.tensor([1.0, 2.0, 3.0])
    a = beliefs.double().numpy()
    weights = 1 / -(a * np.log(a)).sum(1)

    def distance(flat):
        q = flat.reshape(6, 3)
        return weights @ (q * np.log(q / a)).sum(1)

    def violation(flat):
        return [*(flat.reshape(6, 3).sum(1) - 1), *(flat.reshape(6, 3).sum(0)[:2] - [1, 2])]

    constraint = {"type": "eq", "fun": violation}
    best = optimize.minimize(
        distance, a.ravel(), bounds=[(1e-9, 1)] * 18, constraints=constraint, tol=1e-10
    )
    np.testing.assert_allclose(refine(beliefs, sizes, rounds=50).ravel(), best.x, atol=1e-3)


@given(st.integers(0, 99), st.sampled_from([0.0, 1, 30, 300]))
def test_darp_copes_with_flat_and_with_certain_beliefs(seed, scale):
    beliefs = (scale * torch.randn(40, CLASSES, generator=torch.manual_seed(seed))).softmax(1)
    sizes = torch.tensor(40 * PRIOR).float()
    refined = refine(largest_entries(beliefs, sizes, 2), sizes, rounds=10)
    np.testing.assert_allclose(refined.sum(1), 1)


@pytest.mark.parametrize("base", ["fixmatch", "uda"])
def test_darp(base):
    algorithm = algorithm_for(f"{base}_darp", LABELS, darp={"start": 0.05, "refine_every": 3})
    plain, latest, sizes = algorithm_for(base), np.full((POOL, CLASSES), 0.25), POOL * PRIOR
    for step in map(RandomStep, range(12)):
        latest[step.unlabelled_positions] = q = step.p(WEAK)
        if step.index in (5, 8, 11):
            kept = latest * (
                latest
                >= np.sort(latest, 0)[-(2 * sizes).astype(int).clip(max=POOL), range(CLASSES)]
            )
            kept = kept * sizes / kept.sum(0) + 1e-6
            table = refine(torch.tensor(kept / kept.sum(1, keepdims=True)), torch.tensor(sizes), 10)
        q = table[step.unlabelled_positions].numpy() if step.index >= 5 else q
        targets = algorithm.targets(step)
        np.testing.assert_allclose(
            targets.labels, q.argmax(1) if base == "fixmatch" else sharpened(q, 0.4), atol=1e-3
        )
        assert targets.weights.equal(plain.targets(step).weights)


def test_daso():
    algorithm = algorithm_for("fixmatch_daso", daso={"start": 0.02, "queue": 5, "count_every": 3})
    queues, counted, counting = [[] for _ in range(CLASSES)], np.ones(CLASSES), np.zeros(CLASSES)

    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    for step in map(RandomStep, range(12)):
        step.evaluated = lambda view, step=step: step["teacher"]
        for label, features in zip(step.labels, step.z("teacher"), strict=True):
            queues[label].append(features)
        q, semantic = step.p(WEAK), 0
        labels = q.argmax(1)
        if step.index >= 2:
            prototypes = unit(np.array([np.mean(each[-5:], 0) for each in queues]))
            weak, strong = (unit(step.z(view)) @ prototypes.T / 0.05 for view in (WEAK, STRONG))
            v = (counted ** (1 / 1.5) / (counted ** (1 / 1.5)).max())[labels, None]
            labels = ((1 - v) * q + v * softmax(weak, 1)).argmax(1)
            semantic = -(softmax(weak, 1) * log_softmax(strong, 1)).sum(1).mean()
        unlabelled = ((q.max(1) >= 0.95) * step.entropy(STRONG, labels)).mean()
        expected = step.entropy(LABELLED, step.labels).mean() + unlabelled + semantic
        assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-4)
        counting += np.bincount(labels, minlength=CLASSES)
        if step.index % 3 == 2:
            counted, counting = counting, np.zeros(CLASSES)


@pytest.mark.parametrize(
    ("remedy", "term"), [("daso", "semantic"), ("tras", "balanced"), ("abc", "balanced")]
)
def test_a_remedys_loss_trains_the_strong_view_and_not_the_weak(remedy, term):
    """With CRMatch as the base, the weak view's output does carry gradient."""
    algorithm = algorithm_for(f"fixmatch_{remedy}", LABELS)
    step = step_with(attached(algorithm), 60)
    step.evaluated = lambda view: step["teacher"]
    assert gradient_at(STRONG, term, algorithm, step).any()
    assert not gradient_at(WEAK, term, algorithm, step).any()


@pytest.mark.parametrize("remedy", REGISTRY.wrappers)
def test_a_remedy_lets_its_base_update_its_state(remedy):
    algorithm, updates = algorithm_for(f"fixmatch_{remedy}", LABELS), []
    algorithm.base.update = lambda step, targets: updates.append(step.index)
    step = step_with(attached(algorithm), 3)
    algorithm.update(step, algorithm.base.targets(step))
    assert updates == [3]


def test_crest():
    logits = 3 * torch.randn(300, CLASSES)
    recruits = algorithm_for("fixmatch_crest", LABELS).recruit(scan_of(logits))
    confidence, classes = (each.numpy() for each in logits.softmax(1).max(1))
    assert (recruits.labels == classes[recruits.positions]).all()
    for c, mirrored in enumerate([8, 2, 16, 4]):
        ranked = sorted(np.flatnonzero(classes == c), key=lambda row: -confidence[row])
        wanted = ranked[: int((mirrored / 16) ** (1 / 3) * len(ranked))]
        assert set(recruits.positions[recruits.labels == c]) == set(wanted)


@pytest.mark.parametrize(("generation", "t"), [(0, 1), (2, 0.8), (5, 0.5)])
def test_crest_plus(generation, t):
    algorithm = algorithm_for("fixmatch_crest+", LABELS, generation, **{"crest+": {"decay": 0.8}})
    mean = RandomStep(0).p(WEAK).mean(0)
    for step in map(RandomStep, range(5)):
        mean = 0.8 * mean + 0.2 * step.p(WEAK).mean(0)
        aligned = sharpened(step.p(WEAK) * PRIOR**t / mean, 1)
        np.testing.assert_allclose(algorithm.targets(step).probabilities, aligned, atol=1e-5)


def one_vs_all(o, labels):
    rivals = [np.delete(row, label).max() for row, label in zip(o, labels, strict=True)]
    return np.mean(-np.log(o[ROWS, labels]) - np.log(1 - np.array(rivals)))


def test_openmatch():
    algorithm = algorithm_for("openmatch")
    network = attached(algorithm)
    network.heads["detectors"].pairs.weight.data *= 0.1
    step, pool = step_with(network, 0), torch.randn(POOL, CLASSES)
    x, first, second, scanned = (
        expit(through(network.heads["detectors"], each))
        for each in (*map(step.z, (LABELLED, WEAK, SECOND_WEAK)), pool)
    )
    entropy = np.mean([-o * np.log(o) - (1 - o) * np.log(1 - o) for o in (first, second)])
    consistency = ((first - second) ** 2 + ((1 - first) - (1 - second)) ** 2).sum(1).mean()
    expected = step.entropy(LABELLED, step.labels).mean() + one_vs_all(x, step.labels)
    expected += 0.1 * entropy + 0.5 * consistency
    assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-5)

    algorithm.scan(scan_of(pool, network))
    inliers = (scanned[range(POOL), pool.argmax(1)] > 0.5)[step.unlabelled_positions]
    assert 0 < inliers.sum() < BATCH
    expected += step.entropy(STRONG, step.p(WEAK).argmax(1))[inliers].mean()
    assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-5)
    assert [each for each in range(25) if algorithm.wants_scan(each)] == [2, 12, 22]


@pytest.mark.parametrize("index", [9, 10])
def test_iomatch(index):
    algorithm = algorithm_for("iomatch", iomatch={"embedding_width": 3, "threshold": 0.7})
    step = step_with(attached(algorithm), index)
    heads = step.network.heads
    heads["detectors"].pairs.weight.data *= 0.02
    x, weak, strong = (through(heads["embedding"], step.z(v)) for v in (LABELLED, WEAK, STRONG))
    p, o = step.p(WEAK), expit(through(heads["detectors"], weak))
    q = np.column_stack([p * o, (p * (1 - o)).sum(1)])
    counted = (p.max(1) >= 0.7) & (q[:, -1] < 0.5)
    assert 0 < counted.sum() < (p.max(1) >= 0.7).sum()
    expected = step.entropy(LABELLED, step.labels).mean()
    expected += one_vs_all(expit(through(heads["detectors"], x)), step.labels)
    expected -= (counted * (p * np.log(step.p(STRONG))).sum(1)).mean()
    wide = log_softmax(through(heads["open"], strong), 1)
    expected -= (index >= 10) * ((q.max(1) >= 0.5) * (q * wide).sum(1)).mean()
    assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-4)
    novelty = algorithm.novelty(step.network, step[STRONG]).detach().numpy()
    np.testing.assert_allclose(expit(novelty), np.exp(wide[:, -1]), atol=1e-5)


def test_iomatch_aligns_its_targets_over_a_window():
    algorithm = algorithm_for("iomatch", iomatch={"alignment_window": 2})
    network, means = attached(algorithm), []
    for step in (step_with(network, index) for index in range(4)):
        means.append(step.p(WEAK).mean(0))
        aligned = sharpened(step.p(WEAK) / np.mean(means[-2:], 0), 1)
        np.testing.assert_allclose(algorithm.targets(step).labels, aligned, atol=1e-4)

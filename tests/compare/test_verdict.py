"""Folds, and the verdict that is drawn from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from semibench.compare.candidates import ENSEMBLE, PROBE, Candidate, candidates_for
from semibench.compare.fitting import TrainingSet
from semibench.compare.folds import connected_groups, cross_validate, make_folds
from semibench.compare.pool_advice import find_outliers, worth_labelling
from semibench.compare.verdict import HeldOutPredictions, judge

CANDIDATES = candidates_for("frozen")


def held_out_of(wrong, groups=None, folds=5):
    """Of examples that are all of the class 0."""
    logits = {k: np.eye(2, dtype="f")[np.atleast_2d(v).astype(int)] for k, v in wrong.items()}
    count = np.shape(wrong[PROBE])[-1]
    return HeldOutPredictions(
        logits, np.zeros(count, int), np.arange(count) if groups is None else groups, folds
    )


def simulated(generator, count, gains):
    """All share the hard examples, and each has its own luck on 15% of the others."""
    hard = generator.random(count) < 0.1
    luck = {k: generator.random(count) < 0.15 - gains.get(k, 0) / 90 for k in CANDIDATES}
    return held_out_of({name: hard | each for name, each in luck.items()})


def examples_of(features, labels):
    cached = features[:, None].astype("f")
    return TrainingSet([], cached, len(cached), labels, labels.max() + 1, None)


def test_the_interval_by_hand():
    probe, ensemble = np.arange(100) < 20, (np.arange(100) >= 15) & (np.arange(100) < 25)
    gain = held_out_of({PROBE: probe, ENSEMBLE: ensemble}).gain(ENSEMBLE, PROBE)
    # 15 saved and 5 lost: squares about the mean add up to 20 − 100 × 0.1².
    assert gain == pytest.approx((10, np.sqrt((1 + 5 / 4) * (19 * 100 / 99 + 2)), 99))


def test_a_group_counts_as_one_piece_of_evidence():
    wrong = {PROBE: np.arange(200) < 40, ENSEMBLE: np.zeros(200)}
    assert judge(held_out_of(wrong)).verdict == "helps"
    assert judge(held_out_of(wrong, groups=np.arange(200) // 40)).verdict == "cannot tell"


@pytest.mark.parametrize("count", [40, 400])
def test_picking_the_best_of_equal_candidates_claims_nothing(count):
    generator = np.random.default_rng(0)
    draws = (simulated(generator, count, {}) for _ in range(300))
    # As a test set, where the allowance for overlapping folds cannot hide a fault.
    verdicts = [judge(HeldOutPredictions(t.logits, t.labels, t.groups)).verdict for t in draws]
    assert verdicts.count("cannot tell") >= 0.95 * len(verdicts)


def test_a_rival_needs_evidence_and_a_harm_is_never_recommended():
    generator, rival = np.random.default_rng(0), Candidate("softmatch")
    few = [judge(simulated(generator, 40, {})).recommended for _ in range(50)]
    assert few.count(ENSEMBLE) >= 40
    many = judge(simulated(generator, 3000, {rival: 8}))
    assert (many.recommended, many.verdict, many.more_labels) == (rival, "helps", 0)
    harm = judge(simulated(generator, 3000, {each: -8 for each in CANDIDATES if each.uses_pool}))
    assert (harm.recommended.uses_pool, harm.verdict) == (False, "hurts")


def test_the_labels_asked_for_would_settle_it():
    wrong = {PROBE: np.arange(50) < 8, ENSEMBLE: (np.arange(50) >= 5) & (np.arange(50) < 10)}
    times = 1 + -(-judge(held_out_of(wrong)).more_labels // 50)
    verdicts = [
        judge(held_out_of({k: np.tile(v, n) for k, v in wrong.items()})).verdict
        for n in (times // 2, times)
    ]
    assert verdicts == ["cannot tell", "helps"]


def test_a_test_set_has_no_say_in_the_choice():
    generator = np.random.default_rng(0)
    validation, test = simulated(generator, 40, {}), simulated(generator, 3000, {ENSEMBLE: -9})
    verdict = judge(validation, test)
    assert (verdict.recommended, verdict.verdict) == (judge(validation).recommended, "hurts")


def test_confidence_is_calibrated():
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(4000, 3))
    labels = (softmax(logits, 1).cumsum(1) < generator.random((4000, 1))).sum(1)
    held_out = HeldOutPredictions({PROBE: 4 * logits[None]}, labels, np.arange(4000))
    assert held_out.temperature(PROBE) == pytest.approx(4, rel=0.1)


def test_keys_link_examples_through_each_other():
    assert connected_groups(["a", "a", "", "", "b"], [1, 2, 2, 3, 4]).tolist() == [0, 0, 0, 1, 2]


@given(st.integers(0, 1000), st.integers(5, 40))
def test_folds_hold_each_example_out_once_and_keep_groups_whole(seed, count):
    generator = np.random.default_rng(seed)
    labels, groups = generator.integers(3, size=60), generator.permutation(60) % count
    folds = list(make_folds(labels, groups, 5, seed))
    assert sorted(np.concatenate(folds)) == list(range(60))
    assert sum(len(set(groups[each])) for each in folds) == count


def test_held_out_labels_and_their_groups_reach_no_candidate(monkeypatch):
    """Labels follow the group, which shows in the features, so only a leak could predict them."""
    generator = np.random.default_rng(0)
    groups = np.concatenate([np.arange(40).repeat(3), np.arange(40).repeat(4)])
    features = generator.normal(size=(40, 200))[groups] + 0.3 * generator.normal(size=(280, 200))
    examples, seen, fit = examples_of(features, groups[:120] % 2), [], TrainingSet.fit
    leaky = cross_validate(examples, [PROBE], np.arange(280))
    monkeypatch.setattr(TrainingSet, "fit", lambda *given: seen.append(given[2:]) or fit(*given))
    honest = cross_validate(examples, [PROBE, ENSEMBLE], groups)
    assert leaky.error(PROBE) < 5
    assert min(honest.error(PROBE), honest.error(ENSEMBLE)) > 35
    assert all(set(groups[labelled]) == set(groups[pool]) for labelled, pool in seen)


@pytest.mark.parametrize("foreign", [0, 0.4])
def test_outliers_are_noticed_only_where_there_are_some(foreign):
    generator = np.random.default_rng(0)
    kinds = np.concatenate([np.arange(660) % 3, np.full(round(600 * foreign / (1 - foreign)), 3)])
    features = generator.normal(size=(4, 32))[kinds] + 0.5 * generator.normal(size=(len(kinds), 32))
    found = find_outliers(examples_of(features, kinds[:60]), np.arange(len(kinds)))
    assert found.share == pytest.approx(foreign, abs=0.2 * bool(foreign))
    assert not foreign or (kinds[found.rows] == 3).all()


def test_what_is_worth_labelling_is_doubtful_and_varied():
    generator, regions = np.random.default_rng(0), np.arange(300) % 6
    features = 10 * np.eye(6)[regions] + generator.normal(size=(300, 6))
    first = np.where(regions < 3, 0.55, 0.9999)
    chosen = worth_labelling(features, np.stack([first, 1 - first], 1), count=3)
    assert sorted(regions[chosen]) == [0, 1, 2]


def test_a_trained_head_knows_that_a_class_is_rare():
    features, labels = np.random.default_rng(0).normal(size=(1000, 300)), np.arange(100) // 92
    examples = examples_of(features, labels)
    ((_, fitted),) = examples.fit_all([Candidate("supervised")])
    assert examples.logits(fitted, np.arange(100, 1000)).argmax(1).mean() < 0.1

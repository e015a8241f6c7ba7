"""Dividing a dataset into labelled, unlabelled, validation and test sets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semibench.common.errors import UserError
from semibench.data.examples import Part
from semibench.data.splits import draw_split
from semibench.data.store import UNLABELLED, GroundTruth
from semibench.study.settings.split import SplitSpec

DATASET = {"name": "digits", "modality": "image", "reader": "digits"}


def split_of(labels, budget, seed=0, parts=None, contents=None, **holdout):
    labels = np.asarray(labels)
    parts = np.zeros(len(labels)) if parts is None else np.asarray(parts)
    contents = np.arange(len(labels)) if contents is None else contents
    spec = SplitSpec(dataset=DATASET, labels=budget, seed=seed, options=holdout)
    return draw_split(
        GroundTruth(labels, parts, contents), list("abcdefghij"[: labels.max() + 1]), spec
    )


def test_usb_check_value():
    split = split_of(np.arange(110) % 10, 20, parts=[Part.TRAIN] * 100 + [Part.TEST] * 10)
    expected = [20, 80, 31, 51, 22, 32, 63, 13, 54, 24, 15, 85, 36, 26, 7, 97, 78, 88, 19, 29]
    assert split.labelled.tolist() == expected
    assert split.unlabelled[:20].tolist() == expected
    assert sorted(split.unlabelled) == list(range(100))
    assert split.test.tolist() == list(range(100, 110))


def test_a_shuffled_pool_follows_usb():
    labels = np.arange(32) % 2
    generator, order, expected = np.random.RandomState(3), np.arange(30), []
    generator.shuffle(order)
    for number in range(2):
        positions = np.flatnonzero(labels[order] == number)
        generator.shuffle(positions)
        expected += order[positions[:2]].tolist()
    split = split_of(labels, 4, seed=3, parts=[0] * 30 + [2] * 2, shuffle_pool=True)
    assert split.labelled.tolist() == expected


@given(st.lists(st.integers(20, 60), min_size=2, max_size=6), st.integers(0, 99), st.integers(0, 9))
def test_sets_are_disjoint_balanced_and_nested(sizes, seed, validation):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    small, large = (split_of(labels, n * len(sizes), seed, validation=validation) for n in (2, 5))
    everything = np.concatenate([small.unlabelled, small.validation, small.test])
    assert sorted(everything) == list(range(len(labels)))
    assert len(small.validation) == validation
    assert np.bincount(labels[small.labelled]).tolist() == [2] * len(sizes)
    assert np.abs(np.bincount(labels[small.test]) - 0.2 * np.array(sizes)).max() < 1.5
    assert set(small.labelled) < set(large.labelled)
    assert (small.labels == labels[small.labelled]).all()
    other_seed = split_of(labels, 2 * len(sizes), seed + 1, validation=validation)
    assert (small.test == other_seed.test).all()
    assert (small.validation == other_seed.validation).all()


def test_olivers_recipe_repeats_the_draws_of_his_code():
    labels = np.random.default_rng(0).integers(3, size=410)
    order = np.random.RandomState(0).permutation(400)
    training, generator = order[50:], np.random.RandomState(0)
    for per_class in (10, 25):
        expected = []
        for number in dict.fromkeys(labels[training]):
            members = training[labels[training] == number]
            expected += members[generator.choice(len(members), per_class, replace=False)].tolist()
    options = {"recipe": "oliver", "validation": 50, "labelled_in_pool": False}
    split = split_of(labels, 75, parts=[0] * 400 + [2] * 10, **options)
    assert set(split.validation) == set(order[:50])
    assert set(split.labelled) == set(expected)
    assert set(split.unlabelled) == set(training) - set(expected)


TEN = np.arange(1100) % 10
TEN_PARTS = [Part.TRAIN] * 1000 + [Part.TEST] * 100


@pytest.mark.parametrize(
    ("share", "classes"),
    [(0, "4567"), (0.25, "0567"), (0.5, "0167"), (0.75, "0178"), (1, "0189")],
)
def test_mismatch_swaps_olivers_classes(share, classes):
    options = {"without": ["0-1", 8, 9], "mismatch": share, "mismatch_classes": 4}
    options |= {"labelled_in_pool": False, "parts": TEN_PARTS}
    split = split_of(TEN, 12, **options)
    assert set(TEN[split.unlabelled]) == set(map(int, classes))
    assert split.classes.tolist() == [2, 3, 4, 5, 6, 7]
    assert (split.classes[split.labels] == TEN[split.labelled]).all()
    assert set(TEN[split.test]) == set(split.classes)
    added = split_of(TEN, 12, mismatch_mode="add", **options)
    assert set(TEN[added.unlabelled]) == set(map(int, classes + "4567"))


@given(st.floats(0, 1), st.integers(1, 8), st.sampled_from(["replace", "add"]), st.integers(0, 9))
def test_any_mismatch_has_its_share_and_changes_nothing_else(share, left_out, mode, seed):
    options = {"without": f"0-{left_out - 1}", "labelled_in_pool": False, "parts": TEN_PARTS}
    clean, mixed = (
        split_of(TEN, 10 - left_out, seed, mismatch=each, mismatch_mode=mode, **options)
        for each in (0, share)
    )
    foreign, size = TEN[mixed.unlabelled] < left_out, len(clean.unlabelled)
    assert foreign.sum() == round(share * size)
    assert len(mixed.unlabelled) == size + (mode == "add") * foreign.sum()
    assert set(mixed.unlabelled[~foreign]) <= set(clean.unlabelled)
    assert (
        mixed.labelled.tolist() == split_of(TEN, 10 - left_out, seed, **options).labelled.tolist()
    )


def test_classes_that_are_left_out_are_not_in_the_pool_unasked():
    assert TEN[split_of(TEN, 8, parts=TEN_PARTS, without=[0, 1]).unlabelled].min() == 2


def test_the_extra_part_joins_the_training_data_or_is_the_pool_or_neither():
    parts = [Part.TRAIN] * 100 + [Part.TEST] * 100 + [Part.EXTRA] * 900
    options = {"parts": parts, "labelled_in_pool": False}
    assert len(split_of(TEN, 200, **options).unlabelled) == 800
    assert split_of(TEN, 20, extra="unused", **options).unlabelled.max() < 100
    small, large = (
        split_of(TEN, 20, extra="unlabelled", unlabelled=n, **options) for n in (50, 900)
    )
    assert (len(small.unlabelled), small.labelled.max() < 100) == (50, True)
    assert set(small.unlabelled) < set(large.unlabelled) == set(range(200, 1100))


def test_a_budget_of_all_labels_need_not_be_balanced():
    assert len(split_of([0] * 9 + [1] * 5, 12, parts=[2] + [0] * 12 + [2]).labelled) == 12


def test_copies_of_held_out_examples_are_not_trained_on():
    contents = np.arange(200) % 100
    split = split_of(contents % 2, 4, contents=contents, validation=10)
    held_out = contents[np.concatenate([split.test, split.validation])]
    assert not set(contents[split.unlabelled]) & set(held_out)
    assert not set(contents[split.validation]) & set(contents[split.test])


@pytest.mark.parametrize("extra", ["train", "unlabelled"])
def test_copies_of_the_datasets_own_validation_and_test_examples_are_dropped(extra):
    parts = np.repeat([Part.TRAIN, Part.EXTRA, Part.VALIDATION, Part.TEST], 10)
    contents = np.arange(40)
    contents[[0, 1, 10, 11, 29]] = [20, 31, 22, 33, 39]
    options = {"parts": parts, "contents": contents, "extra": extra}
    dropped, kept = (
        split_of(np.arange(40) % 2, "all", keep_copies=each, **options) for each in (False, True)
    )
    assert set(kept.unlabelled) - set(dropped.unlabelled) == {0, 1, 10, 11}
    assert dropped.validation.tolist() == list(range(20, 29))


def test_labels_are_renumbered_when_classes_are_left_out():
    split = split_of(TEN, 8, parts=TEN_PARTS, without=[0, 4], validation=50)
    assert split.classes[split.labels].tolist() == TEN[split.labelled].tolist()
    assert split.classes[split.validation_labels].tolist() == TEN[split.validation].tolist()


@pytest.mark.parametrize("labelled_in_pool", [True, False])
def test_the_pool_is_drawn_by_the_seed_and_its_order_leaks_no_label(labelled_in_pool):
    options = {"parts": TEN_PARTS, "unlabelled": 100, "labelled_in_pool": labelled_in_pool}
    first, second = (split_of(TEN, 10, seed, **options).unlabelled[-100:] for seed in (0, 1))
    assert first.tolist() == sorted(first)
    # Two independent draws of 100 from 990 share about 10 rows.
    assert len(set(first) & set(second)) < 20


def test_examples_without_a_label_only_join_the_pool():
    labels = np.array([0, 1] * 10 + [UNLABELLED] * 30)
    split = split_of(labels, "all")
    assert len(split.labelled) == 16
    assert len(split.test) == 4
    assert set(range(20, 50)) < set(split.unlabelled)
    assert UNLABELLED not in labels[np.concatenate([split.labelled, split.test])]


def test_a_stated_test_share_leaves_the_datasets_own_test_set_unused():
    split = split_of(np.arange(60) % 2, 2, parts=[0] * 50 + [2] * 10, test=0.1)
    assert len(split.test) == 5
    assert max(*split.test, *split.unlabelled) < 50


@pytest.mark.parametrize(
    ("budget", "holdout", "message"),
    [
        (5, {}, "cannot be shared equally among 2 classes"),
        (12, {}, "needs 6 of each class, but 'b' has 4"),
        (2, {"validation": 99}, "cannot set aside 99"),
        (2, {"unlabelled": 99}, "asks for 99 examples, and there are 18"),
        (2, {"without": 1}, "must leave two"),
        (2, {"without": 2}, "positions from 0 to 1"),
        ("all", {"labelled_in_pool": False}, "no example is left"),
    ],
)
def test_impossible_splits_say_why(budget, holdout, message):
    with pytest.raises(UserError, match=message):
        split_of([0] * 20 + [1] * 5, budget, **holdout)


def long_tailed(budget, per_class=5000, classes=10, **options):
    labels = np.arange(classes * (per_class + 2)) % classes
    parts = np.repeat([Part.TRAIN, Part.TEST], [classes * per_class, 2 * classes])
    split = split_of(labels, budget, parts=parts, labelled_in_pool=False, **options)
    assert not set(split.labelled) & set(split.unlabelled)
    return np.bincount(split.labels).tolist(), np.bincount(labels[split.unlabelled]).tolist(), split


def test_long_tails_are_the_published_ones():
    labelled, pool, split = long_tailed(3720, imbalance=100, pool_imbalance=-100, unlabelled=7443)
    assert labelled == [1500, 899, 539, 323, 193, 116, 69, 41, 25, 15]
    assert pool == [30, 50, 83, 139, 232, 387, 646, 1078, 1798, 3000]
    assert len(split.test) == 20


@given(st.integers(60, 300), st.floats(1.1, 10), st.integers(2, 6), st.sampled_from([1, -1]))
def test_a_long_tail_spends_the_whole_budget_and_the_pool_follows_it(budget, ratio, classes, sign):
    labelled, pool, _ = long_tailed(budget, 600, classes, imbalance=sign * ratio)
    assert sum(labelled) == budget
    assert (
        min(np.subtract(long_tailed(budget + 1, 600, classes, imbalance=sign * ratio)[0], labelled))
        == 0
    )
    for sizes in (labelled[::sign], pool[::sign]):
        assert sizes == sorted(sizes, reverse=True)
        assert sizes[-1] == pytest.approx(sizes[0] / ratio, abs=2)


def test_a_long_tail_that_cannot_be_drawn_names_the_class():
    with pytest.raises(UserError, match="leaves 'i' without a label"):
        long_tailed(100, imbalance=100)
    with pytest.raises(UserError, match="would have no example of 'a'; `pool_imbalance: 1`"):
        long_tailed("all", imbalance=10)
    with pytest.raises(UserError, match=r"`unlabelled: 20000` .* of 'a', and there are 3,500"):
        long_tailed(3720, imbalance=100, unlabelled=20_000)


def test_a_mismatched_pool_keeps_its_long_tail_or_every_example():
    _, pool, split = long_tailed(40, 2000, 3, imbalance=3, without=2, mismatch=0.5, unlabelled=1600)
    assert pool == pytest.approx([600, 200, 800], abs=30)
    assert (split.unseen % 3).tolist() == [2, 2]
    assert long_tailed(40, 100, 3, without=2, mismatch="all")[1] == [80, 80, 100]

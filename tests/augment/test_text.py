import numpy as np
import pytest

from helpers import trainer_for
from semibench.augment.text import rounded_width
from semibench.augment.views import STRONG, WEAK, View
from semibench.common.randomness import Randomness

ROWS = np.tile(np.arange(48), 10)
CLS, SEP, MASK, Y, Z = 2, 3, 4, 29, 30


def tokens(batch):
    return [row[real].tolist() for row, real in zip(batch.values, batch.mask, strict=True)]


def is_subsequence(short, long):
    remaining = iter(long)
    return all(token in remaining for token in short)


def test_noise_deletes_and_masks_words_but_not_the_frame(write_study, workspace):
    views = trainer_for(
        write_study("text", text={"delete": 0.3, "mask": 0.1}), workspace
    ).context.views
    assert views.strong_view == "token noise"
    originals = tokens(views.augmented(ROWS, WEAK, Randomness(0)))
    assert originals == tokens(views.plain(ROWS))
    noisy = tokens(views.augmented(ROWS, STRONG, Randomness(0)))
    for before, after in zip(originals, noisy, strict=True):
        assert (after[0], after[-1]) == (CLS, SEP)
        assert is_subsequence([token for token in after if token != MASK], before)
    words_before, words_after = (sum(len(row) - 2 for row in rows) for rows in (originals, noisy))
    assert words_after / words_before == pytest.approx(0.7, abs=0.03)
    assert sum(row.count(MASK) for row in noisy) / words_after == pytest.approx(0.1, abs=0.02)
    assert len({tuple(row) for row in noisy[::48]}) > 5


def test_noise_never_empties_a_text(write_study, workspace):
    views = trainer_for(write_study("text", text={"delete": 1, "mask": 0}), workspace).context.views
    assert tokens(views.augmented(ROWS, STRONG, Randomness(0))) == tokens(views.plain(ROWS))


def test_back_translations_are_used_in_random_order(write_study, workspace):
    override = "dataset.table.back_translations=[german, russian]"
    views = trainer_for(write_study("text"), workspace, override).context.views
    assert views.strong_view == "back-translation"
    first, second = (
        tokens(views.augmented(ROWS, View(strength="strong", draw=draw), Randomness(0)))
        for draw in (0, 1)
    )
    for original, one, other in zip(tokens(views.plain(ROWS)), first, second, strict=True):
        assert {one[1], other[1]} == {Y, Z}
        assert one[2:] == other[2:] == original[1:]
    assert np.mean([row[1] == Y for row in first]) == pytest.approx(0.5, abs=0.07)


def test_long_texts_are_cut_inside_their_frame(write_study, workspace):
    views = trainer_for(write_study("text", text={"max_tokens": 5}), workspace).context.views
    assert {(len(row), row[-1]) for row in tokens(views.plain(ROWS))} == {(5, SEP)}


def test_rounding_leaves_few_widths_and_little_padding():
    rounded = {width: rounded_width(width) for width in range(1, 513)}
    assert sorted(set(rounded.values())) == [16, 32, 48, 64, 96, 128, 192, 256, 384, 512]
    assert all(width <= new < max(width + 16, 1.5 * width) for width, new in rounded.items())


@pytest.mark.parametrize(("device", "widths"), [("cpu", set(range(7, 16))), ("meta", {15})])
def test_widths_are_rounded_off_the_cpu_up_to_the_longest(device, widths, write_study, workspace):
    views = trainer_for(write_study("text"), workspace, device=device).context.views
    assert {views.plain(np.array([row])).values.shape[1] for row in range(48)} == widths

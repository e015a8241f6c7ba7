import numpy as np
import pytest

from helpers import trainer_for
from semibench.augment import prefetch
from semibench.augment.prefetch import Prefetcher
from semibench.augment.views import STRONG, TURNED, WEAK
from semibench.common.randomness import Randomness
from semibench.data.batches import BatchSampler

ROWS, BATCH = np.arange(5, 35), 6


def drawn(views, view, steps, most_steps=4):
    lookahead, stream = Prefetcher(views, most_steps), BatchSampler(len(ROWS), BATCH, 0, "test")
    return [lookahead.augmented(ROWS, stream, view, Randomness(0, step)).values for step in steps]


@pytest.mark.parametrize("view", [WEAK, TURNED])
def test_each_step_gets_its_own_rows(view, write_study, workspace):
    still = "image={shift: 0, horizontal_flip: false}"
    views = trainer_for(write_study("image"), workspace, still).context.views
    together, alone = (drawn(views, view, range(10), most) for most in (4, 1))
    assert [each.tolist() for each in together] == [each.tolist() for each in alone]


@pytest.mark.parametrize("task", ["image", "audio"])
def test_a_block_may_be_entered_at_any_step(task, write_study, workspace):
    views = trainer_for(write_study(task), workspace).context.views
    whole, resumed = (drawn(views, STRONG, range(first, 10)) for first in (0, 6))
    assert [each.tolist() for each in resumed] == [each.tolist() for each in whole[6:]]


def test_large_batches_make_short_blocks(write_study, workspace, monkeypatch):
    views, sizes = trainer_for(write_study("image"), workspace).context.views, []
    augmented = views.augmented
    views.augmented = lambda rows, *others: sizes.append(len(rows)) or augmented(rows, *others)
    monkeypatch.setattr(prefetch, "MOST_VALUES", 3 * BATCH * 3 * 16 * 16)
    drawn(views, STRONG, range(6))
    assert sizes == 2 * [3 * BATCH]

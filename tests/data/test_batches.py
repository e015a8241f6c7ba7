"""Drawing batches from a store."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from semibench.data.batches import BatchSampler


@given(st.integers(1, 40), st.integers(1, 50), st.integers(0, 9))
def test_a_stream_is_a_chain_of_permutations_that_can_be_entered_anywhere(size, batch, seed):
    stream = BatchSampler(size, batch, seed, "test")
    drawn = np.concatenate([stream.batch(step) for step in range(2 * size)])
    assert (np.sort(drawn.reshape(-1, size)) == np.arange(size)).all()
    assert (
        BatchSampler(size, batch, seed, "test").batch(size) == drawn[size * batch :][:batch]
    ).all()


def test_each_epoch_seed_and_purpose_has_its_own_order():
    cases = [(0, "a", 0), (0, "a", 1), (1, "a", 0), (0, "b", 0)]
    orders = {
        tuple(BatchSampler(20, 20, seed, purpose).batch(step)) for seed, purpose, step in cases
    }
    assert len(orders) == len(cases)

"""Reading the pickles in which some datasets are published."""

import pickle

import numpy as np
import pytest

import natives
from semibench.common.errors import UserError
from semibench.data.sources.pickles import read_pickle


@pytest.mark.parametrize("protocol", range(2, 6))
def test_pickled_arrays_and_numbers_are_read(tmp_path, protocol):
    arrays = [np.arange(6, dtype=">i4").reshape(2, 3), np.asfortranarray(np.eye(2, 3, 1))]
    (tmp_path / "p").write_bytes(pickle.dumps([*arrays, np.int64(7), b"\xff"], protocol))
    *found, number, data = read_pickle(tmp_path / "p")
    assert [np.asarray(each).tolist() for each in found] == [each.tolist() for each in arrays]
    assert (number, data) == (7, b"\xff")


def test_a_pickle_cannot_run_code(tmp_path):
    for content in (
        natives.Touches(tmp_path / "ran"),
        np.array([natives.Touches(tmp_path / "ran")]),
    ):
        (tmp_path / "p").write_bytes(pickle.dumps({"data": content}))
        with pytest.raises(UserError, match="not a pickle of plain data"):
            read_pickle(tmp_path / "p")
    assert not (tmp_path / "ran").exists()

"""Standardising a table's numeric columns, robustly against typing errors and missing numbers."""

import numpy as np
import torch
from torch import Tensor

from semibench.data.store import Floats

CLIPPED_SHARE, LARGEST_SCORE = 0.005, 4


def column_statistics(rows: Floats) -> tuple[Tensor, Tensor]:
    """Each column's mean and standard deviation, after its extreme values are clipped."""
    mean, scale = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    for position, column in enumerate(rows.T):
        if len(known := column[~np.isnan(column)].astype(float)):
            clipped = known.clip(*np.quantile(known, [CLIPPED_SHARE, 1 - CLIPPED_SHARE]))
            mean[position], scale[position] = clipped.mean(), clipped.std() or known.std() or 1
    return torch.from_numpy(mean), torch.from_numpy(scale)


def standard_scores(values: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """A missing number gets its column's mean."""
    return ((values - mean) / scale).nan_to_num(0).clamp(-LARGEST_SCORE, LARGEST_SCORE)

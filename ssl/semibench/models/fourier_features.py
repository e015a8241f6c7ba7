"""The backbone of a table of numbers: its columns, and random Fourier features of them."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from semibench.data.batches import Inputs
from semibench.data.standardising import column_statistics, standard_scores
from semibench.data.store import Floats
from semibench.models.encoder import Encoder

FREQUENCIES = 256
# Of a Gaussian kernel on rows whose mean square is 1.
INVERSE_BANDWIDTH = 1.5
# Beyond this many columns a linear head has freedom enough, and the kernel's noise would hurt.
FEW_COLUMNS = 32
MOST_COLUMNS = 5000


class ColumnEncoder(Encoder):
    """With these features, a linear head is a kernel machine (Rahimi and Recht, 2007)."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.width = columns + 2 * FREQUENCIES
        self.mean: Tensor = nn.Buffer(torch.zeros(columns, dtype=torch.float64))
        self.scale: Tensor = nn.Buffer(torch.ones(columns, dtype=torch.float64))
        drawn = np.random.RandomState(0).normal(0, INVERSE_BANDWIDTH, (columns, FREQUENCIES))
        self.frequencies: Tensor = nn.Buffer(torch.from_numpy(drawn))

    def fit(self, rows: Floats) -> None:
        self.mean, self.scale = (each.to(self.mean.device) for each in column_statistics(rows))

    def forward(self, embedded: Inputs) -> Tensor:
        scores = standard_scores(embedded.values, self.mean, self.scale) / math.sqrt(len(self.mean))
        phases = scores @ self.frequencies
        weight = min(1, FEW_COLUMNS / len(self.mean)) / math.sqrt(FREQUENCIES)
        return torch.cat([scores / 2, weight * phases.cos(), weight * phases.sin()], 1)

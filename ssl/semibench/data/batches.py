"""Indexing whole batches out of a store, without waiting for the device."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from semibench.common.randomness import Randomness
from semibench.data.store import Column, Rows

# Data goes to the GPU if it takes less than this share of the free memory.
MAX_GPU_MEMORY_SHARE = 0.2


@dataclass(frozen=True)
class Inputs:
    """A batch. Sequences are padded on the right, and `mask` [B, L] is true at real positions."""

    values: Tensor
    mask: Tensor | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Tensor | slice) -> "Inputs":
        return Inputs(self.values[rows], None if self.mask is None else self.mask[rows])

    def __add__(self, change: Tensor) -> "Inputs":
        return Inputs(self.values + change, self.mask)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Join batches as the store gives them, before embedding."""
        if len(batches) == 1:
            return batches[0]
        masks = [batch.mask for batch in batches if batch.mask is not None]
        if not masks:
            return cls(torch.cat([batch.values for batch in batches]))
        width = max(mask.shape[1] for mask in masks)
        values = torch.cat([pad_to(batch.values, width) for batch in batches])
        return cls(values, torch.cat([pad_to(mask, width) for mask in masks]))


def pad_to(sequences: Tensor, width: int) -> Tensor:
    """Cut or zero-pad the last dimension."""
    return F.pad(sequences, (0, width - sequences.shape[-1]))


def send(array: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def length_mask(lengths: Rows, width: int, device: torch.device) -> Tensor:
    return torch.arange(width, device=device) < send(lengths, device)[:, None]


def _on_gpu_if_small(values: NDArray[Any], device: torch.device) -> Tensor:
    with warnings.catch_warnings():  # nothing writes to it
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        tensor = torch.from_numpy(values)
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
    return tensor.to(device) if values.nbytes < MAX_GPU_MEMORY_SHARE * free else tensor


class Arrays:
    """Rows that all have one shape."""

    def __init__(self, values: NDArray[Any], shape: tuple[int, ...], device: torch.device) -> None:
        self._values = _on_gpu_if_small(values, device).view(-1, *shape)
        self._device = device

    def take(self, rows: Rows) -> Tensor:
        batch = self._values.index_select(0, send(rows, self._values.device))
        return batch.to(self._device, non_blocking=True)


class Sequences:
    """A column whose rows vary in length. Lengths stay on the host, where shapes are decided."""

    def __init__(self, column: Column, device: torch.device) -> None:
        self.lengths = np.diff(column.offsets)
        self._offsets = column.offsets
        self._values = _on_gpu_if_small(column.values, device)
        self._device = device

    def take(self, rows: Rows, width: int, starts: Rows | int = 0) -> tuple[Tensor, Rows]:
        """Up to `width` values of each row from `starts` on, zero-padded, and their lengths."""
        home = self._values.device
        lengths = np.minimum(self.lengths[rows] - starts, width)
        first = send(self._offsets[rows] + starts, home)
        positions = first[:, None] + torch.arange(width, device=home)
        real = length_mask(lengths, width, home)
        batch = self._values[positions * real] * real
        return batch.to(self._device, non_blocking=True), lengths


class BatchSampler:
    """Batches from `range(size)`, reshuffled every epoch. A step's batch needs no saved state."""

    def __init__(self, size: int, batch_size: int, seed: int, purpose: str) -> None:
        self._size, self._batch_size, self._seed, self._purpose = size, batch_size, seed, purpose
        self._latest: tuple[int, Rows] | None = None

    def batch(self, step: int) -> Rows:
        places = step * self._batch_size + np.arange(self._batch_size)
        epochs, offsets = np.divmod(places, self._size)
        return np.concatenate(
            [
                self._permutation(epoch)[offsets[epochs == epoch]]
                for epoch in range(epochs[0], epochs[-1] + 1)
            ]
        )

    def _permutation(self, epoch: int) -> Rows:
        if self._latest is None or self._latest[0] != epoch:
            generator = Randomness(self._seed, epoch).generator(self._purpose)
            self._latest = epoch, generator.permutation(self._size)
        return self._latest[1]

"""Views of a frozen backbone's features, which were computed once for a few strong views."""

import torch

from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import Arrays, Inputs
from semibench.data.store import Floats, Rows


class CachedViews(Views):
    def __init__(self, features: Floats, device: torch.device) -> None:
        """`features` is [N, 1 + S, D]: of each example as it is, then of S strong views of it."""
        _, self._slots, width = features.shape
        self._features = Arrays(features, (width,), device)
        self.strong_view = f"one of {self._slots - 1} cached views"

    def plain(self, rows: Rows) -> Inputs:
        return Inputs(self._features.take(rows * self._slots))

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        if view.strength == "weak" or self._slots == 1:
            return self.plain(rows)
        # Strong views of one step take the cached ones in turn, from a random first one.
        first = randomness.generator(f"cached {view.labelled}").integers(1, self._slots, len(rows))
        slots = 1 + (first + view.draw) % (self._slots - 1)
        strong = self._features.take(rows * self._slots + slots)
        return Inputs(
            strong if view.strength == "strong" else (strong + self.plain(rows).values) / 2
        )

"""Views of a frozen backbone's features, which were computed once for a few strong views."""

import torch

from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import Arrays, Inputs
from semibench.data.store import Floats, Rows


class CachedViews(Views):
    def __init__(self, features: Floats, device: torch.device) -> None:
        """`features` is [N, 1 + S, D]: for each example, the original and then S strong views."""
        _, self._copies, width = features.shape
        self._features = Arrays(features, (width,), device)
        self.strong_view = f"one of {self._copies - 1} cached views"

    def plain(self, rows: Rows) -> Inputs:
        return Inputs(self._features.take(rows * self._copies))

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        if view.strength == "weak" or self._copies == 1:
            return self.plain(rows)
        # Strong views of one step take the cached ones in turn, from a random first one.
        first = randomness.generator(f"cached {view.labelled}").integers(1, self._copies, len(rows))
        chosen = 1 + (first + view.draw) % (self._copies - 1)
        strong = self._features.take(rows * self._copies + chosen)
        return Inputs(
            strong if view.strength == "strong" else (strong + self.plain(rows).values) / 2
        )

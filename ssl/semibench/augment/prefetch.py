"""Augmenting the batches of several steps together.

On a GPU, augmentation costs a few hundred kernel launches, for ten rows as for a thousand.
"""

import numpy as np

from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import BatchSampler, Inputs
from semibench.data.store import Rows

MOST_STEPS = 16
MOST_VALUES = 2**25


class Prefetcher:
    """Blocks begin at fixed steps, so a run that resumes inside one gets the same views."""

    def __init__(self, views: Views, most_steps: int) -> None:
        self._views, self._most_steps = views, most_steps
        self._blocks: dict[View, tuple[Randomness, Inputs]] = {}

    def augmented(
        self, rows: Rows, sampler: BatchSampler, view: View, randomness: Randomness
    ) -> Inputs:
        """The view of the batch that the sampler picks from `rows` at this step."""
        own = rows[sampler.batch(randomness.step)]
        size = len(own)
        steps = self._steps_together(size, view)
        if steps == 1:
            return self._views.augmented(own, view, randomness)
        place = randomness.step % steps
        first = Randomness(randomness.seed, randomness.step - place)
        if view not in self._blocks or self._blocks[view][0] != first:
            picked = np.concatenate([sampler.batch(first.step + each) for each in range(steps)])
            self._blocks[view] = first, self._views.augmented(rows[picked], view, first)
        return self._blocks[view][1][place * size : (place + 1) * size]

    def _steps_together(self, size: int, view: View) -> int:
        values = self._views.values_per_row
        if not values or view.turned:  # rotated rows are ordered by angle, not by step
            return 1
        return max(1, min(self._most_steps, MOST_VALUES // (size * values)))

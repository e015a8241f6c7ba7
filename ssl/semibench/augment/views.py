"""Views, which are augmented versions of a batch, and the interface that gives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

from semibench.common.randomness import Randomness
from semibench.data.batches import Inputs, send
from semibench.data.store import Rows

Strength = Literal["weak", "medium", "strong"]


@dataclass(frozen=True)
class View:
    """One augmented version of a step's labelled or unlabelled batch."""

    labelled: bool = False
    strength: Strength = "weak"
    # Views that differ only in this are independent draws of the same kind.
    draw: int = 0
    # Images only: B further unlabelled examples, then those rotated by 90°, 180° and 270°.
    turned: bool = False

    def changes(self, when_strong: int) -> int:
        """How many random changes the view gets: none if weak, and one if medium."""
        return {"weak": 0, "medium": min(1, when_strong), "strong": when_strong}[self.strength]

    def generator(self, randomness: Randomness) -> np.random.Generator:
        return randomness.generator(str(self))


LABELLED = View(labelled=True)
LABELLED_STRONG = View(labelled=True, strength="strong")
WEAK = View()
SECOND_WEAK = View(draw=1)
MEDIUM = View(strength="medium")
STRONG = View(strength="strong")
SECOND_STRONG = View(strength="strong", draw=1)
TURNED = View(turned=True)


class Views(ABC):
    # What a strong view is, for the run's record.
    strong_view: str
    # The size of a row during augmentation. If it is set, a GPU augments several batches at once.
    values_per_row: int | None = None

    @abstractmethod
    def plain(self, rows: Rows) -> Inputs:
        """Rows of the store as they are evaluated."""

    @abstractmethod
    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs: ...

    def lengths(self, rows: Rows) -> Rows:
        """The length of each row, or zeros if batches need no padding."""
        return np.zeros_like(rows)

    def in_batches(
        self, rows: Rows, size: int, compute: Callable[[Rows], Tensor], may_pad: bool = True
    ) -> Tensor:
        """Apply `compute` to batches of similar length. Results are in the order of `rows`."""
        lengths = self.lengths(rows)
        # The longest first: a lack of memory shows at once, and later batches fit in what is freed.
        order = np.argsort(-lengths, kind="stable")
        groups = np.split(order, [] if may_pad else 1 + np.flatnonzero(np.diff(lengths[order])))
        results = None
        for batch in (x[at : at + size] for x in groups for at in range(0, len(x), size)):
            # Copied at once, because a slice would keep all of the batch's activations in memory.
            found = compute(rows[batch])
            if results is None:
                results = found.new_empty(len(rows), *found.shape[1:])
            results[send(batch, found.device)] = found
        assert results is not None
        return results

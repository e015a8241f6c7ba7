"""Choosing what is learnt from, and how: what `compare` and the estimator share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import sparse

from semibench.algorithms.shallow.methods import pool_sample
from semibench.common.errors import UserError
from semibench.compare.candidates import Candidate, Examples, line_up
from semibench.compare.decoding import Track, untracked
from semibench.compare.extractor import Extractor
from semibench.compare.folds import linked, units_per_class
from semibench.data.sources.schema import Source
from semibench.data.store import UNLABELLED, Floats, Rows
from semibench.study.settings.training import Depth

# Strong views cost as much as the examples themselves, so only this many get any.
VIEWED_LABELLED, VIEWED_POOL = 400, 800
DRAWS = (0, 1)
# Above this cosine, two examples are one picture, text or sound, saved in two ways.
NEAR_COPY = 0.98


@dataclass(frozen=True)
class Options:
    depth: Depth | Literal["auto"] = "auto"
    # The trained algorithms that compete; by default the usual ones.
    algorithms: Sequence[str] = ()
    seed: int = 0
    training: Mapping[str, Any] = field(default_factory=dict)

    def depth_for(self, extractor: Extractor) -> Depth:
        """Tuning in every fold takes a GPU minutes, and a CPU hours."""
        is_table = extractor.preprocessing.columns is not None
        if self.depth == "auto":
            return "lora" if extractor.hardware.device.type == "cuda" and not is_table else "frozen"
        if is_table and self.depth != "frozen":
            raise UserError(
                f"a table of numbers has no backbone to train at the depth {self.depth}"
            )
        return self.depth

    def candidates(self, extractor: Extractor) -> list[Candidate]:
        return line_up(self.depth_for(extractor), self.algorithms)


def rows_to_learn_from(labels: Rows, digests: Sequence[bytes], seed: int) -> Rows:
    """The labelled rows, then a sample of the others in random order, with no content twice."""
    labelled = np.flatnonzero(labels != UNLABELLED)
    first: dict[bytes, int] = {}
    for row in (*labelled, *np.flatnonzero(labels == UNLABELLED)):
        first.setdefault(digests[row], row)
    others = np.setdiff1d(list(first.values()), labelled)
    return np.concatenate([labelled, pool_sample(others, seed)])


def gather_examples(
    extractor: Extractor,
    sources: Sequence[Source],
    features: Floats,
    labels: Rows,
    candidates: Sequence[Candidate],
    options: Options,
    track: Track = untracked,
) -> Examples:
    """`sources` and their `features` begin with those that `labels` are of."""
    cached, usable = features[:, None], len(features)
    heads = any(each.depth == "frozen" and each.kind.trains for each in candidates)
    if heads and extractor.preprocessing.columns is None:
        usable = min(usable, len(labels) + VIEWED_POOL)
        some = np.random.default_rng(0).permutation(len(labels))[:VIEWED_LABELLED]
        viewed = np.concatenate([some, np.arange(len(labels), usable)])
        cached = cached.repeat(1 + len(DRAWS), 1)
        chosen = [sources[row] for row in viewed.tolist()]
        cached[viewed, 1:] = extractor.features(chosen, DRAWS, track)
    classes = int(labels.max()) + 1
    return Examples(
        sources, cached, usable, labels, classes, extractor, options.seed, options.training
    )


def copies(examples: Examples, digests: Sequence[bytes]) -> Rows:
    """A number for each example, which it shares with those that are equal or nearly so."""
    if not examples.extractor.preprocessing.backbone:  # similar rows of numbers are still two cases
        return linked(digests)
    # An edge weighs the cubed cosine, twice if each end is among the other's nearest.
    near = sparse.csgraph.connected_components(examples.graph > 2 * NEAR_COPY**3)[1]
    return linked(digests, 1 + near)


def fold_units(groups: Sequence[str], digests: Sequence[bytes], extractor: Extractor) -> Rows:
    """What must stay on one side of a fold. Equal rows of numbers from two groups are two cases."""
    if extractor.preprocessing.backbone:
        return linked(groups, digests)
    return linked([group or each for group, each in zip(groups, digests, strict=True)])


def with_near_copies(units: Rows, alike: Rows, examples: Examples) -> Rows:
    """Unless a class would then have nothing left to test on."""
    joined = linked(1 + units, 1 + alike)
    testable = units_per_class(examples.labels, joined, examples.classes).min() > 1
    return joined if testable and examples.extractor.preprocessing.backbone else units

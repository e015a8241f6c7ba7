"""Choosing among candidates and fitting the final models, for `compare` and the estimator alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from semibench.algorithms.shallow.methods import pool_sample
from semibench.common.errors import UserError
from semibench.common.progress import progress_bar
from semibench.compare.candidates import Candidate, candidates_for
from semibench.compare.fitting import TrainingSet
from semibench.compare.folds import connected_groups, cross_validate, groups_per_class
from semibench.compare.verdict import HeldOutPredictions, judge
from semibench.data.examples import Source
from semibench.data.store import UNLABELLED, Floats, Rows
from semibench.inference.model import Model
from semibench.study.settings.training import Depth
from semibench.training.extractor import FeatureExtractor

# Strong views cost as much as the examples themselves, so only this many get any.
AUGMENTED_LABELLED, AUGMENTED_POOL = 400, 800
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
    # The digests of loaded plug-ins.
    plugins: tuple[str, ...] = ()

    def depth_for(self, extractor: FeatureExtractor) -> Depth:
        """Tuning in every fold takes a GPU minutes, and a CPU hours."""
        is_table = extractor.preprocessing.columns is not None
        if self.depth == "auto":
            return "lora" if extractor.hardware.device.type == "cuda" and not is_table else "frozen"
        if is_table and self.depth != "frozen":
            raise UserError(
                f"a table of numbers has no backbone to train at the depth {self.depth}"
            )
        return self.depth

    def candidates(self, extractor: FeatureExtractor) -> list[Candidate]:
        return candidates_for(self.depth_for(extractor), self.algorithms, self.plugins)


class Selection(NamedTuple):
    training_set: TrainingSet
    # For each of its rows, a number that it shares with its copies and near copies.
    copies: Rows
    # `None` if there was only one candidate.
    validation: HeldOutPredictions | None
    recommended: Candidate
    models: dict[Candidate, Model]


@dataclass(frozen=True)
class Learner:
    """Learns from the rows whose label is a class's number or `UNLABELLED`, and no others."""

    extractor: FeatureExtractor
    sources: Sequence[Source]
    labels: Rows
    classes: Sequence[str]
    # Of each example: the digest of its content, and the name of its group or "".
    digests: Sequence[bytes]
    groups: Sequence[str]
    options: Options

    @cached_property
    def labelled(self) -> Rows:
        return np.flatnonzero(self.labels >= 0)

    @cached_property
    def pool(self) -> Rows:
        """A sample of the unlabelled rows in random order, with no content twice."""
        first: dict[bytes, int] = {}
        for row in (*self.labelled, *np.flatnonzero(self.labels == UNLABELLED)):
            first.setdefault(self.digests[row], row)
        return pool_sample(np.setdiff1d(list(first.values()), self.labelled), self.options.seed)

    @cached_property
    def rows(self) -> Rows:
        return np.concatenate([self.labelled, self.pool])

    @property
    def untestable_class(self) -> str | None:
        """One whose labelled examples would all be in the same fold."""
        return self._untestable(self._fold_groups)

    def select(
        self, candidates: Sequence[Candidate], features: Floats | None = None, fit_all: bool = False
    ) -> Selection:
        """Cross-validate, then fit the best or all. `features` are of all sources, if at hand."""
        examples = self.training_set(candidates, features)
        copies, validation, best = np.arange(len(self.rows)), None, candidates[0]
        if candidates[1:]:
            copies, groups = self._copies(examples), self._fold_groups
            joined = connected_groups(1 + groups, 1 + copies)
            if self._has_backbone and not self._untestable(joined):
                groups = joined
            validation = cross_validate(examples, candidates, groups)
            best = judge(validation).recommended
        wanted = candidates if fit_all else [best]
        models = {
            each: examples.model(
                each, fitted, self.classes, validation.temperature(each) if validation else 1
            )
            for each, fitted in progress_bar(
                "Fitting", len(wanted), " fits", examples.fit_all(wanted)
            )
        }
        return Selection(examples, copies, validation, best, models)

    def training_set(self, candidates: Sequence[Candidate], features: Floats | None) -> TrainingSet:
        extractor, labels = self.extractor, self.labels[self.labelled]
        sources = [self.sources[row] for row in self.rows.tolist()]
        cached = extractor.features(sources) if features is None else features[self.rows, None]
        rows_for_heads = len(sources)
        trains_heads = any(each.depth == "frozen" and each.trains for each in candidates)
        if trains_heads and extractor.preprocessing.columns is None:
            rows_for_heads = min(rows_for_heads, len(labels) + AUGMENTED_POOL)
            some = np.random.default_rng(0).permutation(len(labels))[:AUGMENTED_LABELLED]
            augmented = np.concatenate([some, np.arange(len(labels), rows_for_heads)])
            cached = cached.repeat(1 + len(DRAWS), 1)
            cached[augmented, 1:] = extractor.features(
                [sources[r] for r in augmented.tolist()], DRAWS
            )
        seed, training = self.options.seed, self.options.training
        return TrainingSet(
            sources, cached, rows_for_heads, labels, len(self.classes), extractor, seed, training
        )

    @property
    def _has_backbone(self) -> bool:
        """Rows of numbers have none. Similar rows are different cases, not copies."""
        return self.extractor.preprocessing.backbone is not None

    @cached_property
    def _fold_groups(self) -> Rows:
        """Numbers the rows that must stay on one side of a fold."""
        if self._has_backbone:
            return connected_groups(
                *([key[r] for r in self.rows] for key in (self.groups, self.digests))
            )
        return connected_groups([self.groups[row] or self.digests[row] for row in self.rows])

    def _copies(self, examples: TrainingSet) -> Rows:
        digests = [self.digests[row] for row in self.rows]
        if not self._has_backbone:
            return connected_groups(digests)
        # An edge's weight is the cubed cosine, doubled for mutual nearest neighbours.
        near = sparse.csgraph.connected_components(examples.graph > 2 * NEAR_COPY**3)[1]
        return connected_groups(digests, 1 + near)

    def _untestable(self, groups: Rows) -> str | None:
        counts = groups_per_class(self.labels[self.labelled], groups, len(self.classes))
        return self.classes[int(counts.argmin())] if counts.min() < 2 else None

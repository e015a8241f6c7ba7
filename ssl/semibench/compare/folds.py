"""Repeated cross-validation on the labelled examples, in which all candidates share each fold."""

import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold

from semibench.common.progress import progress_bar
from semibench.compare.candidates import Candidate
from semibench.compare.fitting import TrainingSet
from semibench.compare.verdict import HeldOutPredictions
from semibench.data.store import Rows

FOLDS = 5
# With few labels the folds' luck matters, so they are drawn again up to this many predictions.
PREDICTIONS, MOST_REPEATS = 300, 3


def connected_groups(*keys: Sequence[Hashable] | Rows) -> Rows:
    """Number the groups that form when examples with an equal, non-empty key are joined."""
    count = len(keys[0])
    edges = []
    for values in keys:
        first: dict[Hashable, int] = {}
        edges += [(row, first.setdefault(each, row)) for row, each in enumerate(values) if each]
    ends = np.array(edges, int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(edges)), tuple(ends)), (count, count))
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1], np.int64)


def groups_per_class(labels: Rows, groups: Rows, classes: int) -> Rows:
    return np.bincount(np.unique([labels, groups[: len(labels)]], axis=1)[0], minlength=classes)


def make_folds(labels: Rows, groups: Rows, folds: int, seed: int) -> Iterator[Rows]:
    """The held-out rows of each fold."""
    with warnings.catch_warnings(action="ignore"):  # that a class has fewer examples than folds
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        splits = list(splitter.split(labels, labels, groups))
    return (held_out for _, held_out in splits if len(held_out))


def cross_validate(
    examples: TrainingSet,
    candidates: Sequence[Candidate],
    groups: Rows,
) -> HeldOutPredictions:
    """A group is held out as a whole, from the labelled set and from the pool alike."""
    labels, count = examples.labels, len(examples.labels)
    folds = min(FOLDS, int(np.bincount(labels).max()), len(np.unique(groups[:count])))
    tunes = any(each.depth != "frozen" for each in candidates)
    repeats = 1 if tunes else int(np.clip(round(PREDICTIONS / count), 1, MOST_REPEATS))
    logits = {each: np.empty((repeats, count, examples.classes), "f") for each in candidates}

    def fits() -> Iterator[Candidate]:
        for repeat in range(repeats):
            for held_out in make_folds(labels, groups[:count], folds, examples.seed + repeat):
                kept = np.flatnonzero(~np.isin(groups, groups[held_out]))
                for each, fitted in examples.fit(
                    candidates, kept[kept < count], kept[kept >= count]
                ):
                    logits[each][repeat, held_out] = examples.logits(fitted, held_out)
                    yield each

    list(progress_bar("Cross-validating", repeats * folds * len(candidates), " fits", fits()))
    return HeldOutPredictions(logits, labels, groups[:count], folds)

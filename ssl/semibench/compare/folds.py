"""Repeated cross-validation on the labelled examples, in which all candidates share each fold."""

import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold

from semibench.compare.candidates import Candidate, Examples
from semibench.compare.decoding import Track, untracked
from semibench.compare.verdict import HeldOutPredictions
from semibench.data.store import Rows

FOLDS = 5
# Few labels make a fold's luck matter, so they are dealt again until about this many are predicted.
PREDICTIONS, MOST_REPEATS = 300, 3


def linked(*keys: Sequence[Hashable] | Rows) -> Rows:
    """A number for each example. Those that share a value of any key, not empty, share a number."""
    count = len(keys[0])
    edges = []
    for values in keys:
        first: dict[Hashable, int] = {}
        edges += [(row, first.setdefault(each, row)) for row, each in enumerate(values) if each]
    ends = np.array(edges, int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(edges)), tuple(ends)), (count, count))
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1], np.int64)


def units_per_class(labels: Rows, units: Rows, classes: int) -> Rows:
    return np.bincount(np.unique([labels, units[: len(labels)]], axis=1)[0], minlength=classes)


def deal(labels: Rows, units: Rows, folds: int, seed: int) -> Iterator[Rows]:
    """The held-out rows of each fold."""
    with warnings.catch_warnings(action="ignore"):  # that a class has fewer examples than folds
        dealer = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        dealt = list(dealer.split(labels, labels, units))
    return (held_out for _, held_out in dealt if len(held_out))


def cross_validate(
    examples: Examples,
    candidates: Sequence[Candidate],
    units: Rows,
    track: Track = untracked,
) -> HeldOutPredictions:
    """Examples of one unit stay together: it is held out of the labelled set and the pool alike."""
    labels, count = examples.labels, len(examples.labels)
    folds = min(FOLDS, int(np.bincount(labels).max()), len(np.unique(units[:count])))
    tunes = any(each.depth != "frozen" for each in candidates)
    repeats = 1 if tunes else int(np.clip(round(PREDICTIONS / count), 1, MOST_REPEATS))
    logits = {each: np.empty((repeats, count, examples.classes), "f") for each in candidates}

    def fits() -> Iterator[Candidate]:
        for repeat in range(repeats):
            for held_out in deal(labels, units[:count], folds, examples.seed + repeat):
                kept = np.flatnonzero(~np.isin(units, units[held_out]))
                for each, fitted in examples.fit(
                    candidates, kept[kept < count], kept[kept >= count]
                ):
                    logits[each][repeat, held_out] = examples.logits(fitted, held_out)
                    yield each

    list(track(fits(), "Cross-validating", repeats * folds * len(candidates)))
    return HeldOutPredictions(logits, labels, units[:count], folds)

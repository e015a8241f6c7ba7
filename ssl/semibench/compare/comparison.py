"""Answering the question for a collection."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError
from semibench.compare.advice import Strangers, find_strangers, worth_labelling
from semibench.compare.candidates import Candidate, Examples
from semibench.compare.decoding import Inspection, Track, untracked
from semibench.compare.extractor import Extractor
from semibench.compare.folds import cross_validate, linked, units_per_class
from semibench.compare.learning import (
    Options,
    copies,
    fold_units,
    gather_examples,
    rows_to_learn_from,
    with_near_copies,
)
from semibench.compare.model import Model
from semibench.compare.user_dataset import Collection
from semibench.compare.verdict import HeldOutPredictions, Verdict, judge
from semibench.data.sources.schema import Item
from semibench.data.store import UNLABELLED, Floats, Rows


@dataclass(frozen=True)
class Inspected:
    collection: Collection
    inspection: Inspection


@dataclass(frozen=True)
class Outcome:
    judgement: Verdict
    validation: HeldOutPredictions
    test: HeldOutPredictions | None
    model: Model
    # The rest is by position among the collection's items.
    probabilities: NDArray[np.float64]
    pool: Rows
    strangers: Strangers
    to_label: Rows
    duplicates: list[list[int]]
    # Test examples that were left out, because the training data has them or their group.
    test_copies: int


def compare(
    data: Inspected,
    test: Inspected | None,
    extractor: Extractor,
    options: Options,
    track: Track = untracked,
) -> Outcome:
    """Without `test`, the data's own test part is used if it has one."""
    collection, digests = data.collection, data.inspection.digests
    items, classes = collection.items, list(collection.counts)
    labels, candidates = collection.labels(classes), options.candidates(extractor)
    training = np.flatnonzero([not each.for_testing for each in items])
    rows = training[
        rows_to_learn_from(labels[training], [digests[r] for r in training], options.seed)
    ]
    labelled, pool = rows[labels[rows] != UNLABELLED], rows[labels[rows] == UNLABELLED]
    if not len(pool):
        raise UserError("every unlabelled example is a copy of a labelled one")
    groups, contents = [items[row].group for row in rows], [digests[row] for row in rows]
    units = fold_units(groups, contents, extractor)
    _check_units(labels[labelled], units, classes)
    test_rows, test_copies = _test_rows(
        test or data, test is not None, classes, {*contents, *filter(None, groups)}
    )

    features = extractor.features(collection.sources, track=track)[:, 0]
    sources = [collection.sources[row] for row in rows]
    examples = gather_examples(
        extractor, sources, features[rows], labels[labelled], candidates, options, track
    )
    alike = copies(examples, contents)
    units = with_near_copies(units, alike, examples)
    validation = cross_validate(examples, candidates, units, track)
    recommended = judge(validation).recommended

    wanted = candidates if len(test_rows) else [recommended]
    models = _final_models(examples, wanted, validation, classes, track)
    tested = None
    if len(test_rows):
        known = None if test else features[test_rows]
        tested = _test(models, test or data, test_rows, known, track)
    probabilities = models[recommended].probabilities(collection.sources, features, track)
    strangers = find_strangers(examples, alike)
    to_label = worth_labelling(examples.features[len(labelled) :], probabilities[pool].astype("f"))
    return Outcome(
        judgement=judge(validation, tested),
        validation=validation,
        test=tested,
        model=models[recommended],
        probabilities=probabilities,
        pool=pool,
        strangers=strangers._replace(rows=rows[strangers.rows]),
        to_label=pool[to_label],
        duplicates=_duplicates(items, digests, rows, alike),
        test_copies=test_copies,
    )


def _check_units(labels: Rows, units: Rows, classes: Sequence[str]) -> None:
    counts = units_per_class(labels, units, len(classes))
    if counts.min() < 2:
        raise UserError(
            f"the labelled examples of {classes[int(counts.argmin())]!r} are all copies, or of one "
            "group, so none can be held out to test on; label one that differs"
        )


def _test_rows(
    test: Inspected, whole: bool, classes: Sequence[str], learnt: set[bytes | str]
) -> tuple[Rows, int]:
    """The rows to test on, and how many more there would be but for what has been learnt."""
    labels, items = test.collection.labels(classes), test.collection.items
    has_part = any(each.for_testing for each in items)
    meant = np.array([each.for_testing or (whole and not has_part) for each in items])
    rows = np.flatnonzero(meant & (labels != UNLABELLED))
    digests = test.inspection.digests
    fresh = np.array([r for r in rows if learnt.isdisjoint([digests[r], items[r].group])], int)
    if whole and len(fresh) < 2:
        raise UserError(
            f"{test.collection.path} has no labelled examples that the training data lacks"
            + (", or whose group it lacks" if test.collection.reading.group else "")
        )
    return fresh, len(rows) - len(fresh)


def _final_models(
    examples: Examples,
    candidates: Sequence[Candidate],
    validation: HeldOutPredictions,
    classes: Sequence[str],
    track: Track,
) -> dict[Candidate, Model]:
    return {
        each: Model.of(fitted, each, examples, classes, validation.sharpness(each))
        for each, fitted in track(examples.fit_all(candidates), "Fitting", len(candidates))
    }


def _test(
    models: dict[Candidate, Model],
    test: Inspected,
    rows: Rows,
    features: Floats | None,
    track: Track,
) -> HeldOutPredictions:
    collection, frozen = test.collection, next(iter(models.values()))
    sources = [collection.sources[row] for row in rows]
    if features is None:
        features = frozen.extractor.features(sources, track=track)[:, 0]
    logits = {
        k: each.logits(sources, features, track)[None].astype("f") for k, each in models.items()
    }
    units = linked([each.group for each in collection.items], test.inspection.digests)
    return HeldOutPredictions(logits, collection.labels(frozen.classes)[rows], units[rows])


def _duplicates(
    items: Sequence[Item], digests: Sequence[bytes], rows: Rows, alike: Rows
) -> list[list[int]]:
    """Sets of copies, those with conflicting labels first."""
    near = np.zeros(len(items), int)
    near[rows] = 1 + alike
    sets = defaultdict(list)
    for row, number in enumerate(linked(digests, near)):
        sets[number].append(row)
    found = (each for each in sets.values() if len(each) > 1)
    return sorted(found, key=lambda each: len({items[row].label for row in each} - {None}) < 2)

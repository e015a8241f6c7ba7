"""Comparing all candidates on a user's dataset: everything that `compare` then reports."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError
from semibench.compare.candidates import Candidate
from semibench.compare.folds import connected_groups
from semibench.compare.pool_advice import Outliers, find_outliers, worth_labelling
from semibench.compare.selection import Learner, Options
from semibench.compare.user_dataset import UserDataset
from semibench.compare.verdict import HeldOutPredictions, Verdict, judge
from semibench.data.store import OTHER_CLASS, UNLABELLED, Floats, Rows
from semibench.inference.model import Model
from semibench.training.extractor import FeatureExtractor


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    validation: HeldOutPredictions
    test: HeldOutPredictions | None
    model: Model
    # The rest is by position among the dataset's examples.
    probabilities: NDArray[np.float64]
    pool: Rows
    outliers: Outliers
    to_label: Rows
    duplicates: list[list[int]]
    # Test examples that were left out, because the training data has them or their group.
    test_copies: int


def learner_for(data: UserDataset, extractor: FeatureExtractor, options: Options) -> Learner:
    classes = list(data.counts)
    labels = np.where(data.for_testing, OTHER_CLASS, data.labels(classes))
    return Learner(
        extractor, data.sources, labels, classes, data.inspection.digests, data.groups, options
    )


def compare(
    data: UserDataset, test: UserDataset | None, extractor: FeatureExtractor, options: Options
) -> Comparison:
    """Without `test`, the data's own test part is used if it has one."""
    learner, candidates = learner_for(data, extractor, options), options.candidates(extractor)
    rows, pool = learner.rows, learner.pool
    if not len(pool):
        raise UserError("every unlabelled example is a copy of a labelled one")
    if name := learner.untestable_class:
        raise UserError(
            f"the labelled examples of {name!r} are all copies, or of one group, so none can be "
            "held out to test on; label one that differs"
        )
    test_rows, test_copies = _test_rows(test or data, test is not None, learner)

    features = extractor.features(data.sources)[:, 0]
    examples, copies, validation, best, models = learner.select(
        candidates, features, fit_all=len(test_rows) > 0
    )
    assert validation
    tested = None
    if len(test_rows):
        tested = _test(models, test or data, test_rows, None if test else features[test_rows])

    probabilities = models[best].probabilities(data.sources, features)
    outliers = find_outliers(examples, copies)
    to_label = worth_labelling(examples.features[-len(pool) :], probabilities[pool].astype("f"))
    return Comparison(
        verdict=judge(validation, tested),
        validation=validation,
        test=tested,
        model=models[best],
        probabilities=probabilities,
        pool=pool,
        outliers=outliers._replace(rows=rows[outliers.rows]),
        to_label=pool[to_label],
        duplicates=_duplicates(data, rows, copies),
        test_copies=test_copies,
    )


def _test_rows(test: UserDataset, is_separate: bool, learner: Learner) -> tuple[Rows, int]:
    """The rows to test on, and how many are left out as copies or as of a training group."""
    learnt = {key[row] for key in (learner.digests, learner.groups) for row in learner.rows} - {""}
    meant = test.for_testing | (is_separate and not test.for_testing.any())
    rows = np.flatnonzero(meant & (test.labels(learner.classes) != UNLABELLED))
    digests = test.inspection.digests
    fresh = np.array([r for r in rows if learnt.isdisjoint([digests[r], test.groups[r]])], int)
    if is_separate and len(fresh) < 2:
        raise UserError(
            f"{test.path} has no labelled examples that the training data lacks"
            + (", or whose group it lacks" if test.schema.group else "")
        )
    return fresh, len(rows) - len(fresh)


def _test(
    models: dict[Candidate, Model], test: UserDataset, rows: Rows, features: Floats | None
) -> HeldOutPredictions:
    sources, frozen = [test.sources[row] for row in rows], next(iter(models.values()))
    if features is None:
        features = frozen.extractor.features(sources)[:, 0]
    logits = {k: each.logits(sources, features)[None].astype("f") for k, each in models.items()}
    groups = connected_groups(test.groups, test.inspection.digests)
    return HeldOutPredictions(logits, test.labels(frozen.classes)[rows], groups[rows])


def _duplicates(data: UserDataset, rows: Rows, copies: Rows) -> list[list[int]]:
    """Sets of copies, those with conflicting labels first."""
    near = np.zeros(len(data.examples), int)
    near[rows] = 1 + copies
    sets = defaultdict(list)
    for row, number in enumerate(connected_groups(data.inspection.digests, near)):
        sets[number].append(row)
    found = (each for each in sets.values() if len(each) > 1)
    return sorted(found, key=lambda each: len({data.examples[r].label for r in each} - {None}) < 2)

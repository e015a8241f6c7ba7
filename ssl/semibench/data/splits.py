"""Dividing a store's rows into labelled, unlabelled, validation and test sets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from semibench.common.errors import UserError
from semibench.common.files import atomic, verified_digest
from semibench.data.examples import Part
from semibench.data.long_tails import class_sizes
from semibench.data.pools import unlabelled_pool
from semibench.data.store import (
    OTHER_CLASS,
    UNLABELLED,
    GroundTruth,
    Rows,
    read_manifest,
    read_truth,
    renumbered,
)
from semibench.study.settings.split import SplitOptions, SplitSpec
from semibench.study.workspace import Workspace

DEFAULT_TEST_SHARE = 0.2
# Oliver et al.'s code draws these numbers of labels per class in turn, from one generator.
OLIVER_BUDGETS = (10, 25, 50, 100, 200, 400, 800)


@dataclass(frozen=True)
class Split:
    """Rows of the store, and the only labels that training is given."""

    # The store's numbers of the task's classes. Labels are positions in this list.
    classes: Rows
    labelled: Rows
    labels: Rows
    unlabelled: Rows
    validation: Rows
    validation_labels: Rows
    test: Rows
    # The test examples of the classes that the task leaves out.
    unseen: Rows = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def read(cls, path: Path, data_digest: str) -> Self:
        with np.load(path) as file:
            arrays = dict(file)
        if arrays.pop("data_digest") != data_digest:
            raise UserError(f"{path} was drawn from other data; delete it to draw it again")
        return cls(**arrays)

    def write(self, path: Path, data_digest: str) -> None:
        with atomic(path) as stream:
            np.savez_compressed(stream, data_digest=data_digest, **vars(self))


def write_splits(specs: Sequence[SplitSpec], workspace: Workspace) -> None:
    """Draw those splits of one dataset that do not exist yet."""
    store = workspace.store(specs[0].dataset)
    digest = verified_digest(store)
    truth, classes = read_truth(store), read_manifest(store).classes
    for spec in specs:
        if not workspace.split(spec).exists():
            try:
                split = draw_split(truth, classes, spec)
            except UserError as error:
                raise UserError(f"{spec.dataset.name}: {error}") from None
            split.write(workspace.split(spec), digest)


def draw_split(truth: GroundTruth, names: Sequence[str], spec: SplitSpec) -> Split:
    options = spec.options
    classes = np.array([each for each in range(len(names)) if each not in options.left_out], int)
    if len(classes) < 2 or len(classes) + len(options.left_out) > len(names):
        raise UserError(
            f"`without` takes positions from 0 to {len(names) - 1}, and must leave two classes"
        )
    labels = renumbered(truth.labels, classes)
    training, validation, test = hold_out(truth, options)
    unseen = test[labels[test] == OTHER_CLASS]
    validation, test = (rows[labels[rows] >= 0] for rows in (validation, test))
    labelled = _draw_labelled(truth, training, classes, names, spec)
    others = np.setdiff1d(training, labelled)
    if options.extra == "unlabelled":
        others = _without_copies(truth, np.flatnonzero(truth.parts == Part.EXTRA), test, options)
        others = _without_copies(truth, others, validation, options)
    return Split(
        classes=classes,
        labelled=labelled,
        labels=labels[labelled],
        unlabelled=unlabelled_pool(labelled, others, truth.labels, classes, names, spec),
        validation=validation,
        validation_labels=labels[validation],
        test=test,
        unseen=unseen,
    )


def _draw_labelled(
    truth: GroundTruth, training: Rows, classes: Rows, names: Sequence[str], spec: SplitSpec
) -> Rows:
    """Repeats the random draws of each paper's code, so that a seed selects the same rows."""
    rows = training[truth.labels[training] != UNLABELLED]
    counts = np.bincount(truth.labels[rows], minlength=len(names))[classes]
    own_names, imbalance = [names[each] for each in classes], spec.options.imbalance or 1
    sizes: Iterable[int | None]
    if abs(imbalance) > 1:
        per_class, sizes = None, _long_tailed_labels(counts, own_names, spec.labels, imbalance)
    else:
        per_class = _labels_per_class(counts, own_names, spec.labels)
        sizes = [per_class] * len(classes)
    generator = np.random.RandomState(spec.seed)
    if spec.options.shuffle_pool:
        rows = rows[generator.permutation(len(rows))]
    by_class = rows[np.argsort(truth.labels[rows], kind="stable")]
    ends = np.bincount(truth.labels[rows], minlength=len(names)).cumsum()
    members = dict(enumerate(np.split(by_class, ends[:-1])))
    order, draws = list(members), 1
    if spec.options.recipe == "oliver":
        order = list(dict.fromkeys(truth.labels[rows].tolist()))
        draws += OLIVER_BUDGETS.index(per_class) if per_class in OLIVER_BUDGETS else 0
    for _ in range(draws):
        chosen = {each: generator.permutation(members[each]) for each in order}
    return np.concatenate([chosen[each][:size] for each, size in zip(classes, sizes, strict=True)])


def _long_tailed_labels(
    counts: Rows, names: Sequence[str], budget: int | str, imbalance: float
) -> Rows:
    sizes = class_sizes(
        "labels", budget if isinstance(budget, int) else None, imbalance, counts, names
    )
    if not sizes.all():
        raise UserError(
            f"`labels: {budget}` at an imbalance of {imbalance:g} leaves "
            f"{names[int(sizes.argmin())]!r} without a label"
        )
    return sizes


def _labels_per_class(counts: Rows, names: Sequence[str], budget: int | str) -> int | None:
    """`None` means that every labelled example is used."""
    per_class = budget // len(names) if isinstance(budget, int) and budget != counts.sum() else None
    if per_class is not None and per_class * len(names) != budget:
        raise UserError(
            f"`labels` is a total, and {budget} cannot be shared equally among {len(names)} classes"
        )
    if counts.min() < (per_class or 1):
        raise UserError(
            f"`labels: {budget}` needs {per_class or 1} of each class, "
            f"but {names[int(counts.argmin())]!r} has {counts.min()} to train on"
        )
    return per_class


def hold_out(truth: GroundTruth, options: SplitOptions) -> tuple[Rows, Rows, Rows]:
    """The training, validation and test rows. They are the same for every seed and budget."""
    training, validation, test, extra = (np.flatnonzero(truth.parts == part) for part in Part)
    if options.extra == "train":
        training = np.concatenate([training, extra])
    if options.test or not len(test):
        share = options.test or DEFAULT_TEST_SHARE
        count = round(share * np.sum(truth.labels[training] != UNLABELLED))
        training, test = _set_aside(truth, training, max(count, 1), stratified=True)
    training, validation = (
        _without_copies(truth, r, test, options) for r in (training, validation)
    )
    if options.recipe == "oliver":
        training = training[np.random.RandomState(0).permutation(len(training))]
    if options.validation is None:
        return _without_copies(truth, training, validation, options), validation, test
    return *_set_aside(truth, training, options.validation, options.recipe == "usb"), test


def _without_copies(truth: GroundTruth, rows: Rows, held_out: Rows, options: SplitOptions) -> Rows:
    if options.keep_copies:
        return rows
    return rows[~np.isin(truth.contents[rows], truth.contents[held_out])]


def _set_aside(truth: GroundTruth, rows: Rows, count: int, stratified: bool) -> tuple[Rows, Rows]:
    """Take about `count` labelled rows. Duplicates and a recording's clips stay together."""
    labelled = rows[truth.labels[rows] != UNLABELLED]
    if count >= len(labelled):
        raise UserError(f"cannot set aside {count} of {len(labelled)} labelled examples")
    candidates = labelled[np.sort(np.unique(truth.contents[labelled], return_index=True)[1])]
    count = max(min(count, 1), round(count * len(candidates) / len(labelled)))
    picks = np.arange(count)
    if stratified:
        # Evenly spaced picks from a list that is sorted by class, and random within each class.
        candidates = np.random.RandomState(0).permutation(candidates)
        candidates = candidates[np.argsort(truth.labels[candidates], kind="stable")]
        picks = (2 * picks + 1) * len(candidates) // (2 * max(count, 1))
    taken = np.isin(truth.contents[rows], truth.contents[candidates[picks]])
    return rows[~taken], np.sort(rows[taken & (truth.labels[rows] != UNLABELLED)])

"""Choosing the unlabelled pool: its size, its class imbalance and its class mismatch."""

from collections.abc import Mapping, Sequence

import numpy as np

from semibench.common.errors import UserError
from semibench.data.long_tails import checked_size, class_sizes
from semibench.data.store import UNLABELLED, Rows
from semibench.study.settings.split import SplitOptions, SplitSpec


def unlabelled_pool(
    labelled: Rows, others: Rows, labels: Rows, classes: Rows, names: Sequence[str], spec: SplitSpec
) -> Rows:
    """`labels` and `classes` number classes as the store does. One seed gives nested pools."""
    options, generator = spec.options, np.random.default_rng(spec.seed)
    rows = generator.permutation(others)
    if abs(imbalance := options.pool_imbalance or options.imbalance or 1) > 1:
        members = {names[each]: rows[labels[rows] == each] for each in classes}
        surplus = _surplus_rows(members, imbalance, UNLABELLED in labels[rows], options)
        # Shuffled again, because a small class has kept only rows that came early.
        rows = generator.permutation(rows[~np.isin(rows, surplus)])
    if options.mismatch is None:
        rows = rows[np.isin(labels[rows], [*classes, UNLABELLED])]
    if isinstance(options.mismatch, float):
        rows = _mismatched(rows, labels, classes, options.mismatch, options)
    else:
        rows = rows[: checked_size("unlabelled", options.unlabelled, len(rows))]
    if not len(rows) and not options.labelled_in_pool:
        raise UserError("no example is left to be unlabelled")
    # In the store's order, not by class: or a row's position would leak its label.
    return np.concatenate([labelled, np.sort(rows)]) if options.labelled_in_pool else np.sort(rows)


def _surplus_rows(
    members: Mapping[str, Rows], imbalance: float, has_unknown: bool, options: SplitOptions
) -> Rows:
    """The rows to drop so that the classes' sizes form a long tail."""
    # If the pool also has rows of unknown or other classes, the caller cuts it to size instead.
    total = None if has_unknown or options.mismatch is not None else options.unlabelled
    available = np.array([len(each) for each in members.values()])
    sizes = class_sizes("unlabelled", total, imbalance, available, list(members))
    if not (sizes.all() or has_unknown):
        raise UserError(
            f"a pool with an imbalance of {imbalance:g} would have no example of "
            f"{list(members)[sizes.argmin()]!r}; `pool_imbalance: 1` leaves the pool as it is"
        )
    return np.concatenate([each[size:] for each, size in zip(members.values(), sizes, strict=True)])


def _mismatched(
    rows: Rows, labels: Rows, classes: Rows, share: float, options: SplitOptions
) -> Rows:
    """Examples of other classes replace those of the task's, or join them."""
    left_out = sorted(options.left_out)
    replaces = options.mismatch_mode == "replace"
    if count := options.mismatch_classes:
        swapped = round(share * count)
        if count > min(len(classes), len(left_out)) or abs(swapped - share * count) > 1e-6:
            raise UserError(
                f"`mismatch_classes: {count}` needs that many classes in the task and out of it, "
                f"and a `mismatch` that is a multiple of 1/{count}"
            )
        # Of the task's last `count` classes, the first `swapped` give way to left-out classes.
        present = [*classes[-count:][swapped * replaces :], *left_out[:swapped]]
        rows = rows[np.isin(labels[rows], present)]
        return rows[: checked_size("unlabelled", options.unlabelled, len(rows))]
    own, other = (rows[np.isin(labels[rows], each)] for each in (classes, left_out))
    # A size that is possible at every share, so that a sweep over shares keeps it constant.
    size = checked_size("unlabelled", options.unlabelled, min(len(own), len(other)))
    swapped = round(share * size)
    return np.concatenate([own[swapped * replaces : size], other[:swapped]])

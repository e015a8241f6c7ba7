"""Class sizes that fall off exponentially, as the papers on imbalanced learning have them."""

import bisect
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from semibench.common.errors import UserError
from semibench.data.store import Rows


def long_tail(largest: int, imbalance: float, classes: int) -> Rows:
    """Class c of C gets ⌊largest / imbalance^(c / (C − 1))⌋. A negative imbalance reverses it."""
    sizes = largest / abs(imbalance) ** np.linspace(0, 1, classes)
    return np.asarray(sizes + 1e-9, np.int64)[:: 1 if imbalance > 0 else -1]


def tail_of_total(total: int, imbalance: float, classes: int) -> Rows:
    """Class sizes that sum to `total`. What rounding leaves goes to the next classes to grow."""
    largest = _last_up_to(total, lambda size: long_tail(size, imbalance, classes).sum() <= total)
    sizes, larger = (long_tail(each, abs(imbalance), classes) for each in (largest, largest + 1))
    sizes[np.flatnonzero(larger > sizes)[: total - sizes.sum()]] += 1
    return sizes[:: 1 if imbalance > 0 else -1]


def tail_within(available: Rows, imbalance: float) -> Rows:
    """The largest class sizes of this imbalance that the available examples allow."""
    tail = partial(long_tail, imbalance=imbalance, classes=len(available))
    return tail(_last_up_to(int(available.max()), lambda size: all(tail(size) <= available)))


def _last_up_to(limit: int, fits: Callable[[int], bool | np.bool_]) -> int:
    """The largest number from 0 to `limit` that fits, by binary search."""
    return bisect.bisect(range(limit + 1), False, key=lambda size: not fits(size)) - 1


def checked_size(key: str, wanted: int | None, available: int) -> int:
    """How many examples the setting `key` asks for. `None` asks for all."""
    if wanted and wanted > available:
        raise UserError(f"`{key}` asks for {wanted:,} examples, and there are {available:,}")
    return wanted or available


def class_sizes(
    key: str, total: int | None, imbalance: float, available: Rows, names: Sequence[str]
) -> Rows:
    """`total` is the value of the setting `key`, or `None` for as many examples as possible."""
    checked_size(key, total, int(available.sum()))
    sizes = (
        tail_of_total(total, imbalance, len(names)) if total else tail_within(available, imbalance)
    )
    for name, size, limit in zip(names, sizes, available, strict=True):
        if size > limit:
            raise UserError(
                f"`{key}: {total}` at an imbalance of {imbalance:g} needs {size:,} of {name!r}, "
                f"and there are {limit:,}"
            )
    return sizes

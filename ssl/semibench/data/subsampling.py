"""Checking how many examples a reader found, and keeping a seeded number of each class."""

import dataclasses
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError
from semibench.data.examples import PARTS, Example, Part
from semibench.study.settings.dataset import DatasetSpec

DROPPED = -1


def counted(examples: Iterable[Example], dataset: DatasetSpec) -> Iterator[Example]:
    """Yield the examples, then raise an error if their numbers are not `dataset.expected`."""
    found: Counter[str] = Counter()
    for example in examples:
        found[example.part_name] += 1
        yield example
    if dataset.expected and found != Counter(dataset.expected):
        wanted, got = (
            ", ".join(f"{count:,} {part}" for part, count in sorted(counts.items()))
            for counts in (dataset.expected, found)
        )
        raise UserError(
            f"{dataset.name} should have {wanted} examples, but its files hold {got}; "
            "if they are meant to be incomplete, set `dataset.expected: null`"
        )


def draw_sample(examples: Iterable[Example], dataset: DatasetSpec) -> NDArray[np.int8]:
    """Each example's `Part` in the sample, or `DROPPED`. Larger samples contain smaller ones."""
    wanted: dict[str, int] = {str(part): count for part, count in (dataset.sample or {}).items()}
    groups: dict[tuple[str, str | None], array[int]] = defaultdict(lambda: array("q"))
    for position, example in enumerate(examples):
        groups[example.part_name, example.label].append(position)
    has_validation = any(part == "validation" for part, _ in groups)
    for part in wanted.keys() - {"validation", *(part for part, _ in groups)}:
        raise UserError(f"dataset.sample: {dataset.name} has no {part} part of its own")
    parts = np.full(sum(map(len, groups.values())), DROPPED, np.int8)
    ranks = np.random.RandomState(0).permutation(len(parts))
    for (part, label), positions in groups.items():
        shuffled = np.asarray(positions)[np.argsort(ranks[positions])]
        moved = wanted.get("validation", 0) if part == "train" and not has_validation else 0
        end = moved + wanted.get(part, 0)
        if end > len(shuffled):
            raise UserError(
                f"dataset.sample needs {end} {part} examples of each class of {dataset.name}, "
                f"but {label or part!r} has {len(shuffled)}"
            )
        parts[shuffled[:moved]] = Part.VALIDATION
        parts[shuffled[moved : end if part in wanted else None]] = PARTS[part]
    return parts


def sampled(examples: Iterable[Example], parts: NDArray[np.int8]) -> Iterator[Example]:
    for example, part in zip(examples, parts.tolist(), strict=True):
        if part != DROPPED:
            yield example if part == example.part else dataclasses.replace(example, part=Part(part))

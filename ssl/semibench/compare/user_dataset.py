"""A user's data in memory, checked for whether it can answer the question."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from semibench.common.errors import UserError, unknown
from semibench.data.examples import UNLABELLED_NAMES, class_order, spelt_twice
from semibench.data.sources.schema import Item, Schema, Source
from semibench.data.sources.table_columns import listed
from semibench.data.sources.user_data import read_items
from semibench.data.store import UNLABELLED, Rows

MOST_CLASSES, MOST_CLASSES_SHOWN = 1000, 20
NOUNS = {"image": "images", "text": "texts", "audio": "clips", "features": "rows of numbers"}


@dataclass(frozen=True)
class Collection:
    path: Path
    reading: Schema
    everything: list[Item]

    @classmethod
    def read(cls, path: Path, reading: Schema) -> Self:
        def meant(label: str | None) -> str | None:
            is_none = label in reading.unlabelled or (label or "").casefold() in UNLABELLED_NAMES
            return None if is_none else label

        return cls(
            path, reading, [e._replace(label=meant(e.label)) for e in read_items(path, reading)]
        )

    @cached_property
    def items(self) -> list[Item]:
        """Those that have an input."""
        return [each for each in self.everything if each.source is not None]

    @cached_property
    def sources(self) -> list[Source]:
        return [each.source for each in self.everything if each.source is not None]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of labelled training examples of each class, in the order of the classes."""
        found = Counter(each.label for each in self.items if each.label and not each.for_testing)
        return {name: found[name] for name in class_order(found)}

    @cached_property
    def unlabelled(self) -> int:
        return sum(each.label is None and not each.for_testing for each in self.items)

    def labels(self, classes: Sequence[str]) -> Rows:
        # pandas writes 1 as 1.0 in a column with gaps, which a test set's column lacks.
        numbers = {name.removesuffix(".0"): number for number, name in enumerate(classes)}

        def number(item: Item) -> int:
            if item.label and item.label.removesuffix(".0") not in numbers:
                raise UserError(f"{self.place(item)}: {unknown('class', item.label, classes)}")
            return numbers[item.label.removesuffix(".0")] if item.label else UNLABELLED

        return np.array(list(map(number, self.items)))

    def place(self, item: Item) -> str:
        return str(self.path / item.id) if self.path.is_dir() else f"{self.path}, row {item.id}"

    def description(self) -> Iterator[str]:
        reading, counts = self.reading, self.counts
        tests = sum(each.for_testing for each in self.items)
        parts = [f"{sum(counts.values()):,} labelled", f"{self.unlabelled:,} unlabelled"]
        parts += [f"{tests:,} to test on"] if tests else []
        yield f"Found {len(self.items):,} {NOUNS[reading.modality]}: {', '.join(parts)}."
        classes = [f"{name} ({count:,})" for name, count in counts.items()]
        if len(classes) > MOST_CLASSES_SHOWN:
            classes[MOST_CLASSES_SHOWN:] = ["and more"]
        yield f"{len(counts):,} classes: {', '.join(classes)}."
        if reading.label:
            columns = f"Labels are in {reading.label!r}, and inputs in {listed(reading.inputs)}"
            yield columns + (f", on the sheet {reading.sheet!r}." if reading.sheet else ".")
        if reading.group:
            yield f"Groups are in {reading.group!r}."
        if reading.left_out:
            yield f"Not used: {listed(reading.left_out)}."
        if empty := [each.id for each in self.everything if each.source is None]:
            yield f"Rows with no input get no prediction: {listed(empty)}."
        if reading.modality == "features" and (gaps := np.isnan(np.array(self.sources)).sum()):
            yield f"Missing numbers are taken as their column's mean: {gaps:,} of them."

    def check(self) -> None:
        names = list(self.counts)
        if pair := spelt_twice(names):
            raise UserError(
                f"{self.path} has the labels {pair[0]!r} and {pair[1]!r}; spell them alike, or "
                "make them differ more if they are two classes"
            )
        if len(names) < 2:
            found = f"only the class {names[0]!r}" if names else "no labelled example"
            raise UserError(f"{self.path} has {found}; label examples of two classes or more")
        if len(names) > MOST_CLASSES:
            raise UserError(
                f"{self.path} has {len(names):,} different labels, and the limit is "
                f"{MOST_CLASSES:,} classes; does --label name the right column?"
            )
        if single := [each for each in self.items if self.counts.get(each.label or "") == 1]:
            raise UserError(
                f"only one example has the label {single[0].label!r} ({self.place(single[0])})"
                + (f", and so it is with {len(single) - 1:,} more labels" if single[1:] else "")
                + "; testing a class takes two, so label another, or correct or remove this one"
            )
        if not self.unlabelled:
            how = (
                "put them loose in the folder, or in a folder named unlabelled"
                if self.path.is_dir()
                else f"leave their labels empty, or name with --unlabelled which label stands "
                f"for none: {listed(names)}"
            )
            raise UserError(
                f"{self.path} has no unlabelled examples, so there is nothing to compare; {how}"
            )

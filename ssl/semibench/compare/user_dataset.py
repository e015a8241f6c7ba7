"""A user's data in memory, checked for whether it can answer the question."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError, listed, unknown
from semibench.compare.inspection import Inspection, inspect
from semibench.data.examples import (
    Example,
    Part,
    Source,
    class_order,
    spelt_twice,
)
from semibench.data.sources.schema import Schema
from semibench.data.sources.user_data import read_examples
from semibench.data.store import UNLABELLED, Rows

MOST_CLASSES, MOST_CLASSES_SHOWN = 1000, 20
NOUNS = {"image": "images", "text": "texts", "audio": "clips", "features": "rows of numbers"}


@dataclass(frozen=True)
class UserDataset:
    path: Path
    schema: Schema
    # With the rows that have no input.
    rows: list[Example]

    @classmethod
    def read(cls, path: Path, schema: Schema) -> Self:
        return cls(path, schema, list(read_examples(path, schema)))

    @cached_property
    def examples(self) -> list[Example]:
        return [each for each in self.rows if each.has_input]

    @cached_property
    def sources(self) -> list[Source]:
        return [each.source for each in self.examples]

    @cached_property
    def groups(self) -> list[str]:
        return [each.group for each in self.examples]

    @cached_property
    def for_testing(self) -> NDArray[np.bool_]:
        return np.array([each.part is Part.TEST for each in self.examples])

    @cached_property
    def inspection(self) -> Inspection:
        return inspect(self.sources, self.schema.modality)

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of labelled training examples of each class, in the order of the classes."""
        found = Counter(
            each.label for each in self.examples if each.label and each.part is Part.TRAIN
        )
        return {name: found[name] for name in class_order(found)}

    @cached_property
    def unlabelled(self) -> int:
        return sum(each.label is None and each.part is Part.TRAIN for each in self.examples)

    def labels(self, classes: Sequence[str]) -> Rows:
        # pandas writes 1 as 1.0 in a column with gaps, which a test set's column lacks.
        numbers = {name.removesuffix(".0"): number for number, name in enumerate(classes)}

        def number(example: Example) -> int:
            if example.label and example.label.removesuffix(".0") not in numbers:
                raise UserError(
                    f"{self.place(example)}: {unknown('class', example.label, classes)}"
                )
            return numbers[example.label.removesuffix(".0")] if example.label else UNLABELLED

        return np.array(list(map(number, self.examples)))

    def place(self, example: Example) -> str:
        return (
            str(self.path / example.name)
            if self.path.is_dir()
            else f"{self.path}, row {example.name}"
        )

    def description(self) -> Iterator[str]:
        schema, counts = self.schema, self.counts
        tests = self.for_testing.sum()
        parts = [f"{sum(counts.values()):,} labelled", f"{self.unlabelled:,} unlabelled"]
        parts += [f"{tests:,} to test on"] if tests else []
        yield f"Found {len(self.examples):,} {NOUNS[schema.modality]}: {', '.join(parts)}."
        classes = [f"{name} ({count:,})" for name, count in counts.items()]
        if len(classes) > MOST_CLASSES_SHOWN:
            classes[MOST_CLASSES_SHOWN:] = ["and more"]
        yield f"{len(counts):,} classes: {', '.join(classes)}."
        if schema.label:
            columns = f"Labels are in {schema.label!r}, and inputs in {listed(schema.inputs)}"
            yield columns + (f", on the sheet {schema.sheet!r}." if schema.sheet else ".")
        if schema.group:
            yield f"Groups are in {schema.group!r}."
        if schema.left_out:
            yield f"Not used: {listed(schema.left_out)}."
        if empty := [each.name for each in self.rows if not each.has_input]:
            yield f"Rows with no input get no prediction: {listed(empty)}."
        if schema.modality == "features" and (gaps := np.isnan(np.array(self.sources)).sum()):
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
        if single := [each for each in self.examples if self.counts.get(each.label or "") == 1]:
            raise UserError(
                f"only one example has the label {single[0].label!r} ({self.place(single[0])})"
                + (
                    f", and the same holds for {len(single) - 1:,} more labels"
                    if single[1:]
                    else ""
                )
                + "; each class needs two, so label another, or correct or remove this one"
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

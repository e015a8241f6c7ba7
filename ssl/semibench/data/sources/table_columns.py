"""Inferring from a sample of a table which columns hold its labels and its inputs."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from semibench.common.errors import UserError, listed
from semibench.data.examples import folders_by_depth
from semibench.data.sources.folders import modality_of
from semibench.data.sources.schema import ReadOptions, Schema
from semibench.data.sources.table_header import Table, folded
from semibench.data.sources.table_numbers import MISSING, decimal_mark, numbers_in, parse_number

LABEL_NAMES = ("label", "labels", "class", "category", "target", "y")
INPUT_NAMES = re.compile(
    r"text|sentence|review|comment|message|content|body|tweet|image|audio|(file ?)?(path|name)?"
)
ID_NAMES = re.compile(r"|(.* )?(id|uuid)|index|idx|row|no\.?|#|unnamed: \d+| ?index level \d+ ?")
# As `--input`, it stands for every column of numbers.
ALL_NUMBERS = "numbers"
SAMPLED_ROWS, SAMPLED_CELLS = 2000, 200_000
MOST_CATEGORIES = 100

Kind = Literal["useless", "numbers", "paths", "texts", "words"]


@dataclass(frozen=True)
class ColumnSample:
    name: str
    cells: Sequence[str]

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.lower() not in MISSING]

    @cached_property
    def kind(self) -> Kind:
        def mostly(found: Iterator[object]) -> bool:
            return 2 * sum(map(bool, found)) > len(self.filled)

        if len(set(self.filled)) < min(2, len(self.cells)):
            return "useless"
        if mostly(each.startswith(("{'", "b'", 'b"')) for each in self.filled):  # records, or bytes
            return "useless"
        firsts = (numbers_in(each)[0] for each in self.filled)
        if mostly(any(parse_number(c, mark) is not None for mark in ".,") for c in firsts):
            return "numbers"
        if mostly(map(modality_of, self.filled)):
            return "paths"
        # Codes and dates have few letters, and Chinese has no spaces.
        phrases = (c for c in self.filled if " " in c or not c.isascii())
        is_prose = mostly(2 * sum(map(str.isalpha, c[:200])) > len(c[:200]) for c in phrases)
        return "texts" if is_prose and 2 * len(set(self.filled)) > len(self.filled) else "words"

    @property
    def identifies_rows(self) -> bool:
        """In a table that is sorted by class, such a column would give the labels away."""
        if self.kind in ("paths", "texts"):
            return False
        counted = [int(cell) for cell in self.filled if cell.isdecimal() and len(cell) < 18]
        steps = np.diff(counted) if len(counted) == len(self.cells) else np.zeros(1)
        # A measurement that a table is sorted by has ties, or steps of many sizes.
        counts_up = len(steps) > 4 and steps.min() > 0 and np.median(steps) <= 1.2 * steps.min()
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        return bool(counts_up or ID_NAMES.fullmatch(folded(words)))

    @property
    def looks_like_labels(self) -> bool:
        labels = [cell for cell in self.cells if cell]
        return len(labels) < len(self.cells) and 2 <= len(set(labels)) <= len(labels) / 2


def sample_columns(table: Table) -> list[ColumnSample]:
    """Evenly spaced rows, since a table may be sorted."""
    limit = max(100, min(SAMPLED_ROWS, SAMPLED_CELLS // len(table.columns)))
    kept, stride = [], 1
    for number, (_, cells) in enumerate(table.rows()):
        if number % stride == 0:
            kept.append(cells)
            if len(kept) == 2 * limit:
                kept, stride = kept[::2], 2 * stride
    if not kept:
        raise UserError(f"{table.file} has no rows under its header")
    return list(map(ColumnSample, table.columns, zip(*kept, strict=True)))


def table_schema(table: Table, options: ReadOptions, with_labels: bool) -> Schema:
    columns = sample_columns(table)
    label = _label(table, columns, options.label) if with_labels else None
    group = columns[table.position(options.group)] if options.group else None
    others = [each for each in columns if each is not label and each is not group]
    usable = [each for each in others if _may_be_input(each, label, options.unlabelled)]
    inputs = _named(table, columns, usable, options.inputs) or _guessed(table, usable)
    if any(each is label for each in inputs):
        raise UserError("the column of the labels cannot be an --input too")
    if (kinds := {each.kind for each in inputs}) == {"useless"}:
        raise UserError(f"{inputs[0].name!r} holds no texts, paths or numbers that differ")
    found: dict[str, object] = {"modality": "text"}
    if "paths" in kinds:
        if len(inputs) > 1:
            raise UserError("a column of file paths must be the only --input")
        if not folder_of_files(table.file, options.files, inputs[0].filled):
            raise UserError(
                f"{table.file}: there is no file {inputs[0].filled[0]} near it; correct the paths "
                f"in {inputs[0].name!r}, or name other columns with --input"
            )
        modality = next(filter(None, map(modality_of, inputs[0].filled)))
        found = {"modality": modality, "cells": "paths"}
    elif "numbers" in kinds and "texts" not in kinds:
        words = [each.name for each in inputs if each.kind == "words"]
        found = {"modality": "features", "categories": {n: _categories(table, n) for n in words}}
        found["decimal_mark"] = decimal_mark(cell for each in inputs for cell in each.cells)
    found |= {
        "label": label and label.name,
        "inputs": [each.name for each in inputs],
        "left_out": [e.name for e in others if e.name and all(e is not each for each in inputs)],
        "sheet": table.sheet,
    }
    if found["modality"] == "features":  # so that the order of the columns changes nothing
        found["inputs"] = sorted((each.name for each in inputs), key=folded)
    return Schema.parse(options.model_dump() | found)


def folder_of_files(table: Path, stated: str, names: Sequence[str]) -> Path | None:
    """Where a table's relative paths start: in the stated folder, beside it, or near it."""
    some = names[:: 1 + len(names) // 10]
    for folders in chain([[table.parent / stated]], folders_by_depth(table.parent)):
        found = [each for each in folders if any(file_in(each, name).is_file() for name in some)]
        if len(found) > 1:
            raise UserError(
                f"both {found[0]} and {found[1]} hold the table's files; give longer paths"
            )
        if found:
            return found[0]
    return None


def file_in(folder: Path, name: str) -> Path:
    """By a path that may be from Windows, and whose accents macOS may have stored apart."""
    file = folder / name.replace("\\", "/")
    decomposed = folder / unicodedata.normalize("NFD", name.replace("\\", "/"))
    return decomposed if decomposed != file and decomposed.exists() else file


def _label(table: Table, columns: list[ColumnSample], name: str | None) -> ColumnSample:
    if name or "label" in table:
        return columns[table.position(name or "label")]
    named = [each for each in columns if folded(each.name) in LABEL_NAMES]
    with_gaps = [each for each in columns if each.looks_like_labels]
    # `y` is as often a coordinate.
    if len(named) == 1 and (folded(named[0].name) != "y" or named[0].looks_like_labels):
        return named[0]
    if len(with_gaps) == 1 and with_gaps[0].kind != "numbers":
        return with_gaps[0]
    raise UserError(
        f"{table.file}: say which column holds the labels with --label; its header has "
        f"{listed(table.columns)} (if those are no names, add a header)"
    )


def _may_be_input(
    column: ColumnSample, label: ColumnSample | None, unlabelled: Sequence[str]
) -> bool:
    if column.kind == "useless" or column.identifies_rows:
        return False
    pairs = set(zip(column.cells, label.cells, strict=True)) if label else set()
    beside_gaps = {cell for cell, own in pairs if not own or own in unlabelled}
    if len(beside_gaps) != 1:
        return True
    # It repeats the label if it is missing in the same rows, or has one value for each class.
    is_code = len(pairs) == len({own for _, own in pairs}) <= len(column.cells) / 2
    return not (is_code or beside_gaps.pop().lower() in MISSING)


def _named(
    table: Table, columns: list[ColumnSample], usable: list[ColumnSample], names: Sequence[str]
) -> list[ColumnSample]:
    chosen = []
    for name in names:
        meant = [
            each
            for each in (() if name in table else usable)
            if fnmatchcase(folded(each.name), folded(name))
            or (name, each.kind) == (ALL_NUMBERS, "numbers")
        ]
        chosen += meant or [columns[table.position(name)]]
    return list({table.position(each.name): each for each in chosen}.values())


def _guessed(table: Table, usable: list[ColumnSample]) -> list[ColumnSample]:
    numbers = [each for each in usable if each.kind == "numbers"]
    single = [each for each in usable if each.kind in ("paths", "texts")]
    named = [
        each
        for each in usable
        if each.kind != "numbers"
        and INPUT_NAMES.fullmatch(folded(each.name))
        and folded(each.name) != "name"
    ]
    if len(named) == 1 and (named[0] in single or not numbers):
        return named
    if bool(numbers) + len(single) == 1:
        return numbers or single
    if len(usable) == 1:
        return usable
    if not usable:
        raise UserError(f"{table.file} has no column of texts, file paths or numbers to learn from")
    choices = listed([each.name for each in single or usable])
    raise UserError(
        f"{table.file}: say what to learn from with --input, once for each column: {choices}"
        + (f"; or `--input {ALL_NUMBERS}` for its columns of numbers" if numbers else "")
    )


def _categories(table: Table, name: str) -> list[str]:
    position = table.position(name)
    values = {cells[position] for _, cells in table.rows()} - {""}
    if len(values) > MOST_CATEGORIES:
        raise UserError(
            f"{table.file}: beside numbers, a column may have {MOST_CATEGORIES} different words, "
            f"and {name!r} has {len(values):,}"
        )
    return sorted(values)

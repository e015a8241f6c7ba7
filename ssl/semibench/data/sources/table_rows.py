"""Turning a table's rows into examples. Studies, `compare` and `predict` all read tables here."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from semibench.common.errors import UserError
from semibench.data.examples import Example, Part, Source
from semibench.data.sources.schema import ReadOptions, Schema
from semibench.data.sources.table_columns import (
    LABEL_NAMES,
    file_in,
    folder_of_files,
    sample_columns,
)
from semibench.data.sources.table_formats import Record
from semibench.data.sources.table_header import Table
from semibench.data.sources.table_numbers import decimal_mark, numbers_in, parse_number
from semibench.data.store import Floats

# How a last row begins that is no example: it holds sums, or closes a block of Markdown.
FOOTERS = ("total", "total:", "totals", "grand total", "sum", "```")
UNIT = re.compile(r"-*|[(\[][^\s\d]{1,8}[)\]]")


def open_table(
    file: Path,
    options: ReadOptions,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
) -> Table:
    usual = set(LABEL_NAMES) - {"y"}  # which is also a way to say yes
    names = [*([options.label] if options.label else usual), *options.inputs, "text"]
    return Table(file, names, columns, delimiter, options.encoding)


def table_examples(
    table: Table, schema: Schema, files: Path | None = None
) -> Iterator[tuple[Example, list[str]]]:
    """Each example with its row's cells. Paths start from `files`, or from near the table.

    An example's name is its row's number from 1, not counting the header or empty rows.
    """
    inputs = list(map(table.position, schema.inputs))
    label, group = (table.position(n) if n else None for n in (schema.label, schema.group))
    source_of = _converter(table, schema, inputs, files)
    rows = _without_units_and_footer(table.rows(max(inputs) + 1), label)
    for number, (line, cells) in enumerate(rows, start=1):
        own = [cells[at] for at in inputs]
        try:
            source = source_of(own) if any(own) else ""
        except UserError as error:
            raise UserError(f"{table.file}, line {line}: {error}") from None
        named = None if label is None else schema.label_in(cells[label])
        member_of = "" if group is None else cells[group]
        yield Example(str(number), Part.TRAIN, named, source, group=member_of), cells


def _without_units_and_footer(rows: Iterator[Record], label: int | None) -> Iterator[Record]:
    """A last row that has the label of an earlier one is an example, however it begins."""
    rows, labels = itertools.dropwhile(lambda row: _states_units(row[1]), rows), set()
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        assert row
        own = "" if label is None else row[1][label]
        is_footer = not following and next(filter(None, row[1]), "").casefold() in FOOTERS
        if not is_footer or (own and own in labels):
            yield row
        labels.add(own)


def _states_units(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) > 1 and all(map(UNIT.fullmatch, cells))


def _converter(
    table: Table, schema: Schema, inputs: list[int], files: Path | None
) -> Callable[[Sequence[str]], Source]:
    if schema.modality == "text" and schema.cells == "values":
        return lambda cells: " ".join(filter(None, cells))
    sample, beside = sample_columns(table), table.file.parent
    if schema.cells == "paths":
        folder = files or folder_of_files(beside, sample[inputs[0]].filled) or beside
        return lambda cells: file_in(folder, cells[0])
    mark = decimal_mark((cell for at in inputs for cell in sample[at].cells), schema.decimal_mark)
    return lambda cells: feature_vector(cells, schema, mark)


def feature_vector(cells: Sequence[str], schema: Schema, mark: str = ".") -> Floats:
    values: list[float] = []
    for name, cell in zip(schema.inputs, cells, strict=True):
        if name in schema.categories:
            values += (cell == each for each in schema.categories[name])
            continue
        for number in numbers_in(cell):
            if (value := parse_number(number, mark)) is None:
                raise UserError(
                    f"{name!r} is {number[:40]!r}, which is no finite number like 1{mark}5; "
                    "correct it, or leave it empty"
                )
            values.append(value)
    return np.array(values, np.float32)

"""The items of a table."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from semibench.common.errors import UserError
from semibench.data.sources.schema import Item, ReadOptions, Schema, Source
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
ENDINGS = ("total", "total:", "totals", "grand total", "sum", "```")
UNIT = re.compile(r"-*|[(\[][^\s\d]{1,8}[)\]]")


def open_table(file: Path, hints: ReadOptions) -> Table:
    usual = set(LABEL_NAMES) - {"y"}  # which is also a way to say yes
    names = [*([hints.label] if hints.label else usual), *hints.inputs, "text"]
    return Table(file, names, encoding=hints.encoding)


def table_items(table: Table, reading: Schema) -> Iterator[Item]:
    """A row's id is its number from 1, not counting the header or empty rows."""
    inputs = list(map(table.position, reading.inputs))
    label, group = (table.position(n) if n else None for n in (reading.label, reading.group))
    source_of = _converter(table, reading, inputs)
    for number, (line, cells) in enumerate(_examples(table.rows(max(inputs) + 1)), start=1):
        own = [cells[at] for at in inputs]
        try:
            source = source_of(own) if any(own) else None
        except UserError as error:
            raise UserError(f"{table.file}, line {line}: {error}") from None
        named = None if label is None else cells[label] or None
        yield Item(str(number), source, named, "" if group is None else cells[group])


def _examples(rows: Iterator[Record]) -> Iterator[Record]:
    """Without a row of units under the header, or one of the `ENDINGS`."""
    rows = itertools.dropwhile(lambda row: _states_units(row[1]), rows)
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        if row and (following or next(filter(None, row[1]), "").casefold() not in ENDINGS):
            yield row


def _states_units(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) > 1 and all(map(UNIT.fullmatch, cells))


def _converter(
    table: Table, reading: Schema, inputs: list[int]
) -> Callable[[Sequence[str]], Source]:
    if reading.modality == "text" and reading.cells == "values":
        return lambda cells: " ".join(filter(None, cells))
    sample = sample_columns(table)
    if reading.cells == "paths":
        folder = folder_of_files(table.file.parent, sample[inputs[0]].filled) or table.file.parent
        return lambda cells: file_in(folder, cells[0])
    mark = decimal_mark((cell for at in inputs for cell in sample[at].cells), reading.decimal_mark)
    return lambda cells: feature_vector(cells, reading, mark)


def feature_vector(cells: Sequence[str], reading: Schema, mark: str = ".") -> Floats:
    values: list[float] = []
    for name, cell in zip(reading.inputs, cells, strict=True):
        if name in reading.categories:
            values += (cell == each for each in reading.categories[name])
            continue
        for number in numbers_in(cell):
            if (value := parse_number(number, mark)) is None:
                raise UserError(
                    f"{name!r} is {number[:40]!r}, which is no finite number like 1{mark}5; "
                    "correct it, or leave it empty"
                )
            values.append(value)
    return np.array(values, np.float32)

"""Turning a table's rows into examples. Studies, `compare` and `predict` all read tables here."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from semibench.common.errors import UserError, warn_once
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

# The first words of a last row that holds sums, or that closes a block of Markdown.
FOOTERS = ("total", "total:", "totals", "grand total", "sum", "```")
# The cells of a row under the header that only rules it off, or that gives units such as (mm).
RULE = re.compile("-*")
UNIT = re.compile(r"-*|[(\[][^\s\d]{1,8}[)\]]")


def open_table(file: Path, options: ReadOptions, delimiter: str | None = None) -> Table:
    usual = set(LABEL_NAMES) - {"y"}  # which is also a way to say yes
    names = [*([options.label] if options.label else usual), *options.inputs, "text"]
    return Table(file, names, options.header, delimiter, options.encoding)


def table_examples(table: Table, schema: Schema) -> Iterator[tuple[Example, list[str]]]:
    """Each example with its row's cells.

    An example's name is its row's number from 1, not counting the header or empty rows.
    """
    inputs = list(map(table.position, schema.inputs))
    label, group = (table.position(n) if n else None for n in (schema.label, schema.group))
    source_of = _converter(table, schema, inputs)
    rows = table.rows(max(inputs) + 1)
    if not table.has_records:
        rows = _without_units_and_footer(
            rows, label, UNIT if schema.modality == "features" else RULE
        )
    for number, (line, cells) in enumerate(rows, start=1):
        own = [cells[at] for at in inputs]
        try:
            source = source_of(own) if any(own) else ""
        except UserError as error:
            raise UserError(f"{table.file}, line {line}: {error}") from None
        named = None if label is None else schema.label_in(cells[label])
        member_of = "" if group is None else cells[group]
        yield Example(str(number), Part.TRAIN, named, source, group=member_of), cells


def _without_units_and_footer(
    rows: Iterator[Record], label: int | None, unit: re.Pattern[str]
) -> Iterator[Record]:
    """A last row is an example if an earlier row has its label, or begins with the same word."""
    rows = itertools.dropwhile(
        lambda row: sum(map(bool, row[1])) > 1 and all(map(unit.fullmatch, row[1])), rows
    )
    seen: set[str] = set()
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        assert row
        word = next(filter(None, row[1])).casefold()
        signs = {word * (word in FOOTERS), "" if label is None else row[1][label]} - {""}
        if following or word not in FOOTERS or signs & seen:
            yield row
        seen |= signs


def _converter(
    table: Table, schema: Schema, inputs: list[int]
) -> Callable[[Sequence[str]], Source]:
    if schema.modality == "text" and schema.cells == "values":
        return lambda cells: " ".join(filter(None, cells))
    sample = sample_columns(table)
    if schema.cells == "paths":
        folder = folder_of_files(table.file, schema.files, sample[inputs[0]].filled)
        return lambda cells: file_in(folder or table.file.parent / schema.files, cells[0])
    # Formats that store numbers as such give them to us with a decimal point.
    usual = "." if table.stores_numbers else schema.decimal_mark
    mark = decimal_mark((cell for at in inputs for cell in sample[at].cells), usual)
    return lambda cells: feature_vector(cells, schema, mark)


def feature_vector(cells: Sequence[str], schema: Schema, mark: str = ".") -> Floats:
    values: list[float] = []
    for name, cell in zip(schema.inputs, cells, strict=True):
        if name in schema.categories:
            if cell and cell not in schema.categories[name]:
                warn_once(f"{name!r} has values that training did not; they count as missing")
            values += (cell == each for each in schema.categories[name])
            continue
        for number in numbers_in(cell):
            if (value := parse_number(number, mark)) is None:
                raise UserError(
                    f"{name!r} is {number[:40]!r}, which is not a finite number like 1{mark}5; "
                    "correct it, or leave it empty"
                )
            values.append(value)
    return np.array(values, np.float32)

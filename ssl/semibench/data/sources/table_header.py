"""The header and the rows of a table, however it was saved. Cells stay as typed: `NA` is a word."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from semibench.common.errors import UserError, unknown
from semibench.data.examples import tidy
from semibench.data.sources.table_formats import RawTable, Record, read_raw_tables


class Table:
    def __init__(
        self,
        file: Path,
        expected: Collection[str],
        columns: Sequence[str] | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8-sig",
    ) -> None:
        """The header is the first row with most `expected` names, so a title above does no harm.

        `columns` are the names for a file that has no header.
        """
        self.file, raw_tables = file, read_raw_tables(file, delimiter, encoding)
        rows = [(raw, *row) for raw in raw_tables for row in raw.head if any(map(tidy, row[1]))]
        if not rows:
            raise UserError(f"{file} is empty")
        if columns:
            first = (each for each in rows if each[1] == rows[0][1])
            self._raw = min(first, key=lambda each: abs(len(each[2]) - len(columns)))[0]
            self._header_line, cells = 0, list(columns)
        else:
            names = set(map(folded, expected))
            self._raw, self._header_line, cells = max(
                rows, key=lambda each: _header_score(each[0], each[2], names)
            )
        self.sheet = self._raw.sheet if len(raw_tables) > 1 else ""
        self.has_records = self._raw.has_records
        self.stores_numbers = self._raw.has_records or bool(self._raw.sheet)
        self.columns = list(map(tidy, cells))
        while not self.columns[-1]:
            self.columns.pop()
        self._names = list(map(folded, self.columns))

    def __contains__(self, name: str) -> bool:
        return folded(name) in self._names

    def position(self, name: str) -> int:
        if name not in self:
            raise UserError(f"{self.file}: {unknown('column', name, self.columns)}")
        if self._names.count(folded(name)) > 1:
            raise UserError(f"{self.file} has two columns named {name!r}; rename one")
        return self._names.index(folded(name))

    def rows(self, needed: int = 1) -> Iterator[Record]:
        """Each row that is not empty. It must have `needed` cells, and is filled up to all."""
        width, first = len(self.columns), self.columns[0].casefold()
        for line, raw_cells in self._raw.after(self._header_line):
            cells = list(map(tidy, raw_cells))
            if not (any(cells) or self.has_records):
                continue
            if cells[0].casefold() == first and list(map(folded, cells)) == self._names:
                continue
            # A sheet does not store the empty cells at the end of a row.
            if (len(cells) < needed and not self._raw.sheet) or any(cells[width:]):
                raise UserError(
                    f"{self.file}, line {line}: {len(cells)} cells for {width} columns; a cell "
                    "that holds the delimiter must be in quotes, and each column needs a name"
                )
            yield line, cells[:width] + [""] * (width - len(cells))


def read_rows(
    table: Table, wanted: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells by name."""
    present = [*wanted, *(name for name in optional if name in table)]
    positions = {name: table.position(name) for name in present}
    for line, cells in table.rows(needed=max(positions[name] for name in wanted) + 1):
        yield line, {name: cells[at] for name, at in positions.items()}


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", tidy(name).casefold())


def _header_score(raw: RawTable, cells: list[str], names: set[str]) -> tuple[int, int, int]:
    """A header has the expected names. Otherwise it is mostly filled, and as wide as other rows."""
    filled = sum(map(bool, map(tidy, cells)))
    is_full = filled > max(1, len(cells) / 2)
    matches = len(names.intersection(map(folded, cells)))
    if matches or not is_full:
        return matches, is_full, 0
    if raw.sheet:
        return 0, 2 * filled > max(len(row) for _, row in raw.head), len(raw.head)
    return 0, 1, Counter(len(row) for _, row in raw.head)[len(cells)]

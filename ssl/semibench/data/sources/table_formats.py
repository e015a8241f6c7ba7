"""Reading each table format as rows of text cells, before it is known which row is the header.

To add a format, add its suffixes to `TABLE_SUFFIXES` and its `RawTable` to `read_raw_tables`.
"""

import csv
import itertools
import json
import math
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from semibench.common.errors import UserError

DELIMITERS = ",\t;|"
HEADER_WITHIN_LINES = 50
LONGEST_CELL = 10_000_000
LARGEST_WORKBOOK_BYTES = 10**9
PARQUET, JSON_LINES, EXCEL = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip", ".tar", ".tgz")
TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET, *JSON_LINES, *EXCEL)

# The line on which a row ends, and its cells.
Record = tuple[int, list[str]]


class RawTable(NamedTuple):
    """One way to read a file: by one delimiter, or from one sheet."""

    # The first rows, among which the header is looked for. It may be the column names alone.
    head: list[Record]
    # Gives all rows that follow the line with this number.
    after: Callable[[int], Iterator[Record]]
    sheet: str = ""
    # True for a format that people do not type. Each of its rows is an example, even an empty one.
    has_records: bool = False


def read_raw_tables(file: Path, delimiters: str | None, encoding: str) -> list[RawTable]:
    suffix = file.suffix.lower()
    if suffix in UNREADABLE:
        raise UserError(
            f"{file}: {suffix} files are not read; unpack it, or save it as CSV or .xlsx"
        )
    if suffix in PARQUET:
        return [_parquet(file)]
    if suffix in JSON_LINES:
        return [_json_lines(file, encoding)]
    if suffix in EXCEL:
        return _sheets(file)
    csv.field_size_limit(LONGEST_CELL)
    head = list(itertools.islice(_lines(file, encoding), HEADER_WITHIN_LINES))
    usual = "\t" * (suffix == ".tsv") + DELIMITERS  # of equally good ones, the first is taken
    return [
        RawTable(
            list(_parsed(file, head, 0, delimiter=each)),
            partial(_delimited, file, encoding, each),
        )
        for each in delimiters or usual
    ]


def as_typed(value: Any) -> str:
    """Formats with types store a whole number as a float once its column has a gap."""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    return "" if value is None else str(value)


@contextmanager
def _naming(file: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, FileNotFoundError):
        raise
    except Exception as error:  # a damaged file can make a parser fail in any way
        raise UserError(f"cannot read {file} as {kind}: {error}") from None


def _lines(file: Path, encoding: str) -> Iterator[str]:
    try:
        with file.open(encoding=encoding) as stream:
            yield from stream
    except (UnicodeError, LookupError) as error:
        raise UserError(
            f"{file} cannot be read as {encoding.removesuffix('-sig').upper()} text ({error}); "
            "save it as CSV in UTF-8, or name its encoding, such as cp1252 or utf-16"
        ) from None


def _delimited(file: Path, encoding: str, delimiter: str, skipped: int) -> Iterator[Record]:
    def parsed(**dialect: Any) -> Iterator[Record]:
        lines = itertools.islice(_lines(file, encoding), skipped, None)
        return _parsed(file, lines, skipped, delimiter=delimiter, **dialect)

    # Many TSV files quote nothing, so that a text in them may begin with a quote of its own.
    if delimiter == "\t" and len({len(c) for _, c in parsed(quoting=csv.QUOTE_NONE) if c}) == 1:
        try:
            deque(parsed(strict=True), maxlen=0)
        except UserError:
            return parsed(quoting=csv.QUOTE_NONE)
    return parsed(strict=True)


def _parsed(file: Path, lines: Iterable[str], skipped: int, **dialect: Any) -> Iterator[Record]:
    reader = csv.reader(lines, skipinitialspace=True, **dialect)
    try:
        for cells in reader:
            yield skipped + reader.line_num, cells
    except csv.Error as error:
        raise UserError(
            f"{file}, line {skipped + reader.line_num}: {error}; a cell that holds "
            f"{dialect['delimiter']!r} or a quote must be in quotes, with its own quotes doubled"
        ) from None


def _parquet(file: Path) -> RawTable:
    from pyarrow import parquet  # slow to import

    def rows(_: int) -> Iterator[Record]:
        with _naming(file, "Parquet"), parquet.ParquetFile(file) as opened:
            columns = ([each.to_pylist() for each in batch] for batch in opened.iter_batches(1024))
            values = (row for batch in columns for row in zip(*batch, strict=True))
            yield from enumerate((list(map(as_typed, row)) for row in values), start=1)

    with _naming(file, "Parquet"):
        return RawTable([(0, parquet.read_schema(file).names)], rows, has_records=True)


def _json_lines(file: Path, encoding: str) -> RawTable:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(_lines(file, encoding), start=1):
            if not line.strip():
                continue
            try:
                value = json.loads(line)
            except (ValueError, RecursionError):
                value = None
            if not isinstance(value, dict):
                raise UserError(
                    f"{file}, line {number}: each line must be one JSON object, with no "
                    f"brackets or commas between them, and this one is {line.strip()[:40]!r}"
                )
            yield number, value

    # Unlabelled rows may lack the label's key, so any line can be the first to have one.
    keys = list(dict.fromkeys(key for _, each in objects() for key in each))

    def rows(_: int) -> Iterator[Record]:
        return ((number, [as_typed(each.get(key)) for key in keys]) for number, each in objects())

    return RawTable([(0, keys)], rows, has_records=True)


def _sheets(file: Path) -> list[RawTable]:
    import openpyxl  # slow to import

    load = partial(openpyxl.load_workbook, file, read_only=True, data_only=True)

    def records(sheet: Any, skipped: int) -> Iterator[Record]:
        sheet.reset_dimensions()  # many programs state them wrongly
        values = sheet.iter_rows(min_row=skipped + 1, values_only=True)
        return enumerate((list(map(as_typed, row)) for row in values), start=skipped + 1)

    def rows(name: str, skipped: int) -> Iterator[Record]:
        with _naming(file, "a workbook"), closing(load()) as book:
            yield from records(book[name], skipped)

    with _naming(file, "a workbook"):
        with zipfile.ZipFile(file) as archive:
            if sum(each.file_size for each in archive.infolist()) > LARGEST_WORKBOOK_BYTES:
                raise UserError(f"{file} unpacks to over 1 GB; save it as CSV or Parquet")
        with closing(load()) as book:
            return [
                RawTable(
                    list(itertools.islice(records(each, 0), HEADER_WITHIN_LINES)),
                    partial(rows, each.title),
                    each.title,
                )
                for each in book.worksheets
            ]

"""Reading a table of texts or of file paths."""

from collections.abc import Iterator
from pathlib import Path

from semibench.common.errors import UserError, look_up
from semibench.data.examples import PART_NAMES, PARTS, UNLABELLED_NAMES, Example, Part, locate
from semibench.data.sources.table_formats import TABLE_SUFFIXES
from semibench.data.sources.table_header import Table, read_rows
from semibench.study.settings.layout import TableLayout


def read_table(path: Path, layout: TableLayout, modality: str) -> Iterator[Example]:
    """Examples in one table, or in a folder's tables that are named after parts."""
    tables = {layout.part: locate(path, layout.file)} if layout.file else _tables(path)
    for kind, file in tables.items():
        required = [*layout.input, *layout.back_translations]
        if kind != "unlabelled":
            required += filter(None, [layout.label, layout.split])
        table = Table(file, required, layout.columns, layout.delimiter, layout.encoding)
        for number, (line, row) in enumerate(read_rows(table, required), start=1):
            try:
                yield _example(f"{kind}:{number}", row, PARTS[kind], file, layout, modality)
            except UserError as error:
                raise UserError(f"{file}, line {line}: {error}") from None


def _tables(path: Path) -> dict[str, Path]:
    if path.is_file():
        return {"train": path}
    if not path.is_dir():
        raise UserError(f"there is no table {path}")
    kinds = {name: part.name.lower() for name, part in PART_NAMES.items()}
    kinds |= dict.fromkeys(UNLABELLED_NAMES, "unlabelled")
    files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in TABLE_SUFFIXES]
    tables: dict[str, Path] = {}
    for name, kind in kinds.items():
        for file in files:
            if file.stem.casefold() == name and tables.setdefault(kind, file) != file:
                raise UserError(f"{path} holds both {tables[kind].name} and {file.name}; keep one")
    if "train" not in tables:
        raise UserError(f"{path} holds no train.csv; name the table itself as the `path`")
    return tables


def _example(
    name: str, row: dict[str, str], part: Part, table: Path, layout: TableLayout, modality: str
) -> Example:
    label = row.get(layout.label) or None
    if label and (label in layout.unlabelled or label.casefold() in UNLABELLED_NAMES):
        label = None
    if layout.split in row:
        part_name = row[layout.split]
        if layout.parts:
            part_name = look_up(f"value of {layout.split}", part_name, layout.parts)
        part_name = part_name.casefold()
        if part_name in UNLABELLED_NAMES or not (part_name or label):
            label = None
        else:
            part = look_up("part", part_name, PART_NAMES | PARTS)
    content = " ".join(filter(None, (row[column] for column in layout.input)))
    if not content:
        raise UserError(f"the row has no {' or '.join(layout.input)}; fill it in or remove it")
    if modality == "text":
        translations = tuple(row[column] or content for column in layout.back_translations)
        return Example(name, part, label, content, translations)
    relative_path = content.replace("\\", "/")
    file = table.parent / layout.files / relative_path
    if not file.is_file():
        raise UserError(f"there is no file {file}; `table.files` names the folder of the files")
    return Example(relative_path, part, label, file)

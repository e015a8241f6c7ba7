"""The tables of a study's dataset, and the part (train, validation or test) of each row."""

from collections.abc import Iterator
from pathlib import Path

from semibench.common.errors import UserError, listed, look_up, warn_once
from semibench.data.examples import PART_NAMES, PARTS, UNLABELLED_NAMES, Example, Part, locate
from semibench.data.sources.schema import Schema
from semibench.data.sources.table_columns import ALL_NUMBERS, table_schema
from semibench.data.sources.table_formats import TABLE_SUFFIXES
from semibench.data.sources.table_rows import open_table, table_examples
from semibench.study.settings.dataset import Modality
from semibench.study.settings.reader_layouts import TableLayout


def stated_schema(layout: TableLayout, modality: Modality) -> Schema:
    return Schema(
        label=layout.label,
        inputs=layout.input,
        unlabelled=layout.unlabelled,
        encoding=layout.encoding,
        header=layout.columns,
        files=layout.files,
        modality=modality,
        cells="paths" if modality in ("image", "audio") else "values",
    )


def inferred_schema(path: Path, layout: TableLayout, modality: Modality) -> Schema | None:
    """What `compare` would find in the training table. `None` if the layout leaves nothing open."""
    part, file = next(iter(_tables(path, layout).items()))
    options = stated_schema(layout, modality).replace(
        label=None if layout.label == "label" else layout.label,
        inputs=layout.input or (ALL_NUMBERS,) * (modality == "features"),
        group=layout.split,  # so that it is not taken for an input
        cells="values",
    )
    table, has_labels = open_table(file, options, layout.delimiter), part != "unlabelled"
    named = [*layout.input, *[layout.label] * has_labels]
    if modality != "features" and layout.input and all(name in table for name in named):
        return None
    try:
        schema = table_schema(table, options, has_labels)
    except UserError as error:
        message = str(error).replace("--label", "table.label").replace("--input", "table.input")
        raise UserError(message) from None
    if schema.modality != modality:
        raise UserError(
            f"{file} holds {schema.modality} data in {listed(schema.inputs)}; set that as the "
            "`modality`, or name other columns as table.input"
        )
    if schema.left_out and not layout.input:
        warn_once(
            f"{file.name}: the inputs are {listed(schema.inputs)}, not {listed(schema.left_out)}"
        )
    return schema.replace(group=None, left_out=(), sheet="")


def read_tables(path: Path, layout: TableLayout, modality: Modality) -> Iterator[Example]:
    """Examples in one table, or in a folder's tables that are named after parts."""
    schema = inferred_schema(path, layout, modality) or stated_schema(layout, modality)
    for part, file in _tables(path, layout).items():
        yield from _read(
            file, part, layout, schema.replace(label=None) if part == "unlabelled" else schema
        )


def _read(file: Path, part_name: str, layout: TableLayout, schema: Schema) -> Iterator[Example]:
    table, empty = open_table(file, schema, layout.delimiter), []
    split = table.position(layout.split) if layout.split and schema.label else None
    # Only training needs paraphrases.
    named = [name for name in layout.back_translations if name in table or part_name == "train"]
    translations = dict(zip(named, map(table.position, named), strict=True))
    first_input = table.position(schema.inputs[0])
    for row, cells in table_examples(table, schema):
        if not row.has_input:
            empty.append(row.name)
            continue
        name, part, label = f"{part_name}:{row.name}", PARTS[part_name], row.label
        try:
            if split is not None:
                part, label = _part_and_label(cells[split], label, part, layout)
            if isinstance(row.source, Path):
                name = cells[first_input].replace("\\", "/")
                if not row.source.is_file():
                    raise UserError(
                        f"there is no file {row.source}; table.files names the folder of the files"
                    )
        except UserError as error:
            raise UserError(f"{file}, row {row.name}: {error}") from None
        paraphrases = tuple(
            (cells[translations[each]] if each in translations else "") or str(row.source)
            for each in layout.back_translations
        )
        yield Example(name, part, label, row.source, paraphrases)
    if empty:
        warn_once(f"{file.name}: rows with no input are left out: {listed(empty)}")


def _part_and_label(
    cell: str, label: str | None, part: Part, layout: TableLayout
) -> tuple[Part, str | None]:
    name = (
        look_up(f"value of {layout.split}", cell, layout.parts) if layout.parts else cell.casefold()
    )
    if name in UNLABELLED_NAMES or not (name or label):
        return part, None
    return look_up("part", name, PART_NAMES | PARTS), label


def _tables(path: Path, layout: TableLayout) -> dict[str, Path]:
    if layout.file:
        return {layout.part: locate(path, layout.file)}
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

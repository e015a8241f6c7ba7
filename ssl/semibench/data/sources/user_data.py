"""Finding out what the DATA of `compare` or `predict` holds, and reading its examples."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from semibench.common.errors import UserError, listed, look_up
from semibench.data.examples import Example, Part, Source
from semibench.data.sources.decode import decode_text
from semibench.data.sources.folders import SUFFIXES, modality_of, read_folder, visible_files, walk
from semibench.data.sources.numpy_arrays import (
    ARRAY_SUFFIXES,
    array_examples,
    array_schema,
    open_arrays,
)
from semibench.data.sources.schema import ReadOptions, Schema
from semibench.data.sources.table_columns import table_schema
from semibench.data.sources.table_formats import TABLE_SUFFIXES
from semibench.data.sources.table_rows import open_table, table_examples

# A few files of another kind, such as a README, leave no doubt about a folder.
STRAY_SHARE = 0.2


def infer_schema(path: Path, options: ReadOptions, with_labels: bool = True) -> Schema:
    """Decide what the hints leave open, or ask by name for the option that would."""
    if not path.exists():
        raise UserError(f"there is no file or folder {path}")
    if path.is_dir():
        return _folder_schema(path, options)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return array_schema(open_arrays(path), options, with_labels)
    if (modality := modality_of(path.name)) in ("image", "audio"):
        return Schema(modality=modality)
    return table_schema(open_table(path, options), options, with_labels)


def schema_for_new_data(
    path: Path, options: ReadOptions, learnt: Schema, with_labels: bool
) -> Schema:
    """How to read more data of the kind that a model learnt from."""
    same = learnt.replace(
        label=(options.label or learnt.label) if with_labels else None,
        group=None,
        unlabelled=options.unlabelled,
        encoding=options.encoding,
    )
    is_text_file = modality_of(path.name) == learnt.modality == "text" and not learnt.inputs
    if learnt.modality in SUFFIXES and (path.is_dir() or (is_text_file and not options.inputs)):
        return same.replace(inputs=())
    is_array = path.suffix.lower() in ARRAY_SUFFIXES
    if learnt.modality == "features" and is_array != (learnt.cells == "arrays"):
        form = "an array" if learnt.cells == "arrays" else f"a table with {listed(learnt.inputs)}"
        raise UserError(f"the model learnt from {form}, so {path} must be one too")
    if path.is_file() and not is_array and learnt.inputs and learnt.cells != "arrays":
        if options.inputs and learnt.modality == "features":
            raise UserError(f"the model takes the columns {listed(learnt.inputs)}, and no --input")
        if not options.inputs and modality_of(path.name) not in ("image", "audio"):
            table = open_table(path, same)
            # Only a lone column of texts or paths may go by another name, under a header.
            renames = learnt.modality != "features" and path.suffix.lower() in TABLE_SUFFIXES
            if learnt.inputs[1:] or learnt.inputs[0] in table or not renames:
                has_group = options.group and options.group in table
                return same.replace(group=options.group if has_group else None)
    schema = infer_schema(path, options, with_labels)
    if schema.modality != learnt.modality:
        raise UserError(
            f"{path} holds {schema.modality} data, and the model takes {learnt.modality}"
        )
    return schema


def read_examples(path: Path, schema: Schema, with_labels: bool = True) -> Iterator[Example]:
    """In the order of the rows, or of the files' paths."""

    def source(file: Path) -> Source:
        is_foreign = schema.modality == "text" and schema.encoding != ReadOptions().encoding
        return decode_text(file, schema.encoding) if is_foreign else file

    if path.is_dir() and with_labels:
        for each in read_folder(path, schema.modality):
            assert isinstance(each.source, Path)
            label = schema.label_in(each.label)
            # Competitions keep their unlabelled files in `test`.
            part = Part.TEST if each.part is Part.TEST and each.label else Part.TRAIN
            yield Example(each.name, part, label, source(each.source))
    elif path.is_dir():
        files = sorted(visible_files(path, schema.modality).items())
        yield from (Example(name, Part.TRAIN, None, source(file)) for name, file in files)
    elif path.suffix.lower() in ARRAY_SUFFIXES:
        yield from array_examples(open_arrays(path), schema)
    elif schema.inputs:
        yield from (each for each, _ in table_examples(open_table(path, schema), schema))
    else:
        yield Example(path.name, Part.TRAIN, None, source(path))


def _folder_schema(path: Path, options: ReadOptions) -> Schema:
    if options.label or options.group:
        raise UserError(f"--label and --group name columns of a table, and {path} is a folder")
    names = [name for name, _ in walk(path)]
    counts: Counter[str] = Counter(filter(None, map(modality_of, names)))
    tables = [name for name in names if name.lower().endswith(TABLE_SUFFIXES + ARRAY_SUFFIXES)]
    if not any("/" in name and modality_of(name) for name in names):
        remedy = f"did you mean {path / tables[0]}?" if tables else "make a folder for each class"
        raise UserError(f"{path} has no folders of images, audio or .txt files; {remedy}")
    (modality, most), *rest = counts.most_common()
    if options.inputs:
        modality = look_up("kind of file", options.inputs[0], {each: each for each in counts})
    elif rest and rest[0][1] > STRAY_SHARE * most:
        choices = " or ".join(f"`--input {kind}` ({count:,})" for kind, count in counts.items())
        raise UserError(f"{path} holds files of several kinds; choose {choices}")
    others = [name for name in names if modality_of(name) != modality]
    return Schema.parse(
        options.model_dump() | {"modality": modality, "inputs": (), "left_out": others}
    )

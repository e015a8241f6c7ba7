"""Finding out what a path holds, and reading its items."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from semibench.common.errors import UserError, look_up
from semibench.data.examples import Part
from semibench.data.sources.decode import decode_text
from semibench.data.sources.folders import SUFFIXES, modality_of, read_folder, visible_files, walk
from semibench.data.sources.numpy_arrays import (
    ARRAY_SUFFIXES,
    array_items,
    choose_arrays,
    open_arrays,
)
from semibench.data.sources.schema import Item, ReadOptions, Schema, Source
from semibench.data.sources.table_columns import choose_columns, listed
from semibench.data.sources.table_formats import TABLE_SUFFIXES
from semibench.data.sources.table_rows import open_table, table_items

# A few files of another kind, such as a README, leave no doubt about a folder.
STRAY_SHARE = 0.2


def survey(path: Path, hints: ReadOptions, with_labels: bool = True) -> Schema:
    """Decide what the hints leave open, or ask by name for the option that would."""
    if not path.exists():
        raise UserError(f"there is no file or folder {path}")
    if path.is_dir():
        return _survey_folder(path, hints)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return choose_arrays(open_arrays(path), hints, with_labels)
    if (modality := modality_of(path.name)) in ("image", "audio"):
        return Schema(modality=modality)
    return choose_columns(open_table(path, hints), hints, with_labels)


def survey_like(path: Path, hints: ReadOptions, learnt: Schema, with_labels: bool) -> Schema:
    """How to read more data of the kind that a model learnt from."""
    same = learnt.replace(
        label=(hints.label or learnt.label) if with_labels else None,
        group=None,
        unlabelled=hints.unlabelled,
        encoding=hints.encoding,
    )
    is_text_file = modality_of(path.name) == learnt.modality == "text" and not learnt.inputs
    if learnt.modality in SUFFIXES and (path.is_dir() or (is_text_file and not hints.inputs)):
        return same.replace(inputs=())
    is_array = path.suffix.lower() in ARRAY_SUFFIXES
    if learnt.modality == "features" and is_array != (learnt.cells == "arrays"):
        form = "an array" if learnt.cells == "arrays" else f"a table with {listed(learnt.inputs)}"
        raise UserError(f"the model learnt from {form}, so {path} must be one too")
    if path.is_file() and not is_array and learnt.inputs and learnt.cells != "arrays":
        if hints.inputs and learnt.modality == "features":
            raise UserError(f"the model takes the columns {listed(learnt.inputs)}, and no --input")
        if not hints.inputs and modality_of(path.name) not in ("image", "audio"):
            table = open_table(path, same)
            # Only a lone column of texts or paths may go by another name, under a header.
            renames = learnt.modality != "features" and path.suffix.lower() in TABLE_SUFFIXES
            if learnt.inputs[1:] or learnt.inputs[0] in table or not renames:
                has_group = hints.group and hints.group in table
                return same.replace(group=hints.group if has_group else None)
    reading = survey(path, hints, with_labels)
    if reading.modality != learnt.modality:
        raise UserError(
            f"{path} holds {reading.modality} data, and the model takes {learnt.modality}"
        )
    return reading


def read_items(path: Path, reading: Schema, with_labels: bool = True) -> Iterator[Item]:
    """In the order of the rows, or of the files' paths."""

    def source(file: Path) -> Source:
        is_foreign = reading.modality == "text" and reading.encoding != ReadOptions().encoding
        return decode_text(file, reading.encoding) if is_foreign else file

    if path.is_dir() and with_labels:
        for each in read_folder(path, reading.modality):
            assert isinstance(each.source, Path)
            # Competitions keep their unlabelled files in `test`.
            for_testing = each.part is Part.TEST and each.label is not None
            yield Item(each.name, source(each.source), each.label, for_testing=for_testing)
    elif path.is_dir():
        files = sorted(visible_files(path, reading.modality).items())
        yield from (Item(name, source(file)) for name, file in files)
    elif path.suffix.lower() in ARRAY_SUFFIXES:
        yield from array_items(open_arrays(path), reading)
    elif reading.inputs:
        yield from table_items(open_table(path, reading), reading)
    else:
        yield Item(path.name, source(path))


def _survey_folder(path: Path, hints: ReadOptions) -> Schema:
    if hints.label or hints.group:
        raise UserError(f"--label and --group name columns of a table, and {path} is a folder")
    names = [name for name, _ in walk(path)]
    counts: Counter[str] = Counter(filter(None, map(modality_of, names)))
    tables = [name for name in names if name.lower().endswith(TABLE_SUFFIXES + ARRAY_SUFFIXES)]
    if not any("/" in name and modality_of(name) for name in names):
        remedy = f"did you mean {path / tables[0]}?" if tables else "make a folder for each class"
        raise UserError(f"{path} has no folders of images, audio or .txt files; {remedy}")
    (modality, most), *rest = counts.most_common()
    if hints.inputs:
        modality = look_up("kind of file", hints.inputs[0], {each: each for each in counts})
    elif rest and rest[0][1] > STRAY_SHARE * most:
        choices = " or ".join(f"`--input {kind}` ({count:,})" for kind, count in counts.items())
        raise UserError(f"{path} holds files of several kinds; choose {choices}")
    others = [name for name in names if modality_of(name) != modality]
    return Schema.parse(
        hints.model_dump() | {"modality": modality, "inputs": (), "left_out": others}
    )

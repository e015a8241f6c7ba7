"""Reading a study's dataset with the reader that it names, and hashing its content."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from semibench.common.errors import UserError
from semibench.data.examples import Example, Member, locate, tidy
from semibench.data.sources.folders import read_folder
from semibench.data.sources.image_arrays import read_arrays
from semibench.data.sources.path_patterns import read_files
from semibench.data.sources.pickles import read_pickle
from semibench.data.sources.schema import Schema
from semibench.data.sources.study_tables import inferred_schema, read_tables
from semibench.study import plugins
from semibench.study.settings.dataset import DatasetSpec


def read(dataset: DatasetSpec, path: Path) -> Iterator[Example]:
    examples = iter(_stored(dataset, path))
    if dataset.first_label is None:
        return examples
    names = enumerate(_label_names(dataset, path), dataset.first_label)
    return _named(examples, {str(number): name for number, name in names})


def _stored(dataset: DatasetSpec, path: Path) -> Iterable[Example]:
    if dataset.plugin:
        examples: Iterable[Example] = plugins.members(dataset.plugin)[dataset.reader](path)
        return examples
    if dataset.table:
        tables = (read_tables(path, layout, dataset.modality) for layout in dataset.table)
        return itertools.chain.from_iterable(tables)
    if dataset.files:
        return read_files(path, dataset.files, dataset.modality)
    if dataset.arrays:
        return read_arrays(path, dataset.arrays)
    # The other readers need libraries that are slow to import.
    match dataset.reader:
        case "folder":
            return read_folder(path, dataset.modality)
        case "imagenet":
            from semibench.data.sources.imagenet import read_imagenet

            return read_imagenet(path)
        case "usb":
            from semibench.data.sources.usb_bundle import read_bundle

            return read_bundle(path, dataset.modality)
    from semibench.data.sources import toys

    return toys.read_digits() if dataset.reader == "digits" else toys.read_two_moons()


def _label_names(dataset: DatasetSpec, root: Path) -> Iterable[str]:
    if not isinstance(dataset.label_names, str):
        return dataset.label_names or dataset.classes or ()
    name, _, key = dataset.label_names.partition(":")
    file = locate(root, name)
    try:
        if key and not key.isdecimal():
            return [str(each) for each in read_pickle(file)[key]]
        lines = filter(None, map(tidy, file.read_text(encoding="utf-8-sig").splitlines()))
        return [line.split()[int(key) - 1] if key else line for line in lines]
    except (LookupError, UnicodeError) as error:
        raise UserError(f"cannot read the label names in {file}: {error!r}") from None


def _named(examples: Iterator[Example], names: dict[str, str]) -> Iterator[Example]:
    for each in examples:
        if each.label is None:
            yield each
        elif each.label in names:
            yield dataclasses.replace(each, label=names[each.label])
        else:
            first, last = next(iter(names)), next(reversed(names))
            raise UserError(f"{each.name} has the label {each.label}, outside {first} to {last}")


def inferred_columns(dataset: DatasetSpec, path: Path) -> Schema | None:
    return inferred_schema(path, dataset.table[0], dataset.modality) if dataset.table else None


def content_digest(dataset: DatasetSpec, path: Path) -> str:
    """A digest that changes with the examples, and not with where or how a table was saved."""
    digest = hashlib.sha256()
    if schema := inferred_columns(dataset, path):  # a run's model reads new data by these names
        digest.update(json.dumps([schema.inputs, schema.categories]).encode())
    for example in read(dataset, path):
        content = example.source
        if isinstance(content, Path | Member):
            content = hashlib.sha256(content.read_bytes()).hexdigest()
        elif not isinstance(content, str):
            content = (
                f"{content.dtype}{content.shape}{hashlib.sha256(content.tobytes()).hexdigest()}"
            )
        record = [example.name, example.part, example.label, content, example.back_translations]
        digest.update(json.dumps(record).encode())
    return digest.hexdigest()

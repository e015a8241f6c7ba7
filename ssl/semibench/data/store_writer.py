"""Writing decoded examples into a store, one at a time."""

import hashlib
import itertools
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from semibench.common.errors import UserError, unknown
from semibench.common.files import write_csv, write_json
from semibench.data.examples import Example, Part, class_order, spelt_twice, training_rows
from semibench.data.sources.schema import Schema
from semibench.data.store import (
    COPIES,
    DTYPES,
    MANIFEST,
    SAMPLE_RATE,
    TRUTH,
    UNLABELLED,
    Column,
    GroundTruth,
    Manifest,
    Row,
    translation_column,
)
from semibench.study.settings.dataset import DatasetSpec

FORMS = {
    "image": "a uint8 array [1 or 3, side, side], of the same shape as the other images",
    "text": "a text that is not empty",
    "audio": "an int16 array of mono samples at 16 kHz",
    "features": "a finite float32 vector, of the same length as the others",
}


class ColumnWriter:
    def __init__(self, folder: Path, name: str) -> None:
        self._stream = (folder / f"{name}.bin").open("wb")
        self._offsets_file = folder / f"{name}.offsets.npy"
        self._offsets = array("q", [0])

    def append(self, row: Row) -> None:
        data = encoded(row)
        self._stream.write(data)
        self._offsets.append(self._offsets[-1] + (len(data) if isinstance(row, str) else row.size))

    def pad_to(self, rows: int) -> None:
        """Add empty rows until there are this many."""
        self._offsets.extend([self._offsets[-1]] * (rows + 1 - len(self._offsets)))

    def close(self) -> None:
        self._stream.close()
        np.save(self._offsets_file, np.asarray(self._offsets))


def write_store(
    dataset: DatasetSpec, decoded: Iterator[Example], folder: Path, columns: Schema | None
) -> None:
    head = list(itertools.islice(decoded, 1))
    translation_count = len(head[0].back_translations) if head else 0
    numbers: dict[str, int] = {}  # by first appearance, until all classes are known
    labels, parts, contents = array("q"), array("B"), bytearray()
    counts: Counter[str] = Counter()
    side = dataset.image_size
    shape: tuple[int, ...] = (3, side, side) if side else ()
    with ExitStack() as stack:
        inputs, names, *translations = (
            stack.enter_context(closing(ColumnWriter(folder, name)))
            for name in ["inputs", "names", *map(translation_column, range(translation_count))]
        )
        for example in itertools.chain(head, decoded):
            whole = _checked(example, dataset, shape)
            if example.label is None and example.part is not Part.TRAIN:
                part = example.part.name.lower()
                raise UserError(f"{example.name} is for {part} but has no label")
            label = example.label
            content = hashlib.sha256(encoded(whole)).digest()[:8]
            for name, row in _pieces(example, whole, dataset):
                labels.append(
                    UNLABELLED if label is None else numbers.setdefault(label, len(numbers))
                )
                parts.append(example.part)
                counts[example.part_name] += 1
                contents += content
                inputs.append(row)
                names.append(name)
            for column, text in zip(translations, _translations(example, head[0]), strict=True):
                column.append(text)
            if dataset.modality in ("image", "features") and not shape:
                shape = np.shape(whole)
    classes = _classes(dataset, list(numbers))
    renumbered = np.array([*map(classes.index, numbers), UNLABELLED])
    truth = GroundTruth(
        renumbered[np.asarray(labels)], np.asarray(parts), np.frombuffer(contents, "<u8")
    )
    np.savez(folder / TRUTH, **vars(truth))
    manifest = Manifest(
        modality=dataset.modality,
        classes=classes,
        shape=shape,
        compressed=dataset.compress,
        counts=dict(sorted(counts.items())),
        test_copies=_list_copies(truth, folder),
        columns=columns,
    )
    write_json(folder / MANIFEST, manifest.model_dump(mode="json"))


def encoded(row: Row) -> bytes:
    return row.encode() if isinstance(row, str) else row.tobytes()


def _pieces(example: Example, row: Row, dataset: DatasetSpec) -> list[tuple[str, Row]]:
    """What the store keeps of an example: all of it, the end of a text, or a recording's clips."""
    if dataset.training_tail and example.part is Part.TRAIN:
        return [(example.name, row[-dataset.training_tail :])]
    if not dataset.clip_seconds:
        return [(example.name, row)]
    length = round(dataset.clip_seconds * SAMPLE_RATE)
    # The rest becomes a clip if it is half as long as one.
    starts = range(0, max(1, len(row) - length // 2), length)
    return [(f"{example.name}#{n}", row[at : at + length]) for n, at in enumerate(starts)]


def _list_copies(truth: GroundTruth, folder: Path) -> int:
    """Write down each test example that has the content of a training example, and count them."""
    training = training_rows(truth.parts)
    test = np.flatnonzero(truth.parts == Part.TEST)
    copies = test[np.isin(truth.contents[test], truth.contents[training])]
    shared = training[np.isin(truth.contents[training], truth.contents[copies])][::-1]
    originals = dict(zip(truth.contents[shared].tolist(), shared.tolist(), strict=True))
    names = Column.open(folder, "names")
    pairs = [(names.text(row), names.text(originals[truth.contents[row]])) for row in copies]
    write_csv(folder / COPIES, ["test", "train"], pairs)
    return len(pairs)


def _checked(example: Example, dataset: DatasetSpec, shape: tuple[int, ...]) -> Row:
    """The example's values. A plug-in's reader could give any, and the store keeps only bytes."""
    row, modality = example.source, dataset.modality
    if dataset.compress and isinstance(row, np.ndarray):
        return row
    if modality == "text" and isinstance(row, str) and row:
        return row
    if modality != "text" and isinstance(row, np.ndarray) and row.size:
        image = row.ndim == 3 and row.shape[0] in (1, 3) and row.shape[1] == row.shape[2]
        well_formed = image if modality == "image" else row.ndim == 1
        fits = well_formed and row.dtype == DTYPES[modality] and shape in ((), row.shape)
        # A table's missing numbers are NaN until they are standardised.
        if fits and (modality != "features" or dataset.table or np.isfinite(row).all()):
            return row
    raise UserError(f"{example.name} must be {FORMS[modality]}")


def _translations(example: Example, first: Example) -> tuple[str, ...]:
    if len(example.back_translations) != len(first.back_translations):
        raise UserError(f"{example.name} must have as many back-translations as {first.name}")
    return example.back_translations


def _classes(dataset: DatasetSpec, found: list[str]) -> tuple[str, ...]:
    if len(found) < 2:
        raise UserError(f"{dataset.name} needs labels of two classes or more, and has {found}")
    if dataset.classes:
        for label in found:
            if label not in dataset.classes:
                raise UserError(f"{dataset.name}: {unknown('class', label, dataset.classes)}")
        return dataset.classes
    if "-1" in found:
        raise UserError(
            f"{dataset.name} has the label -1; if it means no label, set `table.unlabelled: -1`, "
            "and if it is a class, list the `classes`"
        )
    if pair := spelt_twice(found):
        raise UserError(
            f"{dataset.name} has the labels {pair[0]!r} and {pair[1]!r}; spell them alike, "
            "or list both under `classes` if they really differ"
        )
    return tuple(class_order(found))

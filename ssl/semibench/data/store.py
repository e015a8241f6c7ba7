"""The prepared store: a dataset decoded once, read through memory maps.

`Store` gives the inputs and nothing else. Labels are read by `read_truth`, which only splitting
and analysis call, so training cannot see a test label or a hidden one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from semibench.data.sources.schema import Schema
from semibench.study.settings import Stored
from semibench.study.settings.dataset import Modality

SAMPLE_RATE = 16_000
FULL_SCALE = 2**15
UNLABELLED = -1
# The label of an example whose class the task leaves out.
OTHER_CLASS = -2

MANIFEST = "manifest.json"
TRUTH = "truth.npz"
COPIES = "copies.csv"
DTYPES = {"image": "u1", "text": "u1", "audio": "<i2", "features": "<f4"}

# One decoded example.
Row = NDArray[Any] | str
Rows = NDArray[np.int64]
Floats = NDArray[np.float32]


class Manifest(Stored):
    modality: Modality
    classes: tuple[str, ...] = ()
    # Of one example; empty where lengths vary.
    shape: tuple[int, ...] = ()
    # Whether rows are JPEG files, which are resized to `shape` as they are read.
    compressed: bool = False
    counts: dict[str, int] = {}
    # How many test examples have the content of a training example.
    test_copies: int = 0
    # Which columns of a table were read and how, if that was inferred.
    columns: Schema | None = Field(default=None, exclude_if=lambda schema: schema is None)


@dataclass(frozen=True)
class Column:
    """Rows laid end to end: row i is `values[offsets[i]:offsets[i + 1]]`."""

    values: NDArray[Any]
    offsets: NDArray[np.int64]

    @classmethod
    def open(cls, folder: Path, name: str, dtype: str = "u1") -> Self:
        # Read-only, because Linux refuses a writable map that is larger than its memory.
        values = np.memmap(folder / f"{name}.bin", dtype=dtype, mode="r")
        return cls(values, np.load(folder / f"{name}.offsets.npy"))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def row(self, row: int) -> memoryview:
        return self.values.data[self.offsets[row] : self.offsets[row + 1]]

    def text(self, row: int) -> str:
        return str(self.row(row), "utf-8")

    def texts(self) -> Iterator[str]:
        return map(self.text, range(len(self)))


def translation_column(number: int | str) -> str:
    return f"back-translation-{number}"


@dataclass(frozen=True)
class Store:
    manifest: Manifest
    inputs: Column
    back_translations: Sequence[Column] = ()

    @classmethod
    def open(cls, folder: Path, translations: Path | None = None) -> Self:
        """`translations` holds back-translations that were made later, in place of its own."""
        manifest, home = read_manifest(folder), translations or folder
        count = len(list(home.glob(f"{translation_column('*')}.bin")))
        translated = [Column.open(home, translation_column(n)) for n in range(count)]
        return cls(manifest, Column.open(folder, "inputs", DTYPES[manifest.modality]), translated)

    @classmethod
    def of(cls, rows: Sequence[Row], manifest: Manifest) -> Self:
        """Decoded examples, in memory."""
        arrays = [np.frombuffer(r.encode(), "u1") if isinstance(r, str) else r for r in rows]
        offsets = np.cumsum([0, *(each.size for each in arrays)])
        return cls(manifest, Column(np.concatenate([each.ravel() for each in arrays]), offsets))


@dataclass(frozen=True)
class GroundTruth:
    """Per row: its class or `UNLABELLED`, its `Part`, and a hash of its content.

    Clips that were cut from one recording have that recording's hash.
    """

    labels: NDArray[np.int64]
    parts: NDArray[np.uint8]
    contents: NDArray[np.uint64]


def renumbered(labels: Rows, classes: Rows) -> Rows:
    """The store's labels as positions in `classes`, `OTHER_CLASS` or `UNLABELLED`."""
    positions = np.full(max(labels.max(), classes.max()) + 2, OTHER_CLASS)
    positions[classes], positions[UNLABELLED] = np.arange(len(classes)), UNLABELLED
    return np.asarray(positions[labels])


def read_manifest(folder: Path) -> Manifest:
    return Manifest.read(folder / MANIFEST)


def read_truth(folder: Path) -> GroundTruth:
    with np.load(folder / TRUTH) as arrays:
        return GroundTruth(**arrays)

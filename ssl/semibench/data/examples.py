"""The examples that every reader yields, and the names of their parts and classes."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError

# Archives keep their files at most this many folders down.
DEEPEST_TOP = 2


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    # Further training examples that a protocol may treat differently, such as SVHN's.
    EXTRA = 3


PART_NAMES = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}
UNLABELLED_NAMES = ("unlabelled", "unlabeled", "unsup")
# The parts as layouts and counts name them.
PARTS = {part.name.lower(): part for part in Part} | {"unlabelled": Part.TRAIN}


@dataclass(frozen=True)
class Member:
    """A file inside an uncompressed archive."""

    archive: Path
    name: str
    offset: int
    size: int

    def read_bytes(self) -> bytes:
        with self.archive.open("rb") as stream:
            stream.seek(self.offset)
            return stream.read(self.size)

    def __str__(self) -> str:
        return f"{self.name} in {self.archive}"


# A file to decode, a text, or decoded values such as an image [C, H, W] or a vector of features.
Source = Path | Member | str | NDArray[Any]


@dataclass(frozen=True, slots=True)
class Example:
    name: str  # a relative path, or a table's row
    part: Part
    label: str | None
    source: Source
    back_translations: tuple[str, ...] = ()
    # Such as a patient, whose examples must not be trained and tested on at once.
    group: str = ""

    @property
    def has_input(self) -> bool:
        """False for a table's row whose input cells are empty."""
        return not isinstance(self.source, str) or bool(self.source)

    @property
    def part_name(self) -> str:
        return "unlabelled" if self.label is None else self.part.name.lower()


def tidy(text: str) -> str:
    """Drop differences that nobody can see: outer and no-break spaces, and accents' encoding."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.strip()).replace("\N{NO-BREAK SPACE}", " ")


def class_order(labels: Collection[str]) -> list[str]:
    numbered = all(label.isdecimal() for label in labels)
    return sorted(labels, key=lambda label: (int(label) if numbered else 0, label))


def spelt_twice(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two labels that were probably meant as one, such as `Cat` and `cat`, or `1` and `1.0`."""
    spellings: dict[str, str] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
        if (other := spellings.setdefault(plain, label)) != label:
            return other, label
    return None


def training_rows(parts: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.flatnonzero(np.isin(parts, [Part.TRAIN, Part.EXTRA]))


def folders_by_depth(root: Path) -> Iterator[list[Path]]:
    """`root`, then the folders in it, and so on. Editions of an archive differ in top folder."""
    yield [root]
    yield from (sorted(root.glob("*/" * depth)) for depth in range(1, DEEPEST_TOP + 1))


def locate(root: Path, name: str) -> Path:
    """The file of this name nearest to `root`."""
    for folders in folders_by_depth(root):
        found = [each / name for each in folders if (each / name).exists()]
        if len(found) > 1:
            raise UserError(f"there are both {found[0]} and {found[1]}; keep one")
        if found:
            return found[0]
    raise UserError(f"there is no {name} in {root}")

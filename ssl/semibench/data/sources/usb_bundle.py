"""Reading the text and audio files of USB's preprocessed bundle."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson
import numpy as np

from semibench.common.errors import UserError
from semibench.data.examples import Example, Part, tidy
from semibench.data.sources.decode import quantised
from semibench.data.sources.pickles import read_pickle

STEMS = {
    Part.TRAIN: ("train", "ulb_train"),
    Part.VALIDATION: ("dev", "validation"),
    Part.TEST: ("test",),
}


def read_bundle(folder: Path, modality: str) -> Iterator[Example]:
    suffix = ".json" if modality == "text" else ".pkl"
    files = {
        part: [file for stem in stems if (file := folder / f"{stem}{suffix}").is_file()]
        for part, stems in STEMS.items()
    }
    for stem in ("train", "test"):
        if not (folder / f"{stem}{suffix}").is_file():
            raise UserError(
                f"{folder} has no {stem}{suffix}; remove the folder to use the original"
            )
    del files[Part.VALIDATION][1:]  # two names for one file
    for part, found in files.items():
        for file in found:
            try:
                for key, row in _rows(file):
                    label = None if file.stem == "ulb_train" else str(int(row["label"]))
                    yield Example(f"{file.stem}:{key}", part, label, *_content(row, part))
            except (ijson.JSONError, KeyError, TypeError, ValueError) as error:
                raise UserError(f"{file} is not a file of USB's bundle: {error}") from None


def _rows(file: Path) -> Iterator[tuple[str, Any]]:
    """In the file's order."""
    if file.suffix == ".pkl":
        yield from read_pickle(file).items()
    else:
        with file.open("rb") as stream:
            yield from ijson.kvitems(stream, "")


def _content(row: Any, part: Part) -> tuple[Any, tuple[str, ...]]:
    if "wav" in row:
        return quantised(np.load(io.BytesIO(row["wav"]), allow_pickle=False)), ()
    text = tidy(row["ori"])
    if part is not Part.TRAIN:
        return text, ("", "")
    return text, (tidy(row["aug_0"]) or text, tidy(row["aug_1"]) or text)

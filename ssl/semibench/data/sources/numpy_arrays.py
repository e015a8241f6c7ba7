"""Reading examples from NumPy arrays, in memory or in a file."""

import os
import statistics
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError, listed, look_up
from semibench.data.examples import Example, Part, Source, tidy
from semibench.data.sources.folders import modality_of
from semibench.data.sources.schema import ReadOptions, Schema
from semibench.data.sources.table_columns import LABEL_NAMES
from semibench.data.sources.table_formats import as_typed
from semibench.data.sources.table_numbers import LARGEST
from semibench.study.settings.dataset import Modality

ARRAY_SUFFIXES = (".npz", ".npy")
LARGEST_BYTES = 16 * 10**9
Arrays = Mapping[str, NDArray[Any]]


def open_arrays(file: Path) -> Arrays:
    try:
        if file.suffix.lower() == ".npy":
            return {"x": np.load(file, mmap_mode="r", allow_pickle=False)}
        with np.load(file, allow_pickle=False) as arrays:
            if sum(each.file_size for each in arrays.zip.infolist()) > LARGEST_BYTES:
                raise ValueError("it unpacks to over 16 GB")
            return dict(arrays)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"cannot read {file} as arrays of numbers or strings: {error}") from None


def array_schema(arrays: Arrays, options: ReadOptions, with_labels: bool) -> Schema:
    def only(names: Sequence[str], option: str) -> str:
        if len(names) != 1:
            raise UserError(f"name one array with {option}; the file has {listed(list(arrays))}")
        return names[0]

    named = [name for name in arrays if name.lower() in LABEL_NAMES]
    label = (options.label or only(named, "--label")) if with_labels else None
    others = [name for name in arrays if name not in (label, options.group, *named)]
    name = only(
        options.inputs or [each for each in others if each.lower() == "x"] or others, "--input"
    )
    modality = as_sources(
        _decoded(np.atleast_1d(look_up("array", name, arrays))[:1], options.encoding)
    )[0]
    found = {"label": label, "inputs": [name], "modality": modality, "cells": "arrays"}
    return Schema.parse(options.model_dump() | found | {"left_out": sorted({*others} - {name})})


def array_examples(arrays: Arrays, schema: Schema) -> Iterator[Example]:
    """A label of −1, NaN or the empty string stands for none."""
    sources = as_sources(_decoded(look_up("array", schema.inputs[0], arrays), schema.encoding))[1]

    def cells(name: str | None) -> list[str]:
        values = look_up("array", name, arrays) if name else np.full(len(sources), "")
        if values.size != len(sources):
            raise UserError(f"{name} must have one value for each of {len(sources):,} examples")
        return [tidy(as_typed(each)) for each in _decoded(values, schema.encoding).ravel().tolist()]

    rows = zip(sources, cells(schema.label), cells(schema.group), strict=True)
    for number, (source, label, group) in enumerate(rows, start=1):
        named = None if label == "-1" else schema.label_in(label)
        yield Example(str(number), Part.TRAIN, named, source, group=group)


def as_sources(values: NDArray[Any]) -> tuple[Modality, Sequence[Source]]:
    """Texts or paths [N], features [N, D], or images [N, H, W] and maybe channels."""
    if not values.size:
        raise UserError("there are no examples")
    if values.dtype.kind in "OSU":
        return _strings(_decoded(values))
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3, 4):
        raise UserError(f"an array of {values.dtype} {values.shape} is not of features or images")
    if values.ndim == 2:
        if (np.abs(values) >= np.float64(LARGEST)).any():
            raise UserError("features must be finite, or NaN where they are missing")
        return "features", list(values.astype(np.float32, copy=False))
    return "image", list(_images(values))


def _decoded(values: NDArray[Any], encoding: str = "utf-8") -> NDArray[Any]:
    try:
        return np.strings.decode(values, encoding) if values.dtype.kind == "S" else values
    except UnicodeDecodeError:
        raise UserError(f"the texts are not in {encoding}; name theirs with --encoding") from None


def _strings(values: NDArray[Any]) -> tuple[Modality, Sequence[Source]]:
    cells = values.ravel().tolist()
    if len(cells) != len(values) or not all(isinstance(c, str | os.PathLike) for c in cells):
        raise UserError("give one text or one path for each example, with none missing")
    kinds = [modality_of(os.fspath(cell)) for cell in cells]
    modality = statistics.mode(kinds)
    first = cells[kinds.index(modality)]
    # A sentence, too, can end in a file's name.
    if isinstance(first, str) and not (modality and (" " not in first or os.path.isfile(first))):  # noqa: PTH113
        return "text", [tidy(str(cell)) for cell in cells]
    if not modality or set(kinds) != {modality}:
        odd = next(c for c, kind in zip(cells, kinds, strict=True) if kind != modality or not kind)
        raise UserError(f"the files must be all images, all audio or all .txt, and one is {odd}")
    return modality, list(map(Path, cells))


def _images(values: NDArray[Any]) -> NDArray[np.uint8]:
    if values.dtype != np.uint8:
        scale = 255 if values.dtype.kind in "fb" and values.max() <= 1 else 1
        if not 0 <= values.min() <= values.max() <= 255:
            raise UserError("pixels must be from 0 to 255, or from 0 to 1")
        values = (values * scale).round().astype(np.uint8)
    if values.ndim == 3:
        return values[:, None]
    if values.shape[3] in (1, 3):
        return values.transpose(0, 3, 1, 2)
    if values.shape[1] not in (1, 3):
        raise UserError(f"images have one channel or three, which {values.shape} does not")
    return values

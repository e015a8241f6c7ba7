"""Reading images that are stored as arrays: CIFAR, SVHN, STL-10, MNIST and their like."""

import gzip
import math
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError
from semibench.data.examples import PARTS, Example, locate
from semibench.data.sources.pickles import read_pickle
from semibench.study.settings.reader_layouts import ArrayLayout, counted

IMAGES_PER_READ = 1024


def read_arrays(root: Path, layout: ArrayLayout) -> Iterator[Example]:
    for part, patterns in layout.parts.items():
        for images, *labels in zip(*map(counted, patterns), strict=True):
            try:
                yield from _examples(root, part, images, labels, layout)
            except UserError:
                raise
            except (
                ValueError,
                TypeError,
                KeyError,
                EOFError,
                OSError,
                zipfile.BadZipFile,
            ) as error:
                raise UserError(f"cannot read {images} in {root}: {error!r}") from None


def _examples(
    root: Path, part: str, images: str, labels: list[str], layout: ArrayLayout
) -> Iterator[Example]:
    numbers = _load(root, labels[0], layout).astype(np.int64).ravel().tolist() if labels else None
    name, row = images.partition(":")[0], 0
    for block in _blocks(root, images, layout):
        for image in _upright(block, layout):
            if numbers is not None and row == len(numbers):
                raise ValueError(f"it has more images than its {row} labels")
            label = None if numbers is None else str(numbers[row])
            # A copy, so that the last image does not keep its file in memory beside the next.
            yield Example(f"{name}:{row}", PARTS[part], label, image.copy())
            row += 1
    if numbers is not None and row != len(numbers):
        raise ValueError(f"it has {row} images for {len(numbers)} labels")


def _upright(block: NDArray[Any], layout: ArrayLayout) -> NDArray[Any]:
    """[N, C, H, W], whatever the stored order."""
    axes = layout.axes if "C" in layout.axes else f"{layout.axes}C"
    sizes = {"N": -1, "C": 3 if "C" in layout.axes else 1, "H": layout.side, "W": layout.side}
    return block.reshape([sizes[axis] for axis in axes]).transpose(*map(axes.index, "NCHW"))


def _blocks(root: Path, place: str, layout: ArrayLayout) -> Iterator[NDArray[Any]]:
    if layout.format != "bytes":
        yield _load(root, place, layout)
        return
    size = IMAGES_PER_READ * layout.side**2 * (3 if "C" in layout.axes else 1)
    with locate(root, place).open("rb") as stream:
        while data := stream.read(size):
            yield np.frombuffer(data, np.uint8)


def _load(root: Path, place: str, layout: ArrayLayout) -> NDArray[Any]:
    name, _, key = place.partition(":")
    file = locate(root, name)
    match layout.format:
        case "bytes":
            return np.fromfile(file, np.uint8)
        case "idx":
            return _read_idx(gzip.decompress(file.read_bytes()))
        case "pickle":
            return np.asarray(read_pickle(file)[key])
        case "npz":
            with np.load(file, allow_pickle=False) as arrays:
                return np.asarray(arrays[key])
        case "mat":
            from scipy.io import loadmat  # slow to import

            return np.asarray(loadmat(file, variable_names=[key])[key])


def _read_idx(data: bytes) -> NDArray[np.uint8]:
    """The header is 0, 0, 8 for bytes, the number of axes, and then each one's big-endian size."""
    if data[:3] != b"\0\0\x08":
        raise ValueError("it is not an IDX file of bytes")
    shape = struct.unpack_from(f">{data[3]}I", data, 4)
    return np.frombuffer(data, np.uint8, math.prod(shape), 4 + 4 * len(shape)).reshape(shape)

"""Decoding a user's examples, on all cores."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from PIL import Image

from semibench.common.errors import UserError
from semibench.data.sources import decode
from semibench.data.sources.schema import Source
from semibench.data.store_writer import Row, encoded
from semibench.study.settings.dataset import Modality

CHECKED_SIDE = 32
FILES_AT_ONCE = 64
MOST_FAULTS_SHOWN = 5


class Track(Protocol):
    """Shows the progress through some items."""

    def __call__[T](self, items: Iterable[T], title: str, total: int | None) -> Iterable[T]: ...


def untracked[T](items: Iterable[T], title: str, total: int | None) -> Iterable[T]:
    return items


class Inspection(NamedTuple):
    # Equal for examples of equal content, however they were saved.
    digests: list[bytes]
    # In samples or characters.
    lengths: list[int]


def decoded(source: Source, modality: Modality, side: int) -> Row:
    if modality == "image":
        assert not isinstance(source, str)
        # Pretrained models tell enlarged pictures apart far worse after bilinear resizing.
        return decode.decode_image(source, side, Image.Resampling.BICUBIC)
    if isinstance(source, Path):
        return decode.decode_audio(source) if modality == "audio" else decode.decode_text(source)
    return source


def side_by_side[T](function: Callable[[Source], T], sources: Sequence[Source]) -> Iterator[T]:
    """In threads if there are files, whose decoders let other threads run."""
    if not isinstance(sources[0], Path):
        yield from map(function, sources)
        return
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for start in range(0, len(sources), FILES_AT_ONCE):
            yield from pool.map(function, sources[start : start + FILES_AT_ONCE])


def inspect(sources: Sequence[Source], modality: Modality, track: Track = untracked) -> Inspection:
    """Decode everything once, so that all unreadable files are named before any long work."""

    def examine(source: Source) -> tuple[bytes, int] | UserError:
        try:
            row = decoded(source, modality, CHECKED_SIDE)
        except UserError as error:
            return error
        return hashlib.sha256(encoded(row)).digest()[:16], len(row)

    found = list(track(side_by_side(examine, sources), "Checking", len(sources)))
    if faults := [str(each) for each in found if isinstance(each, UserError)]:
        shown = "; ".join(itertools.islice(faults, MOST_FAULTS_SHOWN))
        count = f"{len(faults):,} files are unusable: " if len(faults) > 1 else ""
        raise UserError(f"{count}{shown}")
    return Inspection(*map(list, zip(*found, strict=True)))

"""Decoding every example once, to find unreadable files and copies before any long work."""

import hashlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from semibench.common.errors import UserError
from semibench.common.progress import progress_bar
from semibench.data.examples import Source
from semibench.data.sources.decode import Decoder, in_threads
from semibench.data.store_writer import encoded
from semibench.study.settings.dataset import Modality

CHECKED_SIDE = 32
MOST_FAULTS_SHOWN = 5


class Inspection(NamedTuple):
    # Equal for examples of equal content, however they were saved.
    digests: list[bytes]
    # In samples or characters.
    lengths: list[int]


def inspect(sources: Sequence[Source], modality: Modality) -> Inspection:
    decode = Decoder(modality, CHECKED_SIDE, Image.Resampling.BICUBIC)

    def examine(source: Source) -> tuple[bytes, int] | UserError:
        try:
            row = decode(source)
        except UserError as error:
            return error
        return hashlib.sha256(encoded(row)).digest()[:16], len(row)

    found = list(progress_bar("Checking", len(sources), " examples", in_threads(examine, sources)))
    if faults := [str(each) for each in found if isinstance(each, UserError)]:
        shown = "; ".join(itertools.islice(faults, MOST_FAULTS_SHOWN))
        count = f"{len(faults):,} files are unusable: " if len(faults) > 1 else ""
        raise UserError(f"{count}{shown}")
    return Inspection(*map(list, zip(*found, strict=True)))

"""Decoding an example's source into the values that the store holds."""

import io
import itertools
import statistics
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from semibench.common.errors import UserError
from semibench.data.examples import Member, Source, tidy
from semibench.data.sources.table_formats import LONGEST_CELL
from semibench.data.store import FULL_SCALE, SAMPLE_RATE, Row
from semibench.study.settings.dataset import Modality

LARGEST_CHOSEN_SIDE = 224
LONGEST_CLIP_SECONDS = 600
JPEG_QUALITY = 95
FILES_AT_ONCE = 64
# By EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

ImageSource = Path | Member | NDArray[Any]


@dataclass(frozen=True)
class Decoder:
    """Decodes one source of any modality. Values that need no decoding pass through."""

    modality: Modality
    side: int | None = None
    kernel: Image.Resampling = Image.Resampling.BILINEAR
    compress: bool = False
    substitute: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, source: Source) -> Row:
        if self.modality == "image" and self.side and not isinstance(source, str):
            if self.compress:
                return compress_image(source, self.side)
            return decode_image(source, self.side, self.kernel)
        assert not isinstance(source, Member)
        if isinstance(source, Path):
            source = decode_audio(source) if self.modality == "audio" else decode_text(source)
        for old, new in self.substitute.items():
            source = str(source).replace(old, new)
        return source


def in_threads[T](function: Callable[[Source], T], sources: Sequence[Source]) -> Iterator[T]:
    """`map`, on all cores if there are files, whose decoders let other threads run."""
    if not isinstance(sources[0], Path):
        yield from map(function, sources)
        return
    import torch  # slow to import

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for some in itertools.batched(sources, FILES_AT_ONCE):
            yield from pool.map(function, some)


@contextmanager
def _naming(file: object) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        ValueError,
        SyntaxError,
        LookupError,
        soundfile.SoundFileError,
        Image.DecompressionBombError,
    ) as error:
        raise UserError(f"cannot read {file}: {error}") from None


def _open(file: Path | Member) -> Image.Image:
    return Image.open(file if isinstance(file, Path) else io.BytesIO(file.read_bytes()))


def typical_side(files: Sequence[Path | Member]) -> int:
    """The median shorter side of the images, which is the size they are stored at by default."""
    sides = []
    for file in files:
        with _naming(file), _open(file) as image:
            sides.append(min(image.size))
    return min(statistics.median_low(sides), LARGEST_CHOSEN_SIDE)


def decode_image(
    picture: ImageSource, side: int, kernel: Image.Resampling = Image.Resampling.BILINEAR
) -> NDArray[np.uint8]:
    """[3, side, side]: resized, and cropped to the centre."""
    square = ImageOps.fit(_rgb(picture, side), (side, side), kernel)
    return np.asarray(square).transpose(2, 0, 1)


def compress_image(picture: ImageSource, side: int) -> NDArray[np.uint8]:
    """The bytes of a JPEG file of the whole picture, with a shorter side of at most `side`."""
    image, file = _rgb(picture, side), io.BytesIO()
    if min(image.size) > side:
        image = ImageOps.cover(image, (side, side), Image.Resampling.BILINEAR)
    image.info.clear()
    image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return np.frombuffer(file.getvalue(), np.uint8)


def _rgb(picture: ImageSource, side: int) -> Image.Image:
    """Upright, and on white where it is transparent."""
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim != 3 or len(picture) not in (1, 3):
            raise UserError("an image must be a uint8 array [1 or 3, height, width]")
        channels_last = picture[0] if len(picture) == 1 else picture.transpose(1, 2, 0)
        return Image.fromarray(channels_last).convert("RGB")
    with _naming(picture), _open(picture) as opened:
        # A JPEG file decodes several times faster at a fraction of its size.
        opened.draft(None, (2 * side, 2 * side))
        # ImageNet, the one dataset that is read from its archives, is used as it is stored.
        image = opened if isinstance(picture, Member) else _upright(opened)
        if image.mode.startswith("I;16"):  # Pillow's conversion would clip at 255
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise UserError("32-bit pixels have no fixed range; save it with 8 or 16 bits")
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the other tags, and fails if any is malformed."""
    image.load()
    try:
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, struct.error):  # viewers show such a picture as it is stored
        return image
    return image if turn is None else image.transpose(turn)


def decode_audio(file: Path) -> NDArray[np.int16]:
    """Mono samples at `SAMPLE_RATE`."""
    with _naming(file), soundfile.SoundFile(file) as sound:
        if not 0 < sound.frames <= LONGEST_CLIP_SECONDS * sound.samplerate:
            raise UserError(f"a clip must not be empty or over {LONGEST_CLIP_SECONDS} s long")
        # In float64, rounding to 16 bits hides the last-digit differences between processors.
        wave = sound.read(sound.frames, dtype="float64", always_2d=True).mean(axis=1)
        if sound.samplerate != SAMPLE_RATE:
            import torch  # slow to import
            from torchaudio.functional import resample

            # The filter grows with both terms of the ratio, to gigabytes for an odd rate.
            ratio = Fraction(SAMPLE_RATE, sound.samplerate).limit_denominator(1000)
            wave = resample(torch.from_numpy(wave), ratio.denominator, ratio.numerator).numpy()
        return quantised(wave)


def quantised(wave: NDArray[Any]) -> NDArray[np.int16]:
    if not np.isfinite(wave).all():
        raise UserError("some samples are not finite")
    # Float files and resampling can exceed full scale.
    wave = wave * FULL_SCALE / max(1.0, np.abs(wave).max())
    return np.asarray(wave.round().clip(-FULL_SCALE, FULL_SCALE - 1), dtype=np.int16)


def decode_text(file: Path, encoding: str = "utf-8-sig") -> str:
    with _naming(file):
        if file.stat().st_size > LONGEST_CELL:
            raise UserError(f"a text must not be over {LONGEST_CELL:,} bytes long")
        return tidy(file.read_text(encoding=encoding))

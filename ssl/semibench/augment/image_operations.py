"""Pillow's image operations for batches, with its rounding.

Images are uint8 [B, C, H, W] with 1 or 3 channels. Parameters are host arrays, one per image.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from semibench.data.batches import send

Magnitudes = NDArray[np.float64]


def _per_image(values: Magnitudes, images: Tensor, dtype: type = np.float32) -> Tensor:
    return send(values.astype(dtype).reshape(-1, 1, 1, 1), images.device)


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.int().split(1, dim=1)
    grey: Tensor = (red * 19595 + green * 38470 + blue * 7471 + 2**15) >> 16
    return grey


def _blend(degenerate: Tensor, images: Tensor, factors: Magnitudes) -> Tensor:
    start = degenerate.float()
    blended = start + _per_image(factors, images) * (images - start)
    return blended.add_(0.5).clamp_(0, 255).byte()


def brightness(images: Tensor, factors: Magnitudes) -> Tensor:
    return _blend(images.new_zeros(()), images, factors)


def color(images: Tensor, factors: Magnitudes) -> Tensor:
    return _blend(_grey(images), images, factors)


def contrast(images: Tensor, factors: Magnitudes) -> Tensor:
    pixels = images.shape[2] * images.shape[3]
    rounded_mean = (2 * _grey(images).sum((1, 2, 3), keepdim=True) + pixels) // (2 * pixels)
    return _blend(rounded_mean, images, factors)


def sharpness(images: Tensor, factors: Magnitudes) -> Tensor:
    """Blend with a 3 × 3 blur (centre 5/13, neighbours 1/13) that leaves the border alone."""
    wide = images.short()
    rows = wide[..., :-2, :] + wide[..., 1:-1, :] + wide[..., 2:, :]
    weighted = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * wide[..., 1:-1, 1:-1]
    wide[..., 1:-1, 1:-1] = (weighted + 6) // 13
    return _blend(wide, images, factors)


def posterize(images: Tensor, bits: Magnitudes) -> Tensor:
    return images & _per_image(256 - 2 ** (8 - np.floor(bits)), images, np.uint8)


def solarize(images: Tensor, thresholds: Magnitudes) -> Tensor:
    return torch.where(images < _per_image(thresholds, images), images, ~images)


def autocontrast(images: Tensor) -> Tensor:
    """Stretch each channel to the full range."""
    low = images.amin((2, 3), keepdim=True)
    span = images.amax((2, 3), keepdim=True) - low
    stretched = ((images - low).float() * 255 / span.clamp(min=1)).byte()
    return torch.where(span > 0, stretched, images)


def equalize(images: Tensor) -> Tensor:
    """Flatten each channel's histogram."""
    from torchvision.transforms.v2 import functional  # slow to import

    equalised: Tensor = functional.equalize(images)
    return equalised


def rotate(images: Tensor, degrees: Magnitudes) -> Tensor:
    """Anticlockwise about the centre."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    middle_y, middle_x = images.shape[2] / 2, images.shape[3] / 2
    return _affine(
        images,
        source_x=(cos, -sin, middle_x - cos * middle_x + sin * middle_y),
        source_y=(sin, cos, middle_y - sin * middle_x - cos * middle_y),
    )


def shear_x(images: Tensor, slopes: Magnitudes) -> Tensor:
    return _affine(images, source_x=(1, slopes, 0))


def shear_y(images: Tensor, slopes: Magnitudes) -> Tensor:
    return _affine(images, source_y=(slopes, 1, 0))


def translate_x(images: Tensor, shares: Magnitudes) -> Tensor:
    return _affine(images, source_x=(1, 0, shares * images.shape[3]))


def translate_y(images: Tensor, shares: Magnitudes) -> Tensor:
    return _affine(images, source_y=(0, 1, shares * images.shape[2]))


Coefficients = tuple[Magnitudes | int, Magnitudes | int, Magnitudes | int]


def _affine(
    images: Tensor, source_x: Coefficients = (1, 0, 0), source_y: Coefficients = (0, 1, 0)
) -> Tensor:
    """Nearest-neighbour sampling with black fill.

    Each source coordinate is a x + b y + c at the pixel's centre, in 16.16 fixed point.
    """
    count, _, height, width = images.shape
    matrices = np.stack(np.broadcast_arrays(*source_x, *source_y)).reshape(2, 3, count, 1, 1)
    matrices[:, 2] += (matrices[:, 0] + matrices[:, 1]) / 2
    a, b, c = send(np.floor(matrices * 2**16 + 0.5).astype(np.int32), images.device).unbind(1)
    columns = torch.arange(width, device=images.device, dtype=torch.int32)
    rows = torch.arange(height, device=images.device, dtype=torch.int32)[:, None]
    x, y = (a * columns + (b * rows + c)) >> 16
    inside: Tensor = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return gather_pixels(images, (y * width + x) * inside) * inside[:, None]


def gather_pixels(images: Tensor, positions: Tensor) -> Tensor:
    """Rearrange each image: `positions` [B, H, W] numbers its pixels row by row."""
    index = positions.long().flatten(1)[:, None].expand(-1, images.shape[1], -1)
    return images.flatten(2).gather(2, index).view(*images.shape[:2], *positions.shape[1:])


def fill_boxes(images: Tensor, boxes: NDArray[np.int64], colour: tuple[int, int, int]) -> Tensor:
    """Paint a rectangle on each image; `boxes` [4, B] is left, top, right, bottom, inclusive."""
    left, top, right, bottom = boxes[..., None]
    columns, rows = np.arange(images.shape[3]), np.arange(images.shape[2])
    across = send((left <= columns) & (columns <= right), images.device)[:, None, None, :]
    down = send((top <= rows) & (rows <= bottom), images.device)[:, None, :, None]
    paint = send(np.array(colour, np.uint8).reshape(1, 3, 1, 1), images.device)
    return torch.where(
        across & down, paint if images.shape[1] == 3 else _grey(paint).byte(), images
    )

"""Which part of an image a view shows: shifts, flips and crops."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from semibench.augment.image_operations import gather_pixels
from semibench.data.batches import send
from semibench.study.settings.augmentation import ImageSettings

CROP_ATTEMPTS = 10
WIDEST_ASPECT = 4 / 3


def centre_crop(images: Tensor, settings: ImageSettings) -> Tensor:
    kept = settings.cropped(images.shape[2])
    start = (images.shape[2] - kept) // 2
    return images[:, :, start : start + kept, start : start + kept]


def shift_and_flip(
    images: Tensor, settings: ImageSettings, generator: np.random.Generator
) -> Tensor:
    """Pad, crop at random and flip, in one pass over the pixels."""
    count, _, height, width = images.shape

    def sources(size: int, may_flip: bool) -> tuple[Tensor, NDArray[np.bool_]]:
        reach, kept = round(settings.shift * size), settings.cropped(size)
        places = np.arange(kept) + generator.integers(-reach, size - kept + reach + 1, (count, 1))
        flipped = may_flip & (generator.random((count, 1)) < 0.5)
        places = np.where(flipped, places[:, ::-1], places)
        reflected = size - 1 - np.abs(size - 1 - np.abs(places))
        return send(reflected, images.device), reflected == places

    rows, real_rows = sources(height, settings.vertical_flip)
    columns, real_columns = sources(width, settings.horizontal_flip)
    cropped = gather_pixels(images, rows[:, :, None] * width + columns[:, None, :])
    if settings.border == "reflect":
        return cropped
    return cropped * send(real_rows[:, None, :, None] & real_columns[:, None, None], images.device)


def resized_crop(images: Tensor, settings: ImageSettings, generator: np.random.Generator) -> Tensor:
    """A box of random area and aspect, stretched to the view's size (Szegedy et al., 2015)."""
    count, channels, side, _ = images.shape
    areas = generator.uniform(settings.smallest_area, 1, (count, CROP_ATTEMPTS))
    aspects = WIDEST_ASPECT ** generator.uniform(-1, 1, areas.shape)
    boxes = np.sqrt(np.stack([areas * aspects, areas / aspects], -1))
    # The first box that fits, or else the first cut to fit.
    sizes = boxes[np.arange(count), (boxes.max(-1) <= 1).argmax(1)].clip(max=1)
    centres = generator.uniform(sizes - 1, 1 - sizes)
    may_flip = np.array([settings.horizontal_flip, settings.vertical_flip])
    sizes = np.where(may_flip & (generator.random((count, 2)) < 0.5), -sizes, sizes)
    matrices = np.concatenate([sizes[:, :, None] * np.eye(2), centres[:, :, None]], 2)
    shape = [count, channels, settings.cropped(side), settings.cropped(side)]
    grid = F.affine_grid(send(matrices.astype(np.float32), images.device), shape, False)
    sampled = F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
    return sampled.round_().to(torch.uint8)

"""Views of images: shift and flip, then RandAugment (Cubuk et al., 2020) and cutout."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from semibench.augment import image_operations as ops
from semibench.augment.crops import centre_crop, resized_crop, shift_and_flip
from semibench.augment.views import View, Views
from semibench.common.errors import UserError
from semibench.common.randomness import Randomness
from semibench.data.batches import Arrays, Inputs, send
from semibench.data.jpeg_batches import JpegRows
from semibench.data.store import Rows, Store
from semibench.data.whitening import Whitener
from semibench.study.settings.augmentation import ImageOperation, ImageSettings

CUTOUT_COLOUR = (125, 123, 114)

Take = Callable[[Rows], Tensor]


class Operation(NamedTuple):
    apply: Callable[[Tensor, ops.Magnitudes], Tensor]
    low: float = 0
    high: float = 0


OPERATIONS: dict[ImageOperation, Operation] = {
    "identity": Operation(lambda images, _: images),
    "autocontrast": Operation(lambda images, _: ops.autocontrast(images)),
    "equalize": Operation(lambda images, _: ops.equalize(images)),
    "posterize": Operation(ops.posterize, 4, 8),
    "solarize": Operation(ops.solarize, 0, 256),
    "brightness": Operation(ops.brightness, 0.05, 0.95),
    "color": Operation(ops.color, 0.05, 0.95),
    "contrast": Operation(ops.contrast, 0.05, 0.95),
    "sharpness": Operation(ops.sharpness, 0.05, 0.95),
    "rotate": Operation(ops.rotate, -30, 30),
    "shear_x": Operation(ops.shear_x, -0.3, 0.3),
    "shear_y": Operation(ops.shear_y, -0.3, 0.3),
    "translate_x": Operation(ops.translate_x, -0.3, 0.3),
    "translate_y": Operation(ops.translate_y, -0.3, 0.3),
}


class ImageViews(Views):
    """Gives uint8 pixels, or floats if the settings say how to standardise them."""

    strong_view = "randaugment"

    def __init__(
        self,
        store: Store,
        settings: ImageSettings,
        device: torch.device,
        whitening: Path | None = None,
        shared: Callable[[Take], Take] = lambda take: take,
    ) -> None:
        """`shared` lets several processes divide the decoding of a batch."""
        shape = store.manifest.shape
        if store.manifest.compressed:
            photos = JpegRows(store.inputs, shape[1], device)
            self._central, self._whole = (
                shared(photos.take),
                shared(partial(photos.take, whole=True)),
            )
        else:
            self._central = self._whole = Arrays(store.inputs.values, shape, device).take
            self.values_per_row = math.prod(shape)
        self._settings = settings
        self._standardise = _standardiser(settings, shape[0], whitening, device)

    def plain(self, rows: Rows) -> Inputs:
        return Inputs(centre_crop(self._standardise(self._central(rows)), self._settings))

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        generator, settings = view.generator(randomness), self._settings
        is_resized = view.strength != "weak" and settings.smallest_area < 1
        crop = resized_crop if is_resized else shift_and_flip
        images = self._whole(rows)
        if not settings.whiten:
            images = crop(images, settings, generator)
        for _ in range(view.changes(settings.operations_per_view)):
            images = random_operation(images, settings.operations, generator)
        if view.strength != "weak" and settings.cutout:
            images = cutout(images, settings.cutout, generator)
        if settings.erase:
            images = erase(images, settings.erase, generator)
        images = self._standardise(images)
        if settings.whiten:  # Oliver et al. move the image after whitening it
            images = shift_and_flip(images, settings, generator)
        if settings.noise:
            noise = generator.standard_normal(images.shape, dtype=np.float32)
            images = images.add(send(noise, images.device), alpha=settings.noise)
        if view.turned:
            images = all_turns(images).flatten(0, 1)
        return Inputs(images)


def _standardiser(
    settings: ImageSettings, channels: int, whitening: Path | None, device: torch.device
) -> Callable[[Tensor], Tensor]:
    if whitening:
        return Whitener(whitening, device)
    if not (settings.mean and settings.std):
        return lambda images: images
    if not {len(settings.mean), len(settings.std)} <= {1, channels}:
        raise UserError(f"image: `mean` and `std` take one value, or one per channel ({channels})")
    mean, std = (
        send(255 * np.array(each, np.float32), device).view(-1, 1, 1)
        for each in (settings.mean, settings.std)
    )
    return lambda images: (images - mean) / std


def all_turns(images: Tensor) -> Tensor:
    """[4, B, C, H, W]: square images rotated anticlockwise by 0°, 90°, 180° and 270°."""
    return torch.stack([images.rot90(turns, (2, 3)) for turns in range(4)])


def random_operation(
    images: Tensor, names: Sequence[ImageOperation], generator: np.random.Generator
) -> Tensor:
    """Give each image one operation at a uniform magnitude, with one batch per operation."""
    choices = generator.integers(len(names), size=len(images))
    order = np.argsort(choices, kind="stable")
    counts = np.bincount(choices, minlength=len(names))
    groups = images.index_select(0, send(order, images.device)).split(counts.tolist())
    changed = []
    for name, group in zip(names, groups, strict=True):
        if len(group):
            apply, low, high = OPERATIONS[name]
            changed.append(apply(group, generator.uniform(low, high, len(group))))
    return torch.cat(changed).index_select(0, send(np.argsort(order), images.device))


def cutout(images: Tensor, largest_share: float, generator: np.random.Generator) -> Tensor:
    """Paint a grey square of random size and place on each image (DeVries and Taylor, 2017)."""
    count, _, height, width = images.shape
    sides = generator.uniform(0, largest_share * width, count)
    centres = generator.uniform(0, [[width], [height]], (2, count))
    corners = np.maximum(0, centres - sides / 2).astype(np.int64)
    boxes = np.concatenate([corners, corners + sides.astype(np.int64)])
    return ops.fill_boxes(images, boxes, CUTOUT_COLOUR)


def erase(images: Tensor, share: float, generator: np.random.Generator) -> Tensor:
    """Cutout as first published: a square of one size, which may hang over any edge."""
    count, _, height, width = images.shape
    side = round(share * width)
    corners = generator.integers(0, [[width], [height]], (2, count)) - side // 2
    return ops.fill_boxes(images, np.concatenate([corners, corners + side - 1]), CUTOUT_COLOUR)

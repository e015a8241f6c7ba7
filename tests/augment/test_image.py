from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from torchvision.transforms import RandomResizedCrop

from semibench.augment import crops, image_operations
from semibench.augment import image as augment
from semibench.augment.views import MEDIUM, STRONG, WEAK
from semibench.common.randomness import Randomness
from semibench.study.settings.augmentation import ImageSettings


def affine(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


PILLOW = {
    "identity": lambda image, _: image,
    "autocontrast": lambda image, _: ImageOps.autocontrast(image),
    "equalize": lambda image, _: ImageOps.equalize(image),
    "posterize": lambda image, bits: ImageOps.posterize(image, int(bits)),
    "solarize": ImageOps.solarize,
    "brightness": lambda image, factor: ImageEnhance.Brightness(image).enhance(factor),
    "color": lambda image, factor: ImageEnhance.Color(image).enhance(factor),
    "contrast": lambda image, factor: ImageEnhance.Contrast(image).enhance(factor),
    "sharpness": lambda image, factor: ImageEnhance.Sharpness(image).enhance(factor),
    "rotate": lambda image, degrees: image.rotate(degrees),
    "shear_x": lambda image, slope: affine(image, 1, slope, 0, 0, 1, 0),
    "shear_y": lambda image, slope: affine(image, 1, 0, 0, slope, 1, 0),
    "translate_x": lambda image, share: affine(image, 1, 0, share * image.width, 0, 1, 0),
    "translate_y": lambda image, share: affine(image, 1, 0, 0, 0, 1, share * image.height),
}


def batch(shape, count=24):
    """Noise of many ranges, one flat image and one of two tones."""
    generator = np.random.default_rng(0)
    low = generator.integers(0, 200, (count, shape[0], 1, 1))
    images = generator.integers(low, generator.integers(low + 1, 257), (count, *shape))
    images[0], images[1] = 77, 255 * (images[1] % 2)
    return torch.from_numpy(images.astype(np.uint8))


def to_pillow(image):
    return Image.fromarray(image.permute(1, 2, 0).squeeze(2).numpy())


def from_pillow(images):
    return torch.from_numpy(np.stack([np.atleast_3d(each) for each in images])).permute(0, 3, 1, 2)


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 8, 8), (3, 45, 70)])
@pytest.mark.parametrize("name", ImageSettings().operations)
def test_operations_equal_pillow(name, shape):
    images = batch(shape)
    apply, low, high = augment.OPERATIONS[name]
    magnitudes = np.random.default_rng(1).uniform(low, high, len(images))
    expected = from_pillow(
        map(PILLOW[name], map(to_pillow, images), magnitudes.tolist(), strict=True)
    )
    difference = apply(images, magnitudes).int() - expected
    if name == "autocontrast":
        # Pillow's floating-point table sometimes lands just under a whole number.
        assert set(difference.unique().tolist()) <= {0, 1}
        assert difference.float().mean() < 0.03
    else:
        assert not difference.any()


@pytest.mark.parametrize("channels", [1, 3])
def test_cutout_equals_pillow(channels):
    images = batch((channels, 32, 32))
    generator = np.random.default_rng(2)
    sides, (xs, ys) = (
        generator.uniform(0, 16, len(images)),
        generator.uniform(0, 32, (2, len(images))),
    )
    expected = []
    for image, side, x, y in zip(images, sides, xs, ys, strict=True):
        drawn = to_pillow(image).convert("RGB")
        left, top = int(max(0, x - side / 2)), int(max(0, y - side / 2))
        box = (left, top, min(32, left + side), min(32, top + side))
        ImageDraw.Draw(drawn).rectangle(box, (125, 123, 114))
        expected.append(drawn.convert("L" if channels == 1 else "RGB"))
    assert augment.cutout(images, 0.5, np.random.default_rng(2)).equal(from_pillow(expected))


def test_weak_views_are_all_the_crops_and_flips_of_the_reflected_image():
    image = torch.arange(64, dtype=torch.uint8).view(1, 1, 8, 8)
    padded = np.pad(image[0, 0], 2, mode="reflect")
    every_crop = [padded[y : y + 8, x : x + 8] for y in range(5) for x in range(5)]

    def seen(**settings):
        views = crops.shift_and_flip(
            image.expand(2000, -1, -1, -1),
            ImageSettings(shift=0.25, **settings),
            np.random.default_rng(0),
        )
        return {view.numpy().tobytes() for view in views}

    assert seen(horizontal_flip=False) == {crop.tobytes() for crop in every_crop}
    assert seen() == {crop[:, ::x].tobytes() for crop in every_crop for x in (1, -1)}
    assert len(seen(vertical_flip=True)) == 100


def test_black_borders_and_crops_are_those_of_the_padded_image():
    image = torch.arange(1, 65, dtype=torch.uint8).view(1, 1, 8, 8)
    settings = ImageSettings(shift=0.125, border="black", crop=0.75, horizontal_flip=False)
    views = crops.shift_and_flip(image.expand(999, -1, -1, -1), settings, np.random.default_rng(0))
    padded = np.pad(image[0, 0], 1)
    every_crop = {padded[y : y + 6, x : x + 6].tobytes() for y in range(5) for x in range(5)}
    assert {view.numpy().tobytes() for view in views} == every_crop
    assert crops.centre_crop(image, settings).equal(image[..., 1:7, 1:7])


def test_resized_crops_have_torchvisions_areas_aspects_and_places():
    ramp = torch.arange(0, 256, 2, dtype=torch.uint8).expand(128, -1)
    images = torch.stack([ramp, ramp.T, ramp]).expand(1500, -1, -1, -1)
    settings = ImageSettings(crop=0.25, smallest_area=0.08)
    views = crops.resized_crop(images, settings, np.random.default_rng(0)).float() / 256
    across, down = views[:, 0, 0], views[:, 1, :, 0]
    assert (across[:, 0] > across[:, -1]).float().mean() == pytest.approx(0.5, abs=0.05)
    width, height = ((each[:, -1] - each[:, 0]).abs() * 32 / 31 for each in (across, down))
    boxes = [RandomResizedCrop.get_params(images[0], (0.08, 1), (3 / 4, 4 / 3)) for _ in images]
    top, _, their_height, their_width = torch.tensor(boxes).T / 128
    for ours, theirs in [
        (width * height, their_width * their_height),
        (width / height, their_width / their_height),
        (down.mean(1), top + their_height / 2),
    ]:
        quantiles = [0.05, 0.5, 0.95]
        assert np.quantile(ours, quantiles) == pytest.approx(
            np.quantile(theirs, quantiles), abs=0.04
        )


def test_erasing_paints_a_square_of_one_size_anywhere():
    erased = augment.erase(
        torch.zeros(3000, 3, 32, 32, dtype=torch.uint8), 0.5, np.random.default_rng(0)
    )
    areas = (erased[:, 0] > 0).sum((1, 2))
    assert (areas.min(), areas.max()) == (64, 256)
    assert areas.float().mean() == pytest.approx(14**2, rel=0.02)


def test_each_image_gets_its_own_operation_and_magnitude_and_keeps_its_place():
    levels = torch.arange(200, 250, dtype=torch.uint8).repeat(20)
    images = levels.view(-1, 1, 1, 1).expand(-1, 3, 4, 4)
    changed = augment.random_operation(images, ["identity", "brightness"], np.random.default_rng(0))
    ratios = changed[:, 0, 0, 0] / levels
    assert (ratios == 1).float().mean() == pytest.approx(0.5, abs=0.05)
    darkened = ratios[ratios != 1]
    assert np.quantile(darkened, [0, 0.5, 1]) == pytest.approx([0.05, 0.5, 0.95], abs=0.04)


def test_operations_leave_their_input_alone():
    images = batch((3, 16, 16))
    original = images.clone()
    for apply, low, high in augment.OPERATIONS.values():
        apply(images, np.full(len(images), (low + 2 * high) / 3))
    image_operations.fill_boxes(images, np.ones((4, len(images)), dtype=np.int64), (1, 2, 3))
    assert images.equal(original)


@pytest.mark.parametrize(
    ("view", "operations", "has_cutout"), [(WEAK, 0, False), (MEDIUM, 1, True), (STRONG, 3, True)]
)
def test_a_view_gets_the_changes_of_its_strength(view, operations, has_cutout, monkeypatch):
    monkeypatch.setitem(augment.OPERATIONS, "identity", augment.Operation(lambda x, _: x + 1))
    black = SimpleNamespace(
        manifest=SimpleNamespace(shape=(3, 8, 8), compressed=False),
        inputs=SimpleNamespace(values=np.zeros(20 * 3 * 8 * 8, np.uint8)),
    )
    settings = ImageSettings(operations=["identity"], operations_per_view=3)
    views = augment.ImageViews(black, settings, torch.device("cpu"))
    red = views.augmented(np.arange(20), view, Randomness(0)).values[:, 0]
    assert red.unique().tolist() == [operations, *[augment.CUTOUT_COLOUR[0]] * has_cutout]

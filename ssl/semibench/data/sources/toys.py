"""Two small datasets that come with scikit-learn."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits, make_moons

from semibench.data.examples import Example, Part


def read_digits() -> Iterator[Example]:
    digits = load_digits()
    images = np.round(digits.images * (255 / 16)).astype(np.uint8)
    for row, (image, label) in enumerate(zip(images, digits.target, strict=True)):
        yield Example(str(row), Part.TRAIN, str(label), image[None])


def read_two_moons() -> Iterator[Example]:
    for part in (Part.TRAIN, Part.TEST):
        points, labels = make_moons(1000, noise=0.1, random_state=int(part))
        centred = (points - (0.5, 0.25)).astype(np.float32)
        for row, (point, label) in enumerate(zip(centred, labels, strict=True)):
            yield Example(f"{part.name.lower()}:{row}", part, ("upper", "lower")[label], point)

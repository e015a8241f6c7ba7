"""Writing a model's predictions, a block of examples at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from semibench.common.files import write_csv
from semibench.compare.extractor import CHUNK
from semibench.compare.model import Model
from semibench.data.sources.schema import Item

HEADER = ("id", "label", "confidence")


def prediction_rows(
    items: Iterable[Item], probabilities: Iterable[NDArray[np.float64]], classes: Sequence[str]
) -> Iterator[tuple[str, str, str]]:
    """A row with no input gets no label. The probabilities are those of the others."""
    remaining = iter(probabilities)
    for item in items:
        if item.source is None:
            yield item.id, "", ""
        else:
            own = next(remaining)
            yield item.id, classes[int(own.argmax())], f"{own.max():.4f}"


def predict(model: Model, items: Iterable[Item], file: Path) -> None:
    def rows() -> Iterator[tuple[str, str, str]]:
        for block in _blocks(items, CHUNK[model.extractor.preprocessing.views.modality]):
            sources = [each.source for each in block if each.source is not None]
            yield from prediction_rows(block, model.probabilities(sources), model.classes)

    write_csv(file, HEADER, rows())


def _blocks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """With `size` inputs each, so that batches are the same as they were in the comparison."""
    block, inputs = [], 0
    for item in items:
        block.append(item)
        inputs += item.source is not None
        if inputs == size:
            yield block
            block, inputs = [], 0
    yield block

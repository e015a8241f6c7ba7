"""Opening a model of either kind, and writing its predictions a block of examples at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError
from semibench.common.files import write_csv
from semibench.data.examples import Example
from semibench.data.sources.schema import Schema
from semibench.inference.exported_model import load_exported
from semibench.inference.model import Model
from semibench.inference.model_files import CARD
from semibench.inference.run_model import load_run
from semibench.study.run_folder import RunFolder
from semibench.training.extractor import CHUNK

HEADER = ("id", "label", "confidence")


def load_model(folder: Path) -> tuple[Model, Schema]:
    """From a run's folder, an exported model's, or the output of `compare` that holds one."""
    if RunFolder(folder).spec_file.is_file():
        return load_run(RunFolder(folder))
    for each in (folder / "model", folder):
        if (each / CARD).is_file():
            return load_exported(each)
    raise UserError(
        f"{folder} is not a model; give the `model` folder from `semibench compare`, "
        "or one run's folder in results/runs"
    )


def prediction_rows(
    examples: Iterable[Example],
    probabilities: Iterable[NDArray[np.float64]],
    classes: Sequence[str],
) -> Iterator[tuple[str, str, str]]:
    """A row with no input gets no label. The probabilities are those of the others."""
    remaining = iter(probabilities)
    for example in examples:
        if example.has_input:
            own = next(remaining)
            yield example.name, classes[int(own.argmax())], f"{own.max():.4f}"
        else:
            yield example.name, "", ""


def write_predictions(model: Model, examples: Iterable[Example], file: Path) -> None:
    def rows() -> Iterator[tuple[str, str, str]]:
        for block in _blocks(examples, CHUNK[model.extractor.manifest.modality]):
            sources = [each.source for each in block if each.has_input]
            yield from prediction_rows(block, model.probabilities(sources), model.classes)

    write_csv(file, HEADER, rows())


def _blocks(examples: Iterable[Example], size: int) -> Iterator[list[Example]]:
    """With `size` inputs each, so that batches are the same as they were in the comparison."""
    block, inputs = [], 0
    for example in examples:
        block.append(example)
        inputs += example.has_input
        if inputs == size:
            yield block
            block, inputs = [], 0
    yield block

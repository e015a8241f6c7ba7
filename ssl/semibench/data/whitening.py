"""Preprocessing that is fitted on a dataset's training rows.

Images get Oliver et al.'s global contrast normalisation and ZCA whitening. A table's columns are
standardised one by one.
"""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from semibench.common.errors import UserError
from semibench.common.files import build_sealed
from semibench.data.batches import Arrays
from semibench.data.splits import hold_out
from semibench.data.standardising import column_statistics, standard_scores
from semibench.data.store import Rows, Store, read_truth
from semibench.study.settings.derived_data import Whitening
from semibench.study.settings.split import SplitOptions

FILE = "zca.safetensors"
CONTRAST = 55
REGULARISER = 0.1
IMAGES_PER_PRODUCT = 4096
# The covariance matrix of a larger image would take gigabytes.
MOST_VALUES = 3 * 64 * 64


def normalise_contrast(images: Tensor) -> Tensor:
    """[B, D]: v ← 55 (v − mean v) / ‖v − mean v‖. A flat image becomes zero."""
    vectors = images.flatten(1).float()
    centred = vectors - vectors.mean(1, keepdim=True)
    return CONTRAST * torch.nn.functional.normalize(centred, dim=1, eps=1e-3)


def fit_whitening(spec: Whitening, store: Path, folder: Path) -> None:
    def fill(partial: Path) -> None:
        opened = Store.open(store)
        options = SplitOptions(test=spec.test, extra="unused", keep_copies=True)
        rows = hold_out(read_truth(store), options)[0]
        if opened.manifest.modality == "features":
            table = opened.inputs.values.reshape(len(opened.inputs), -1)
            tensors = dict(zip(["mean", "scale"], column_statistics(table[rows]), strict=True))
        else:
            tensors = _zca(opened, rows)
        (partial / FILE).write_bytes(safetensors.torch.save(tensors))

    build_sealed(folder, fill)


def _zca(store: Store, rows: Rows) -> dict[str, Tensor]:
    """With Σ + 0.1 I = U S Uᵀ: the mean μ and the matrix U S^(−1/2) Uᵀ."""
    size = torch.Size(store.manifest.shape).numel()
    if store.manifest.compressed or size > MOST_VALUES:
        raise UserError("image.whiten takes images of at most 64 × 64 pixels, not compressed")
    images = Arrays(store.inputs.values, store.manifest.shape, torch.device("cpu"))
    total, products = torch.zeros(size).double(), torch.zeros(size, size).double()
    for start in range(0, len(rows), IMAGES_PER_PRODUCT):
        vectors = normalise_contrast(images.take(rows[start : start + IMAGES_PER_PRODUCT]))
        total += vectors.sum(0)
        products += vectors.T @ vectors
    mean = total / len(rows)
    covariance = (products - len(rows) * mean.outer(mean)) / (len(rows) - 1)
    variances, axes = torch.linalg.eigh(covariance)
    matrix = axes * (variances + REGULARISER).rsqrt() @ axes.T
    return {"mean": mean.float(), "matrix": matrix.float().contiguous()}


class Whitener:
    def __init__(self, folder: Path, device: torch.device) -> None:
        tensors = safetensors.torch.load_file(folder / FILE)
        self._fitted = {name: each.to(device) for name, each in tensors.items()}

    def __call__(self, batch: Tensor) -> Tensor:
        if "scale" in self._fitted:
            return standard_scores(batch, **self._fitted).float()
        mean, matrix = self._fitted["mean"], self._fitted["matrix"]
        if batch.shape[1:].numel() != len(mean):
            raise UserError("image.whiten: the images are not of the size that it was fitted on")
        return ((normalise_contrast(batch) - mean) @ matrix).view(batch.shape)

"""Computing a frozen backbone's features."""

import numpy as np
import torch
from torch import Tensor

from semibench.augment.views import STRONG, Views
from semibench.common.randomness import Randomness
from semibench.data.store import Floats, Rows
from semibench.models.encoder import Encoder, pooled
from semibench.training.hardware import Hardware

# On a CPU, the activations of a larger batch no longer fit in the cache.
BATCH = {"cpu": 8, "cuda": 128}


@torch.no_grad()
def embed(
    encoder: Encoder, views: Views, rows: Rows, hardware: Hardware, draw: int | None = None
) -> Floats:
    """[N, D]: the features of rows as they are, or of a `draw` of their strong view."""

    def compute(batch: Rows) -> Tensor:
        if draw is None:
            inputs = views.plain(batch)
        else:
            inputs = views.augmented(batch, STRONG, Randomness(draw, int(batch[0])))
        embedded = encoder.embed(inputs)
        return pooled(encoder(embedded)).float()

    encoder.eval()
    on_cpu = hardware.device.type == "cpu"
    # One block for all batches, so that the weights are cast once.
    with hardware.computing():
        # Padding changes the rounding, so without any, a row's features do not depend on others.
        features = views.in_batches(rows, BATCH[hardware.device.type], compute, may_pad=not on_cpu)
    return np.asarray(features.cpu())

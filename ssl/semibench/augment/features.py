"""Views of feature vectors: Gaussian noise."""

from pathlib import Path

import numpy as np
import torch

from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import Arrays, Inputs, send
from semibench.data.store import Rows, Store
from semibench.data.whitening import Whitener
from semibench.study.settings.augmentation import FeatureSettings


class FeatureViews(Views):
    strong_view = "gaussian noise"

    def __init__(
        self,
        store: Store,
        settings: FeatureSettings,
        device: torch.device,
        whitening: Path | None = None,
    ) -> None:
        self._features = Arrays(store.inputs.values, store.manifest.shape, device)
        self._settings, self._whitener = settings, whitening and Whitener(whitening, device)

    def plain(self, rows: Rows) -> Inputs:
        features = self._features.take(rows)
        return Inputs(self._whitener(features) if self._whitener else features)

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        features = self.plain(rows).values
        weak, strong = self._settings.weak_noise, self._settings.strong_noise
        scale = {"weak": weak, "medium": (weak + strong) / 2, "strong": strong}[view.strength]
        noise = view.generator(randomness).standard_normal(features.shape, dtype=np.float32)
        return Inputs(features + scale * send(noise, features.device))

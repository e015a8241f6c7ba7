"""Views of feature vectors: Gaussian noise."""

import numpy as np
import torch

from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import Arrays, Inputs, send
from semibench.data.store import Rows, Store
from semibench.study.settings.augmentation import FeatureSettings


class FeatureViews(Views):
    strong_view = "gaussian noise"

    def __init__(self, store: Store, settings: FeatureSettings, device: torch.device) -> None:
        self._features = Arrays(store.inputs.values, store.manifest.shape, device)
        self._settings = settings

    def plain(self, rows: Rows) -> Inputs:
        return Inputs(self._features.take(rows))

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        features = self._features.take(rows)
        weak, strong = self._settings.weak_noise, self._settings.strong_noise
        scale = {"weak": weak, "medium": (weak + strong) / 2, "strong": strong}[view.strength]
        noise = view.generator(randomness).standard_normal(features.shape, dtype=np.float32)
        return Inputs(features + scale * send(noise, features.device))

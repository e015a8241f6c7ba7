"""A trained classifier with everything that it needs to label raw examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import nn

from semibench.data.examples import Source
from semibench.data.store import Floats
from semibench.models.frozen import standardised
from semibench.study.settings.training import Depth
from semibench.training.extractor import FeatureExtractor

ROWS_AT_ONCE = 4096


def method_name(algorithm: str, depth: Depth) -> str:
    return algorithm if depth == "frozen" else f"{algorithm} ({depth})"


@dataclass(frozen=True)
class Model:
    classes: Sequence[str]
    algorithm: str
    depth: Depth
    extractor: FeatureExtractor
    # It runs on the CPU. `compare`'s is float64, so that a row's result does not depend on others.
    classifier: nn.Module
    # The mean that a frozen backbone's features are centred on. A tuned one has none.
    centre: Floats | None

    @torch.no_grad()
    def logits(
        self, sources: Sequence[Source], frozen: Floats | None = None
    ) -> NDArray[np.float64]:
        """`frozen` are the untuned backbone's features of the sources, if they are at hand."""
        if frozen is None or self.centre is None:
            frozen = self.extractor.features(sources)[:, 0]
        logits = np.empty((len(frozen), len(self.classes)))
        dtype = next(self.classifier.parameters()).dtype
        for start in range(0, len(frozen), ROWS_AT_ONCE):
            block = torch.tensor(frozen[start : start + ROWS_AT_ONCE], dtype=dtype)
            if self.centre is not None:
                block = standardised(block, torch.tensor(self.centre))
            logits[start : start + ROWS_AT_ONCE] = self.classifier(block).numpy()
        return logits

    def probabilities(
        self, sources: Sequence[Source], frozen: Floats | None = None
    ) -> NDArray[np.float64]:
        return np.asarray(softmax(self.logits(sources, frozen), 1))

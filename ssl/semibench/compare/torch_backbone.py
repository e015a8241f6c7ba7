"""A user's own torch module and augmentations, as a backbone and its views."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from semibench.augment.views import View, Views
from semibench.common.errors import UserError
from semibench.common.randomness import Randomness
from semibench.data.batches import Inputs, send
from semibench.data.examples import Source
from semibench.data.sources.decode import Decoder
from semibench.data.store import Floats, Manifest, Rows
from semibench.models.encoder import Encoder
from semibench.study.settings.augmentation import FeatureSettings
from semibench.study.settings.training import Execution
from semibench.training.extractor import FeatureExtractor, Preprocessing
from semibench.training.hardware import Hardware, choose_device

# Takes one example, as torchvision's transforms do.
Augmentation = Callable[[Tensor], Tensor]


class ModuleEncoder(Encoder):
    def __init__(self, module: nn.Module, example: Floats) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).cpu().eval()
        with torch.no_grad():
            features = self.module(torch.tensor(example[None]))
        if not isinstance(features, Tensor) or features.ndim not in (2, 4):
            raise UserError("the backbone must give features [batch, width], or a map of them")
        self.width, self.map_area = features.shape[1], features.shape[2:].numel()

    def forward(self, embedded: Inputs) -> Tensor:
        features: Tensor = self.module(embedded.values)
        return features


@dataclasses.dataclass(frozen=True)
class FunctionViews(Views):
    values: Floats
    weak: Augmentation | None
    strong: Augmentation
    device: torch.device
    strong_view = "the user's own"

    def plain(self, rows: Rows) -> Inputs:
        return Inputs(send(self.values[rows], self.device))

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        change = self.weak if view.strength == "weak" else self.strong
        if change is None:
            return self.plain(rows)
        randomness.seed_globals(str(view), self.device)
        changed = torch.stack([change(each) for each in torch.from_numpy(self.values[rows])])
        return Inputs(changed.to(self.device))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModuleExtractor(FeatureExtractor):
    weak: Augmentation | None
    strong: Augmentation | None

    @classmethod
    def around(
        cls,
        module: nn.Module,
        example: Floats,
        weak: Augmentation | None,
        strong: Augmentation | None,
    ) -> Self:
        hardware = Hardware(choose_device(Execution()), bfloat16=False)
        encoder = ModuleEncoder(module, example).to(hardware.device)
        preprocessing, manifest = (
            Preprocessing(views=FeatureSettings()),
            Manifest(modality="features"),
        )
        return cls(
            preprocessing,
            encoder,
            hardware,
            manifest,
            Decoder("features"),
            weak=weak,
            strong=strong,
        )

    def views_of(self, sources: Sequence[Source]) -> Views:
        values = np.array(sources, np.float32)
        scale = torch.tensor(FeatureSettings().strong_noise * values.std(0))

        def noisy(example: Tensor) -> Tensor:
            return example + scale * torch.randn_like(example)

        return FunctionViews(values, self.weak, self.strong or noisy, self.hardware.device)

"""The common form of MixMatch and ReMixMatch: train on blends of labelled and unlabelled rows."""

import dataclasses
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from semibench.algorithms.base import Algorithm, Passes, SelfTeaching, Step, Targets, Task
from semibench.algorithms.parts import one_hot, sharpened_labels
from semibench.augment.views import LABELLED, View
from semibench.data.batches import Inputs, send

# Token sequences and clips of different lengths cannot be blended, so their features are.
MIX_FEATURES = {"mix_features": True}


class Mixup(SelfTeaching):
    """All rows are blended with a permutation of them, by one λ ~ Beta(alpha, alpha), λ >= 1/2."""

    class Settings(Algorithm.Settings):
        alpha: PositiveFloat
        temperature: PositiveFloat = 0.5
        mix_features: bool = False

    settings: Settings
    # The unlabelled views that are blended.
    mixed: ClassVar[tuple[View, ...]]

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        if settings.mix_features:
            target = self.passes.target
            self.passes = Passes((LABELLED, *(v for v in self.mixed if v not in target)), target)

    def decide(self, step: Step, q: Tensor) -> Targets:
        return sharpened_labels(q, self.settings.temperature, q.new_ones(len(q)))

    def blend(
        self, step: Step, targets: Targets
    ) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Targets]]:
        """Logits and targets of the rows that are mostly labelled, and of the rest."""
        views, copies, size = (LABELLED, *self.mixed), len(self.mixed), len(step.labels)
        labels = torch.cat([one_hot(step.labels, self.task.classes), *[targets.labels] * copies])
        generator = step.generator("mixup")
        share = generator.beta(self.settings.alpha, self.settings.alpha)
        partners = send(generator.permutation(len(labels)), labels.device)

        def mix(rows: Tensor) -> Tensor:
            return rows.lerp(rows[partners], min(share, 1 - share))

        if self.settings.mix_features:
            features = torch.cat([step[view].features for view in views])
            logits = step.network.classifier(mix(features))
        else:
            # One pass, so that batch norm sees the same mixture of sources for every row.
            inputs = Inputs(mix(torch.cat([step.inputs(view).values for view in views])))
            logits = step.run(inputs, noise="mixed", main=True).logits
        labels = mix(labels)
        rest = dataclasses.replace(
            targets, labels=labels[size:], weights=targets.weights.repeat(copies)
        )
        return (logits[:size], labels[:size]), (logits[size:], rest)

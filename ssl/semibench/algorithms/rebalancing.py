"""The common form of ABC, CoSSL and TRAS: a second, class-balanced classifier."""

import torch
from torch import Tensor, nn

from semibench.algorithms.base import Algorithm, Losses, SelfTeaching, Step, Targets
from semibench.algorithms.parts import step_at
from semibench.algorithms.wrapper import Wrapper
from semibench.models.network import Network
from semibench.study.settings import Start


class Rebalancing(Wrapper):
    """The base trains its own classifier throughout. From `start` on, the second one predicts."""

    class Settings(Algorithm.Settings):
        start: Start

    settings: Settings

    def __init__(self, settings: Settings, base: SelfTeaching) -> None:
        super().__init__(settings, base)
        self.first_step = step_at(settings.start, self.task)

    def attach(self, network: Network) -> None:
        super().attach(network)
        balanced = nn.Linear(self.task.feature_width, self.task.classes)
        for weight in balanced.parameters():
            nn.init.zeros_(weight)
        network.classifier = TwoClassifiers(network.classifier, balanced)

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        terms = super().extra_losses(step, targets)
        if step.index >= self.first_step:
            terms["balanced"] = self.balanced_loss(step, TwoClassifiers.of(step.network).balanced)
        return terms

    def balanced_loss(self, step: Step, classifier: nn.Linear) -> Tensor:
        raise NotImplementedError

    def update(self, step: Step, targets: Targets) -> None:
        super().update(step, targets)
        TwoClassifiers.of(step.network).started.fill_(step.index >= self.first_step)


class TwoClassifiers(nn.Module):
    def __init__(self, original: nn.Module, balanced: nn.Linear) -> None:
        super().__init__()
        self.original, self.balanced = original, balanced
        self.started: Tensor = nn.Buffer(torch.tensor(False))

    @staticmethod
    def of(network: Network) -> "TwoClassifiers":
        assert isinstance(network.classifier, TwoClassifiers)
        return network.classifier

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.original(features)
        return (
            logits if self.training else torch.where(self.started, self.balanced(features), logits)
        )

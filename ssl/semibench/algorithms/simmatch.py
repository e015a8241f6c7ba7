from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from semibench.algorithms.base import Losses, Passes, Step, Targets, Task
from semibench.algorithms.fixmatch import FixMatch
from semibench.algorithms.parts import (
    EPOCH,
    confident,
    normalise,
    one_hot,
    perceptron,
    unit_embedding,
    write_rows,
)
from semibench.algorithms.running import Alignment, WindowAverage
from semibench.augment.views import LABELLED, STRONG, WEAK, View
from semibench.models.network import Network
from semibench.study.settings import Decay, Share


class SimMatch(FixMatch):
    """Class targets and similarities to labelled examples refine each other (Zheng et al., 2022).

    With a the weak view's similarities to a bank of one embedding per labelled example, and q
    aligned: the class target is own_share * q + (1 - own_share) * (a summed by class), and the
    strong view's similarities should be norm(a_j q_{y_j}).
    """

    class Settings(FixMatch.Settings):
        instance_weight: NonNegativeFloat = 1.0
        temperature: PositiveFloat = 0.1
        own_share: Share = 0.9
        # A large bank is revisited rarely, so it is better filled from the averaged weights.
        bank: Literal["momentum", "teacher"] = "momentum"
        bank_decay: Decay = 0.7
        bank_warm_up: NonNegativeInt = EPOCH
        alignment_window: PositiveInt = 32
        embedding_width: PositiveInt = 128

    settings: Settings
    name = "simmatch"
    components = ["strong view", "threshold", "alignment", "contrastive", "memory bank"]
    passes = Passes.jointly(learn=(LABELLED, STRONG), target=(WEAK,))

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.align = Alignment(WindowAverage(settings.alignment_window, task))
        self.first_step = task.training.interval(settings.bank_warm_up)
        self.bank: Tensor = nn.Buffer(
            F.normalize(torch.randn(len(task.labels), settings.embedding_width))
        )
        self.bank_labels: Tensor = nn.Buffer(task.labels.clone(), persistent=False)

    def attach(self, network: Network) -> None:
        network.heads["embedding"] = perceptron(
            self.task.feature_width, self.settings.embedding_width
        )

    def teacher_decay(self) -> float | None:
        return self.task.training.ema if self.settings.bank == "teacher" else None

    def belief(self, step: Step) -> Tensor:
        return self.align.forward(step[WEAK].probabilities)

    def decide(self, step: Step, q: Tensor) -> Targets:
        extra = {}
        if step.index >= self.first_step:
            similar = self._similarities(step, WEAK).softmax(1)
            extra["instances"] = normalise(similar * q[:, self.bank_labels])
            from_bank = similar @ one_hot(self.bank_labels, self.task.classes)
            q = from_bank.lerp(q, self.settings.own_share)
        return Targets(q, q, confident(q, self.settings.threshold), extra)

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        if "instances" not in targets.extra:
            return {}
        instance = F.cross_entropy(self._similarities(step, STRONG), targets.extra["instances"])
        return {"instance": self.settings.instance_weight * instance}

    def update(self, step: Step, targets: Targets) -> None:
        if self.settings.bank == "teacher":
            latest = unit_embedding(step.average, step.teacher(LABELLED))
        else:
            current = unit_embedding(step.network, step[LABELLED])
            stored = self.bank[step.labelled_positions]
            latest = F.normalize(current.lerp(stored, self.settings.bank_decay))
        write_rows(self.bank, step.labelled_positions, latest)

    def _similarities(self, step: Step, view: View) -> Tensor:
        embeddings = unit_embedding(step.network, step[view])
        return embeddings @ self.bank.T / self.settings.temperature

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from semibench.algorithms.base import Algorithm, Losses, SelfTeaching, Step, Targets
from semibench.algorithms.parts import count, is_due, relabelled, step_at, write_rows
from semibench.algorithms.wrapper import Wrapper
from semibench.augment.views import LABELLED, STRONG, WEAK, View
from semibench.study.settings import Start


class DASO(Wrapper):
    """The more a class is predicted, the more its rows rely on class prototypes (Oh et al., 2022).

    r = softmax(cos(features, prototypes) / T). From `start` on, labels come from (1 - v) q + v
    r(weak), with v = (m_ŷ / max m)^(1 / blend_temperature) and m the recent counts of labels. It
    adds semantic_weight * H(r(weak), r(strong)).
    """

    class Settings(Algorithm.Settings):
        start: Start = 5 / 256
        temperature: PositiveFloat = 0.05
        blend_temperature: PositiveFloat = 1.5
        semantic_weight: NonNegativeFloat = 1.0
        # A prototype is the mean of this many of the latest labelled rows of its class.
        queue: PositiveInt = 256
        count_every: PositiveInt = 100

    settings: Settings
    name = "daso"
    components = ["prototypes", "memory bank"]

    def __init__(self, settings: Settings, base: SelfTeaching) -> None:
        super().__init__(settings, base)
        task, length = self.task, round(self.task.training.interval(settings.queue))
        self.passes = base.passes.learning_from(STRONG)
        self.first_step = step_at(settings.start, task)
        self.queues: Tensor = nn.Buffer(torch.zeros(task.classes, length, task.feature_width))
        self.queued: Tensor = nn.Buffer(torch.zeros(task.classes, dtype=torch.long))
        self.counting: Tensor = nn.Buffer(torch.zeros(task.classes))
        self.counted: Tensor = nn.Buffer(torch.ones(task.classes))

    def decide(self, step: Step, q: Tensor) -> Targets:
        targets = super().decide(step, q)
        self._enqueue(step.evaluated(LABELLED).features, step.labels)
        if step.index < self.first_step:
            return targets
        shares = (self.counted / self.counted.max()) ** (1 / self.settings.blend_temperature)
        semantic = self._similarities(step, WEAK).softmax(1)
        blended = targets.probabilities.lerp(semantic, shares[targets.classes, None])
        return relabelled(targets, blended)

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        terms = super().extra_losses(step, targets)
        if step.index >= self.first_step:
            weak, strong = (self._similarities(step, view) for view in (WEAK, STRONG))
            semantic = F.cross_entropy(strong, weak.detach().softmax(1))
            terms["semantic"] = self.settings.semantic_weight * semantic
        return terms

    def update(self, step: Step, targets: Targets) -> None:
        super().update(step, targets)
        self.counting += count(targets.classes, self.task.classes)
        if is_due(step.index + 1, self.settings.count_every, self.task):
            self.counted.copy_(self.counting)
            self.counting.zero_()

    def _enqueue(self, features: Tensor, labels: Tensor) -> None:
        length = self.queues.shape[1]
        earlier_in_batch = (labels[:, None] == labels).tril(-1).sum(1)
        slots = labels * length + (self.queued[labels] + earlier_in_batch) % length
        write_rows(self.queues.flatten(0, 1), slots, features)
        self.queued += count(labels, self.task.classes)

    def _similarities(self, step: Step, view: View) -> Tensor:
        prototypes = F.normalize(self.queues.sum(1))
        return F.normalize(step[view].features) @ prototypes.T / self.settings.temperature

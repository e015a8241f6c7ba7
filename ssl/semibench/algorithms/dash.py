import math

import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from semibench.algorithms.base import Step, Targets
from semibench.algorithms.fixmatch import WeakToStrong
from semibench.algorithms.parts import sharpen


class Dash(WeakToStrong):
    """Rows count while their loss is below a shrinking bound (Xu et al., 2021).

    After a supervised prelude, ρ = max(floor, 1.0001 ρ₀ / shrink^n) after n intervals. The target
    t is the sharpened q until ρ reaches its floor, then argmax q. A row counts if H(t, q) <= ρ.
    """

    class Settings(WeakToStrong.Settings):
        prelude: NonNegativeInt = 2048
        # ρ₀. By default the loss of a uniform guess, ln C; held-out labels are never read.
        first_bound: PositiveFloat | None = None
        floor: PositiveFloat = 0.05
        shrink: float = Field(1.27, gt=1)
        shrink_every: PositiveInt = 10_240
        temperature: PositiveFloat = 0.5

    settings: Settings
    name = "dash"
    components = ["strong view", "pseudo-labels", "adaptive threshold", "sharpening"]

    @property
    def time_scale(self) -> float:
        """The step counts suit runs of 5 × `full_steps`. A shorter run scales them down."""
        return min(1, self.task.training.steps / (5 * self.task.training.full_steps))

    def prelude_steps(self) -> int:
        return round(self.settings.prelude * self.time_scale)

    def bound(self, index: int) -> float:
        settings = self.settings
        intervals = index // (settings.shrink_every * self.time_scale)
        first = settings.first_bound or math.log(self.task.classes)
        return max(settings.floor, 1.0001 * first * math.pow(settings.shrink, -intervals))

    def decide(self, step: Step, q: Tensor) -> Targets:
        bound, temperature = self.bound(step.index), self.settings.temperature
        labels = sharpen(q, temperature) if bound > self.settings.floor else q.argmax(1)
        losses = F.cross_entropy(q.clamp(min=1e-30).log(), labels, reduction="none")
        return Targets(q, labels, (losses <= bound).float(), temperature=temperature)

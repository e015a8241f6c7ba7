import torch
from pydantic import PositiveFloat
from torch import Tensor

from semibench.algorithms.base import Step, Targets, Task
from semibench.algorithms.fixmatch import WeakToStrong
from semibench.algorithms.running import Alignment, MovingAverage
from semibench.study.settings import Decay


class SoftMatch(WeakToStrong):
    """Rows less confident than average get a Gaussian weight, not none (Chen et al., 2023).

    With c the confidence of the aligned q, and μ and σ² its running mean and variance:
    w = exp(-min(0, c - μ)² / (2 σ² / sigmas²)). The label is that of the unaligned q.
    """

    class Settings(WeakToStrong.Settings):
        decay: Decay = 0.999
        sigmas: PositiveFloat = 2.0

    settings: Settings
    name = "softmatch"
    components = ["strong view", "pseudo-labels", "soft weights", "alignment"]

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.align = Alignment.exponential(settings.decay, task)
        self.mean = MovingAverage(torch.tensor(1 / task.classes), settings.decay, task)
        self.variance = MovingAverage(torch.tensor(1.0), settings.decay, task)

    def decide(self, step: Step, q: Tensor) -> Targets:
        confidence = self.align(q).amax(1)
        shortfall = (confidence - self.mean(confidence.mean())).clamp(max=0)
        variance = self.variance(confidence.var(correction=min(1, len(q) - 1))).clamp(min=1e-12)
        weights = (-((self.settings.sigmas * shortfall) ** 2) / (2 * variance)).exp()
        return Targets(q, q.argmax(1), weights)

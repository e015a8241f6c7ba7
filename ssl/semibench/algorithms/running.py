"""Statistics that algorithms keep across steps. Calling one updates it, then gives its value."""

import torch
from torch import Tensor, nn

from semibench.algorithms.base import Task
from semibench.algorithms.parts import count, normalise


class MovingAverage(nn.Module):
    """An exponential moving average, which forgets faster in a short run.

    If `start` is NaN, it starts at the first value that it is given.
    """

    def __init__(self, start: Tensor, decay: float, task: Task) -> None:
        super().__init__()
        self.rate = 1 - task.training.decay(decay)
        self.value: Tensor = nn.Buffer(start.clone())

    def forward(self, latest: Tensor) -> Tensor:
        averaged = self.value.lerp(latest, self.rate)
        return self.value.copy_(latest.where(self.value.isnan(), averaged))


class WindowAverage(nn.Module):
    """The mean of the latest distributions, over a window that is shorter in a short run."""

    def __init__(self, length: int, task: Task) -> None:
        super().__init__()
        rows = round(task.training.interval(length))
        self.window: Tensor = nn.Buffer(torch.zeros(rows, task.classes))

    def forward(self, latest: Tensor) -> Tensor:
        self.window.copy_(torch.cat([self.window[1:], latest[None]]))
        return normalise(self.window.sum(0))


def uniform(task: Task) -> Tensor:
    return torch.full((task.classes,), 1 / task.classes)


class Alignment(nn.Module):
    """Distribution alignment: q * prior / (recent mean of q), normalised. Uniform by default."""

    def __init__(self, recent: MovingAverage | WindowAverage) -> None:
        super().__init__()
        self.recent = recent

    @classmethod
    def exponential(cls, decay: float, task: Task) -> "Alignment":
        return cls(MovingAverage(torch.full((task.classes,), torch.nan), decay, task))

    def forward(self, probabilities: Tensor, prior: Tensor | float = 1.0) -> Tensor:
        recent = self.recent(probabilities.mean(0))
        return normalise(probabilities * (prior + 1e-6) / (recent + 1e-6))


class AdaptiveThresholds(nn.Module):
    """FreeMatch's thresholds: τ p̃_c / max p̃, with τ the mean confidence and p̃ the mean of q."""

    def __init__(
        self, decay: float, task: Task, quantile: float | None = None, cap: float = 1.0
    ) -> None:
        super().__init__()
        self.quantile, self.cap = quantile, cap
        self.confidence = MovingAverage(torch.tensor(1 / task.classes), decay, task)
        self.mean = MovingAverage(uniform(task), decay, task)
        self.histogram = MovingAverage(uniform(task), decay, task)

    def forward(self, probabilities: Tensor) -> Tensor:
        confidence, classes = probabilities.max(1)
        typical = confidence.mean() if self.quantile is None else confidence.quantile(self.quantile)
        overall: Tensor = self.confidence(typical).clamp_(max=self.cap)
        mean: Tensor = self.mean(probabilities.mean(0))
        self.histogram(count(classes, len(mean)) / len(classes))
        return overall * mean / mean.max()

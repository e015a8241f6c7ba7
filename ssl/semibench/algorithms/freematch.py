from pydantic import NonNegativeFloat
from torch import Tensor

from semibench.algorithms.base import Losses, Step, Targets, Task
from semibench.algorithms.fixmatch import WeakToStrong
from semibench.algorithms.parts import normalise, one_hot, pseudo_labels
from semibench.algorithms.running import AdaptiveThresholds
from semibench.augment.views import STRONG
from semibench.study.settings import Decay, Share


class FreeMatch(WeakToStrong):
    """Thresholds follow the model's own confidence, overall and per class (Wang et al., 2023).

    The fairness term is sum_c norm(p̃ / h̃)_c log norm(p̄ / h̄)_c: p̃ and h̃ are the running mean
    and class histogram of q, and p̄ and h̄ those of p(strong) over the rows that count.
    """

    class Settings(WeakToStrong.Settings):
        decay: Decay = 0.999
        fairness_weight: NonNegativeFloat = 0.001
        # Follow this quantile of the confidence instead of its mean.
        quantile: Share | None = None
        cap: Share = 1.0

    settings: Settings
    name = "freematch"
    components = ["strong view", "pseudo-labels", "adaptive threshold", "fairness"]

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.thresholds = AdaptiveThresholds(settings.decay, task, settings.quantile, settings.cap)

    def decide(self, step: Step, q: Tensor) -> Targets:
        return pseudo_labels(q, self.thresholds(q))

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        strong, counted = step[STRONG].probabilities, (targets.weights > 0).float()
        batch = _per_prediction(
            counted @ strong, counted @ one_hot(strong.argmax(1), self.task.classes)
        )
        running = _per_prediction(self.thresholds.mean.value, self.thresholds.histogram.value)
        fairness = (running * (batch + 1e-12).log()).sum() * counted.amax()
        return {"fairness": self.settings.fairness_weight * fairness}


def _per_prediction(mass: Tensor, histogram: Tensor) -> Tensor:
    """norm(mass / histogram), taking 1/0 as 0."""
    return normalise(mass * (1 / histogram).nan_to_num(posinf=0))

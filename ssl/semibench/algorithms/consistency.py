"""The common form of the algorithms that Oliver et al. (2018) compare."""

from pydantic import NonNegativeFloat
from torch import Tensor

from semibench.algorithms.base import Algorithm, Losses, Passes, Step, Targets, Task
from semibench.algorithms.parts import RampShape, ramp
from semibench.augment.views import LABELLED, WEAK
from semibench.study.settings import Share


class Consistency(Algorithm):
    """L = L_x + weight * ramp * unlabelled loss + entropy_weight * mean entropy of p(weak).

    USB treats the labelled and the unlabelled batch separately. With `one_batch`, as in Oliver et
    al., they share batch statistics, and the loss is one mean over all their rows.
    """

    class Settings(Algorithm.Settings):
        weight: NonNegativeFloat = 1.0
        ramp_up: Share = 0.4
        ramp_shape: RampShape = "linear"
        entropy_weight: NonNegativeFloat = 0.0
        one_batch: bool = False

    settings: Settings

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        learn, target = self.passes.learn, self.passes.target
        # The entropy needs the weak view's gradient, and `one_batch` needs an unlabelled view.
        needs_weak = settings.entropy_weight or (settings.one_batch and learn == (LABELLED,))
        if needs_weak and WEAK not in learn:
            learn, target = (*learn, WEAK), ()
        self.passes = Passes(learn, target, joint=learn[:2] if settings.one_batch else ())

    def losses(self, step: Step, targets: Targets) -> Losses:
        settings, terms = self.settings, {"labelled": self.labelled_loss(step)}
        if settings.weight:
            ramped = ramp(step.index, self.task, settings.ramp_up, settings.ramp_shape)
            terms["unlabelled"] = settings.weight * ramped * self.unlabelled_loss(step, targets)
        if settings.entropy_weight:
            terms["entropy"] = settings.entropy_weight * _entropy(step[WEAK].logits).mean()
        if not settings.one_batch:
            return terms
        share = len(step.labels) / (len(step.labels) + len(targets.weights))
        return {k: term * (share if k == "labelled" else 1 - share) for k, term in terms.items()}


def _entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)

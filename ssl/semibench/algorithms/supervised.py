import numpy as np
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from semibench.algorithms.base import Algorithm, Passes, Step, Task
from semibench.augment.views import LABELLED, LABELLED_STRONG
from semibench.data.batches import Inputs
from semibench.study.settings import Share

UNMIXED = {"mixup": 0, "cutmix": 0}


class Supervised(Algorithm):
    """Cross-entropy on the labelled examples alone: the baseline to beat."""

    class Settings(Algorithm.Settings):
        # Shows how much of an algorithm's gain comes from strong augmentation alone.
        strong_augmentation: bool = False
        label_smoothing: Share = 0.0
        # The α of each one's Beta(α, α), or 0 for off. With both on, a step picks one at random.
        mixup: NonNegativeFloat = 0.0
        cutmix: NonNegativeFloat = 0.0

    settings: Settings
    name = "supervised"
    uses_pool = False
    fixed = {"text": UNMIXED, "audio": UNMIXED, "features": {"cutmix": 0}}

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.view = LABELLED_STRONG if settings.strong_augmentation else LABELLED
        self.mixes = bool(settings.mixup or settings.cutmix)
        self.passes = Passes(learn=() if self.mixes else (self.view,))

    def labelled_loss(self, step: Step) -> Tensor:
        def loss(logits: Tensor, labels: Tensor) -> Tensor:
            smoothing = self.settings.label_smoothing
            return F.cross_entropy(
                logits, labels, reduction="none", label_smoothing=smoothing
            ).mean()

        if not self.mixes:
            return loss(step[self.view].logits, step.labels)
        # Batches are in random order, so reversing one pairs its rows at random.
        inputs, generator = step.inputs(self.view).values, step.generator("mixing")
        cuts = self.settings.cutmix and (not self.settings.mixup or generator.random() < 0.5)
        alpha = self.settings.cutmix if cuts else self.settings.mixup
        share = generator.beta(alpha, alpha)
        if cuts:
            mixed, share = _paste(inputs, inputs.flip(0), share, generator)
        else:
            mixed = inputs.lerp(inputs.flip(0), share)
        logits = step.run(Inputs(mixed), noise="mixed", main=True).logits
        return (1 - share) * loss(logits, step.labels) + share * loss(logits, step.labels.flip(0))


class FullySupervised(Supervised):
    """Cross-entropy with every training label revealed: what the labels would have been worth."""

    name = "fullysupervised"
    uses_all_labels = True
    uses_pool = False


def _paste(
    images: Tensor, others: Tensor, share: float, generator: np.random.Generator
) -> tuple[Tensor, float]:
    """CutMix (Yun et al., 2019): paste a box of about this area, and return its exact share."""
    sides = np.array(images.shape[2:])
    centre, reach = generator.integers(sides), (sides * np.sqrt(share)).astype(int) // 2
    (top, left), (bottom, right) = (centre - reach).clip(0), (centre + reach).clip(max=sides)
    pasted = images.clone()
    pasted[..., top:bottom, left:right] = others[..., top:bottom, left:right]
    return pasted, float((bottom - top) * (right - left) / sides.prod())

from pydantic import NonNegativeFloat
from torch import Tensor

from semibench.algorithms.base import Losses, Passes, Step, Targets
from semibench.algorithms.fixmatch import FixMatch
from semibench.algorithms.parts import cross_entropy, pseudo_labels
from semibench.augment.views import LABELLED, LABELLED_STRONG, STRONG, WEAK


class DeFixMatch(FixMatch):
    """FixMatch's loss minus its value on labelled data, which is unbiased (Schmutz et al., 2023).

    L = (H(y, p(weak x)) + H(y, p(strong x))) / 2 + weight * (F(unlabelled) - F(labelled)),
    where F is FixMatch's unlabelled loss.
    """

    class Settings(FixMatch.Settings):
        weight: NonNegativeFloat = 0.5

    name = "defixmatch"
    components = ["strong view", "pseudo-labels", "threshold", "debiasing"]
    passes = Passes.jointly(
        learn=(LABELLED, LABELLED_STRONG, STRONG), target=(WEAK,), weighted=(STRONG,)
    )

    def labelled_loss(self, step: Step) -> Tensor:
        strong = self.label_losses(step[LABELLED_STRONG].logits, step.labels).mean()
        return (super().labelled_loss(step) + strong) / 2

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        q = step[LABELLED].probabilities.detach()
        as_if_unlabelled = pseudo_labels(q, self.settings.threshold)
        bias = cross_entropy(step[LABELLED_STRONG].logits, as_if_unlabelled)
        return {"debiasing": -self.settings.weight * bias}

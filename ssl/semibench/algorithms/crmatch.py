import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import nn

from semibench.algorithms.base import Losses, Passes, Step, Targets, Task
from semibench.algorithms.fixmatch import FixMatch
from semibench.algorithms.parts import perceptron
from semibench.augment.views import LABELLED, STRONG, TURNED, WEAK
from semibench.models.network import Network


class CRMatch(FixMatch):
    """FixMatch, with the two views' features pushed apart, and rotations (Fan et al., 2021).

    It adds mean(w max(0, cos(v(strong), v(weak)))), where v is a linear head on the unpooled
    features, and the cross-entropy of telling by how many quarter turns an image was rotated.
    """

    class Settings(FixMatch.Settings):
        distance_weight: NonNegativeFloat = 1.0
        rotation_weight: NonNegativeFloat = 1.0
        # Whether the distance term's gradient reaches the weak view too.
        push_both: bool = True

    settings: Settings
    name = "crmatch"
    components = ["strong view", "pseudo-labels", "threshold", "feature distance", "rotation"]
    fixed = {
        "features": {"rotation_weight": 0},
        "text": {"rotation_weight": 0, "push_both": False},
        "audio": {"rotation_weight": 0, "push_both": False},
    }

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        learn = (LABELLED, STRONG, TURNED) if settings.rotation_weight else (LABELLED, STRONG)
        if settings.push_both:
            self.passes = Passes.jointly(learn=(*learn, WEAK), weighted=(STRONG,))
        else:
            self.passes = Passes.jointly(learn=learn, target=(WEAK,), weighted=(STRONG,))

    def attach(self, network: Network) -> None:
        width = self.task.feature_width
        network.heads["distance"] = nn.Linear(self.task.unpooled_width, width)
        if self.settings.rotation_weight:
            network.heads["rotation"] = perceptron(width, 4)

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        head, settings = step.network.head, self.settings
        strong, weak = (head("distance", step[view].unpooled.flatten(1)) for view in (STRONG, WEAK))
        alike = F.cosine_similarity(strong, weak if settings.push_both else weak.detach()).relu()
        terms = {"distance": settings.distance_weight * (targets.weights * alike).mean()}
        if settings.rotation_weight:
            logits = head("rotation", step[TURNED].features)
            turns = torch.arange(len(logits), device=logits.device) // len(step.labels)
            terms["rotation"] = settings.rotation_weight * F.cross_entropy(logits, turns)
        return terms

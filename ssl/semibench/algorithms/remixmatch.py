import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from semibench.algorithms.base import Losses, Passes, Step, Targets, Task
from semibench.algorithms.mixup import MIX_FEATURES, Mixup
from semibench.algorithms.parts import count, cross_entropy, ramp
from semibench.algorithms.running import Alignment
from semibench.augment.image import all_turns
from semibench.augment.views import SECOND_STRONG, STRONG, WEAK
from semibench.data.batches import Inputs, send
from semibench.models.network import Network
from semibench.study.settings import Decay, Share

NO_ROTATION = {"rotation_weight": 0}


class ReMixMatch(Mixup):
    """MixMatch with alignment, strong views and a rotation loss (Berthelot et al., 2020).

    The guess t is sharpen(q aligned to the labelled set's class frequencies, T). L is the mostly
    labelled blends' cross-entropy + ramp * (weight * the others' + unmixed_weight *
    H(t, p(strong))) + rotation_weight * the cross-entropy of predicting an image's rotation.
    """

    class Settings(Mixup.Settings):
        alpha: PositiveFloat = 0.75
        weight: NonNegativeFloat = 1.5
        unmixed_weight: NonNegativeFloat = 0.5
        rotation_weight: NonNegativeFloat = 0.5
        ramp_up: Share = 1 / 64
        decay: Decay = 0.999

    settings: Settings
    name = "remixmatch"
    components = ["strong view", "sharpening", "alignment", "mixup", "rotation"]
    fixed = {
        "features": NO_ROTATION,
        "text": NO_ROTATION | MIX_FEATURES,
        "audio": NO_ROTATION | MIX_FEATURES,
    }
    passes = Passes(learn=(STRONG,), target=(WEAK,))
    mixed = (STRONG, SECOND_STRONG, WEAK)

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.align = Alignment.exponential(settings.decay, task)
        self.prior: Tensor = nn.Buffer(count(task.labels, task.classes) / len(task.labels))

    def attach(self, network: Network) -> None:
        if self.settings.rotation_weight:
            network.heads["rotation"] = nn.Linear(self.task.feature_width, 4)

    def belief(self, step: Step) -> Tensor:
        return self.align.forward(step[WEAK].probabilities, self.prior)

    def losses(self, step: Step, targets: Targets) -> Losses:
        settings = self.settings
        labelled, unlabelled = self.blend(step, targets)
        ramped = ramp(step.index, self.task, settings.ramp_up)
        unmixed = cross_entropy(step[STRONG].logits, targets)
        terms = {
            "labelled": self.label_losses(*labelled).mean(),
            "unlabelled": ramped * settings.weight * cross_entropy(*unlabelled),
            "unmixed": ramped * settings.unmixed_weight * unmixed,
        }
        if settings.rotation_weight:
            terms["rotation"] = settings.rotation_weight * _rotation_loss(step)
        return terms


def _rotation_loss(step: Step) -> Tensor:
    images = step.inputs(STRONG).values
    turns = send(step.generator("rotation").integers(4, size=len(images)), images.device)
    turned = all_turns(images)[turns, torch.arange(len(images), device=images.device)]
    features = step.run(Inputs(turned), noise="rotation").features
    return F.cross_entropy(step.network.head("rotation", features), turns)

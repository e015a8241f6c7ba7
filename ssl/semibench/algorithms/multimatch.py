import copy
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from semibench.algorithms.base import Step, Targets, Task
from semibench.algorithms.fixmatch import WeakToStrong
from semibench.algorithms.parts import EPOCH, confident, one_hot, write_rows
from semibench.algorithms.running import AdaptiveThresholds
from semibench.augment.views import LABELLED, STRONG, WEAK, View
from semibench.models.network import Network
from semibench.study.settings import Decay, Share

HEADS = 3


class MultiMatch(WeakToStrong):
    """Each of three classifiers learns from the other two (Sirbu et al., 2025).

    A teaching head passes if the row's average margin for its predicted class reaches the learning
    head's cut-off. The row's weight is 1 if both pass and agree, and `lone_weight` if only one
    passes. One of the two must also reach its FreeMatch threshold. No row counts in epoch 0.
    """

    class Settings(WeakToStrong.Settings):
        weight: NonNegativeFloat = 3.0
        lone_weight: NonNegativeFloat = 3.0
        margin_smoothing: Share = 0.997
        cut_off_quantile: Share = 0.05
        lowest_cut_off: float | None = None
        epoch: PositiveInt = EPOCH
        decay: Decay = 0.999

    settings: Settings
    name = "multimatch"
    components = ["strong view", "pseudo-labels", "adaptive threshold", "co-training", "margins"]

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.epoch = round(task.training.interval(settings.epoch))
        self.thresholds = nn.ModuleList(
            AdaptiveThresholds(settings.decay, task) for _ in range(HEADS)
        )
        self.margins: Tensor = nn.Buffer(torch.zeros(task.unlabelled, HEADS, task.classes))
        self.latest_classes: Tensor = nn.Buffer(torch.full((task.unlabelled, HEADS), -1))
        self.cut_offs: Tensor = nn.Buffer(torch.zeros(HEADS, task.classes))

    def attach(self, network: Network) -> None:
        network.classifier = Committee(_shuffled_copies(network.classifier))

    def targets(self, step: Step) -> Targets:
        logits = _logits(step, WEAK)  # [U, heads, C]
        q, classes = logits.softmax(2), logits.argmax(2)
        margins = self._update_margins(step, logits).gather(2, classes[..., None])[..., 0]
        sure = torch.stack(
            [confident(q[:, h], each(q[:, h])) for h, each in enumerate(self.thresholds)], 1
        )

        # Rolled by one and by two, column h holds the heads that teach head h.
        one, other = classes.roll(1, 1), classes.roll(2, 1)
        one_passes = margins.roll(1, 1) >= self.cut_offs.T.gather(0, one)
        other_passes = margins.roll(2, 1) >= self.cut_offs.T.gather(0, other)
        agreed = one_passes & other_passes & (one == other)
        weights = agreed + self.settings.lone_weight * (one_passes ^ other_passes)
        weights *= sure.roll(1, 1).maximum(sure.roll(2, 1)) * (step.index >= self.epoch)
        per_head = {"labels": one.where(one_passes, other), "weights": weights}
        heaviest, head = weights.max(1, keepdim=True)
        taught = per_head["labels"].gather(1, head)[:, 0]
        return Targets(logits.mean(1).softmax(1), taught, heaviest[:, 0].sign(), per_head)

    def labelled_loss(self, step: Step) -> Tensor:
        labels = step.labels[:, None].expand(-1, HEADS)
        return HEADS * F.cross_entropy(_logits(step, LABELLED).mT, labels)

    def unlabelled_loss(self, step: Step, targets: Targets) -> Tensor:
        losses = F.cross_entropy(
            _logits(step, STRONG).mT, targets.extra["labels"], reduction="none"
        )
        weights = targets.weights[:, None] * targets.extra["weights"]
        return self.settings.weight * (weights * losses).mean()

    def update(self, step: Step, targets: Targets) -> None:
        """After each epoch: a low quantile of the teachers' margins, over rows they agree on."""
        if (step.index + 1) % self.epoch:
            return
        for learner in range(HEADS):
            one, other = (learner - 1) % HEADS, (learner - 2) % HEADS
            classes = self.latest_classes[:, one]
            agreed = classes.where(classes == self.latest_classes[:, other], -1)
            members = one_hot(agreed, self.task.classes).bool()
            pooled = torch.cat([self.margins[:, h].where(members, torch.nan) for h in (one, other)])
            cut_offs = pooled.nanquantile(self.settings.cut_off_quantile, dim=0).nan_to_num(0)
            self.cut_offs[learner] = cut_offs
        if self.settings.lowest_cut_off is not None:
            self.cut_offs.clamp_(min=self.settings.lowest_cut_off)

    def _update_margins(self, step: Step, logits: Tensor) -> Tensor:
        """Update and return the rows' moving averages of each logit minus the best other logit."""
        best, runner_up = logits.topk(2).values.split(1, dim=2)
        latest = logits - runner_up.where(logits == best, best)
        rate = self.settings.margin_smoothing / (1 + step.index // self.epoch)
        margins = self.margins[step.unlabelled_positions].lerp(latest, rate)
        write_rows(self.margins, step.unlabelled_positions, margins)
        write_rows(self.latest_classes, step.unlabelled_positions, logits.argmax(2))
        return margins


class Committee(nn.ModuleList):
    """Classifiers that predict by the mean of their logits."""

    def forward(self, features: Tensor) -> Tensor:
        return self.votes(features).mean(1)

    def votes(self, features: Tensor) -> Tensor:
        return torch.stack([member(features) for member in self], dim=1)


def _shuffled_copies(classifier: nn.Module) -> Iterable[nn.Module]:
    """The classifier, and copies with its weights shuffled: new draws of its initialisation."""
    yield classifier
    for _ in range(HEADS - 1):
        variant = copy.deepcopy(classifier)
        for weight in variant.parameters():
            weight.data = weight.data.flatten()[torch.randperm(weight.numel())].view_as(weight)
        yield variant


def _logits(step: Step, view: View) -> Tensor:
    assert isinstance(step.network.classifier, Committee)
    return step.network.classifier.votes(step[view].features)

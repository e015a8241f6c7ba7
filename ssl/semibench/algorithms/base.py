"""The base class of all algorithms, and the types that it exchanges with the trainer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from semibench.augment.views import LABELLED, WEAK, View
from semibench.common.errors import UserError
from semibench.data.batches import Inputs
from semibench.data.store import Rows
from semibench.models.network import Network, Output
from semibench.study import settings as study
from semibench.study.settings.dataset import Modality
from semibench.study.settings.training import Training

Losses = dict[str, Tensor]
# Picks one tensor, such as the logits, from the network's output.
Keep = Callable[[Output], Tensor]


@dataclass(frozen=True)
class Task:
    """The facts about the data, the network and the run that an algorithm is built with."""

    classes: int
    labels: Tensor  # of the whole labelled set, on the host
    unlabelled: int
    feature_width: int
    unpooled_width: int
    training: Training
    # For self-training over several runs, as in CReST: how many runs came before this one, and
    # how many of `labels`, at the end, are pseudo-labels from the previous run.
    generation: int = 0
    recruited: int = 0

    @property
    def label_counts(self) -> Tensor:
        """[C]: the number of labels in each class, without pseudo-labels, and at least 1."""
        real = self.labels[: len(self.labels) - self.recruited]
        return real.bincount(minlength=self.classes).clamp(min=1).float()


@dataclass(frozen=True)
class Passes:
    """The views that go through the network in each step, all in training mode."""

    # Views whose outputs carry gradient.
    learn: tuple[View, ...] = (LABELLED,)
    # Views that are only used to compute targets, without gradient.
    target: tuple[View, ...] = ()
    # Views of `learn` whose rows count only through `Targets.weights`. Where the weight is zero,
    # the trainer may skip the row and give zeros as its output.
    weighted: tuple[View, ...] = ()
    # Views that batch norm sees as one batch; any other is a batch of its own. Only the batch that
    # holds the labelled examples updates the running statistics.
    joint: tuple[View, ...] = ()
    # False if batch norm's running statistics are updated by `Step.run(main=True)` instead.
    tracks_statistics: bool = True

    @classmethod
    def jointly(
        cls, learn: tuple[View, ...], target: tuple[View, ...] = (), weighted: tuple[View, ...] = ()
    ) -> "Passes":
        """Passes in which all views share their batch statistics."""
        return cls(learn, target, weighted, joint=learn + target)

    def learning_from(self, *views: View) -> "Passes":
        """A copy in which every row of `views` is computed, with gradient."""
        weighted = tuple(each for each in self.weighted if each not in views)
        learn = tuple(dict.fromkeys(self.learn + views))
        tracks = any(view.labelled for view in self.learn)
        return Passes(learn, self.target, weighted, self.joint, tracks)


@dataclass(frozen=True)
class Targets:
    """What the U unlabelled rows of a step should predict. Carries no gradient."""

    probabilities: Tensor  # [U, C]: the predictions from which labels and weights were made
    labels: Tensor  # [U] classes, or [U, C] distributions
    weights: Tensor  # [U]
    # Whatever else the algorithm's own loss needs.
    extra: dict[str, Tensor] = field(default_factory=dict)
    # The temperature with which soft `labels` were sharpened.
    temperature: float = 1.0
    # [C] each, for the cross-entropy: a class's weight, and the offset added to its logit.
    class_weights: Tensor | None = None
    margins: Tensor | float = 0.0

    @property
    def classes(self) -> Tensor:
        return self.labels if self.labels.ndim == 1 else self.labels.argmax(1)


class Step(Protocol):
    """One training step's batch, and the network's outputs for it, computed when first used."""

    index: int
    labels: Tensor
    # The indices of the batch's examples in the labelled set and in the unlabelled pool.
    labelled_positions: Tensor
    unlabelled_positions: Tensor
    network: Network
    # The averaged network, if `Algorithm.teacher_decay` asks for one.
    average: Network

    def __getitem__(self, view: View) -> Output:
        """The output for a view that `Passes` declares."""

    def inputs(self, view: View) -> Inputs:
        """A view as differentiable inputs: pixels, word embeddings, audio samples or features."""

    def run(self, inputs: Inputs, noise: str, exact: bool = False, main: bool = False) -> Output:
        """An extra forward pass. Only with `main` does it update batch norm's running statistics.

        Passes with the same `noise` use the same dropout masks. With `exact`, it runs in float32.
        """

    def teacher(self, view: View) -> Output:
        """The output of `average`."""

    def evaluated(self, view: View, positions: Rows | None = None) -> Output:
        """The output of the network used for evaluation (the weight average, if any), in eval mode.

        With `positions`, it is for those examples of the labelled set instead of the batch.
        """

    def generator(self, purpose: str) -> np.random.Generator: ...

    def normal_like(self, tensor: Tensor, purpose: str) -> Tensor: ...


class Scan(NamedTuple):
    """Runs the network used for evaluation over all training examples, without augmentation."""

    network: Network
    evaluated: Network
    # For example, `scan.pool(lambda output: output.logits)` gives the logits of the whole pool.
    labelled: Callable[[Keep], Tensor]
    pool: Callable[[Keep], Tensor]
    generator: np.random.Generator

    def pool_probabilities(self) -> Tensor:
        return self.pool(lambda output: output.probabilities)


class Recruits(NamedTuple):
    """Examples of the pool that join the next generation's labelled set."""

    positions: Rows
    labels: Rows


class Algorithm(nn.Module):
    """A loss and its state. Keep state in buffers, which are checkpointed and moved to the device.

    A subclass that sets `name` can be run, and is described by its docstring's first line.
    """

    class Settings(study.Settings):
        pass

    name: ClassVar[str]
    # The techniques that it uses, as `semibench list algorithms` shows them.
    components: ClassVar[list[str]] = []
    # The algorithm that this one sets out to improve on. A report compares the two.
    improves: ClassVar[str | None] = None
    # Part of every run's id, summed over base classes: raise it when a change alters results.
    version: ClassVar[int] = 1
    # False for a shallow method, which fits a linear head to frozen features without the loop.
    trains: ClassVar[bool] = True
    uses_all_labels: ClassVar[bool] = False
    # False if it ignores unlabelled data. A sweep over pools then trains it only once.
    uses_pool: ClassVar[bool] = True
    # Settings that must have one value for a modality. Any other value is an error.
    fixed: ClassVar[Mapping[Modality, Mapping[str, Any]]] = {}
    passes = Passes()

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.task = task
        self.label_weights: Tensor | None
        self.register_buffer("label_weights", None, persistent=False)
        if not self._overrides("targets", Algorithm):
            hooks = ("losses", "unlabelled_loss", "extra_losses", "update")
            self._reject_overrides(hooks, Algorithm, "is called only if `targets` is defined too")
        if hasattr(settings, "generations") and not self._overrides("recruit", Algorithm):
            raise UserError(f"{type(self).__name__} has `generations`, so it needs `recruit`")

    def _overrides(self, hook: str, parent: type["Algorithm"]) -> bool:
        return getattr(type(self), hook) is not getattr(parent, hook)

    def _reject_overrides(self, hooks: Iterable[str], parent: type["Algorithm"], why: str) -> None:
        """Fail if a subclass overrides a hook that is never called, rather than ignore its code."""
        for hook in hooks:
            if self._overrides(hook, parent):
                raise UserError(f"{type(self).__name__}.{hook} {why}")

    def attach(self, network: Network) -> None:
        """Add trainable modules to `network.heads`, or replace its classifier."""

    def prelude_steps(self) -> int:
        """How many supervised steps come before step 0, in addition to `training.steps`."""
        return 0

    def teacher_decay(self) -> float | None:
        """The decay of the weight average behind `Step.teacher`, if the algorithm uses one."""
        return None

    def targets(self, step: Step) -> Targets | None:
        """Called first in each step, without gradient. With `None`, the loss is `labelled_loss`."""
        return None

    def losses(self, step: Step, targets: Targets) -> Losses:
        """Named, weighted terms. The trainer logs these and the extra ones, and sums them all."""
        return {
            "labelled": self.labelled_loss(step),
            "unlabelled": self.unlabelled_loss(step, targets),
        }

    def labelled_loss(self, step: Step) -> Tensor:
        return self.label_losses(step[LABELLED].logits, step.labels).mean()

    def label_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each labelled row's cross-entropy, times any `label_weights` [C]."""
        return F.cross_entropy(logits, labels, self.label_weights, reduction="none")

    def unlabelled_loss(self, step: Step, targets: Targets) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has targets but no loss for them")

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        return {}

    def update(self, step: Step, targets: Targets) -> None:
        """Called without gradient after the backward pass, for state that the next step reads."""

    def wants_scan(self, steps_done: int) -> bool:
        return False

    def scan(self, scan: Scan) -> None:
        """Called between steps, whenever `wants_scan` says so."""

    def recruit(self, scan: Scan) -> Recruits | None:
        """Pseudo-labels for the next run, if a setting `generations` asks for several runs."""
        return None

    def novelty(self, network: Network, output: Output) -> Tensor:
        """Each row's outlier score: the higher, the likelier that it is of none of the classes."""
        # The log-odds against the best class: 1 − max p would round to 0 for confident rows.
        best, others = output.logits.sort(1, descending=True).values.tensor_split([1], dim=1)
        return (others - best).logsumexp(1)


class SelfTeaching(Algorithm):
    """Learns from its own predictions: `belief` gives them, and `decide` turns them into targets.

    The two stages are separate so that a `Wrapper` can change either.
    """

    def __init__(self, settings: Algorithm.Settings, task: Task) -> None:
        super().__init__(settings, task)
        if self._overrides("targets", SelfTeaching):
            for stage in {"belief", "decide"} & vars(type(self)).keys():
                raise UserError(
                    f"{type(self).__name__}.{stage} is not called, because `targets` is overridden"
                )

    def belief(self, step: Step) -> Tensor:
        """q [U, C]: the class probabilities of the unlabelled rows."""
        return step[WEAK].probabilities

    def decide(self, step: Step, q: Tensor) -> Targets:
        raise UserError(f"{type(self).__name__} needs `decide` or `targets`")

    def targets(self, step: Step) -> Targets:
        return self.decide(step, self.belief(step))

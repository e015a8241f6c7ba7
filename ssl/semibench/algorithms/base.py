"""What an algorithm declares and computes, and what it may ask of a training step."""

from collections.abc import Callable, Mapping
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
Keep = Callable[[Output], Tensor]


@dataclass(frozen=True)
class Task:
    """What an algorithm may know before training."""

    classes: int
    labels: Tensor  # of the whole labelled set, on the host
    unlabelled: int
    feature_width: int
    unpooled_width: int
    training: Training
    # How many runs came before this one in a chain, and how many pseudo-labels the last of them
    # has put at the end of `labels`.
    generation: int = 0
    recruited: int = 0

    @property
    def label_counts(self) -> Tensor:
        """How many real labels each class has, taken to be at least one."""
        real = self.labels[: len(self.labels) - self.recruited]
        return real.bincount(minlength=self.classes).clamp(min=1).float()


@dataclass(frozen=True)
class Passes:
    """The views that go through the network in each step, all in training mode."""

    # Views whose outputs carry gradient.
    learn: tuple[View, ...] = (LABELLED,)
    # Views that only feed the targets.
    target: tuple[View, ...] = ()
    # Views of `learn` whose rows count only through `Targets.weights`. Where the weight is zero,
    # the trainer may skip the row and give zeros as its output.
    weighted: tuple[View, ...] = ()
    # Views that batch norm sees as one batch; any other is a batch of its own. Only the batch that
    # holds the labelled examples updates the running statistics.
    joint: tuple[View, ...] = ()
    # False if the running statistics are left to the `main` pass of `Step.run`.
    tracks_statistics: bool = True

    @classmethod
    def jointly(
        cls, learn: tuple[View, ...], target: tuple[View, ...] = (), weighted: tuple[View, ...] = ()
    ) -> "Passes":
        """Passes in which all views share their batch statistics."""
        return cls(learn, target, weighted, joint=learn + target)

    def learning_from(self, *views: View) -> "Passes":
        """These passes, with gradient for every row of some views."""
        weighted = tuple(each for each in self.weighted if each not in views)
        learn, tracks = (
            tuple(dict.fromkeys(self.learn + views)),
            any(v.labelled for v in self.learn),
        )
        return Passes(learn, self.target, weighted, self.joint, tracks)


@dataclass(frozen=True)
class Targets:
    """What the U unlabelled rows of a step should predict. Carries no gradient."""

    probabilities: Tensor  # [U, C]: the belief from which the labels and weights come
    labels: Tensor  # [U] classes, or [U, C] distributions
    weights: Tensor  # [U]
    # Whatever else the algorithm's own loss needs.
    extra: dict[str, Tensor] = field(default_factory=dict)
    # By which distributions in `labels` were sharpened.
    temperature: float = 1.0
    # [C] each, for the cross-entropy: what a class counts, and what is added to its logit.
    class_weights: Tensor | None = None
    margins: Tensor | float = 0.0

    @property
    def classes(self) -> Tensor:
        return self.labels if self.labels.ndim == 1 else self.labels.argmax(1)


class Step(Protocol):
    """One training step. It runs the network where and how the trainer sees fit."""

    index: int
    labels: Tensor
    # Where the batch's examples stand in the labelled set and in the unlabelled pool.
    labelled_positions: Tensor
    unlabelled_positions: Tensor
    network: Network
    # The averaged network, if `Algorithm.teacher_decay` asks for one.
    average: Network

    def __getitem__(self, view: View) -> Output:
        """The output for a view that `Passes` declares."""

    def inputs(self, view: View) -> Inputs:
        """Any view in continuous form: pixels, word embeddings, samples or features."""

    def run(self, inputs: Inputs, noise: str, exact: bool = False, main: bool = False) -> Output:
        """A further pass, which leaves running statistics alone unless it is the `main` one.

        Passes that name the same `noise` share their dropout; `exact` ones run in float32.
        """

    def teacher(self, view: View) -> Output:
        """The output of `average`."""

    def evaluated(self, view: View, positions: Rows | None = None) -> Output:
        """The output of the weights that are evaluated, without dropout or batch statistics.

        `positions` in the labelled set take the place of the step's batch.
        """

    def generator(self, purpose: str) -> np.random.Generator: ...

    def normal_like(self, tensor: Tensor, purpose: str) -> Tensor: ...


class Scan(NamedTuple):
    """A look at all training examples, unaugmented, through the weights that are evaluated."""

    network: Network
    evaluated: Network
    # Each gives what its argument takes from the outputs, for every example in order.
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
    """A loss and its state. State must be buffers, which are checkpointed and moved for it.

    A subclass that sets `name` can be run, and is described by its docstring's first line.
    """

    class Settings(study.Settings):
        pass

    name: ClassVar[str]
    # What the method is made of, for the catalogue.
    components: ClassVar[list[str]] = []
    # The algorithm that this one sets out to improve on. A report compares the two.
    improves: ClassVar[str | None] = None
    # Part of every run's id, summed over base classes: raise it when a change alters results.
    version: ClassVar[int] = 1
    # A class that denies it is solved for on frozen features, whatever depth the study has.
    trains: ClassVar[bool] = True
    uses_all_labels: ClassVar[bool] = False
    # A class that denies it gets one run for all settings of the unlabelled pool.
    uses_pool: ClassVar[bool] = True
    # Settings that a modality dictates. Planning fills them in, and refuses any other value.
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
            self._refuse(hooks, Algorithm, "is called only with `targets`")
        if hasattr(settings, "generations") and not self._overrides("recruit", Algorithm):
            raise UserError(f"{type(self).__name__} has `generations`, so it needs `recruit`")

    def _overrides(self, hook: str, parent: type["Algorithm"]) -> bool:
        return getattr(type(self), hook) is not getattr(parent, hook)

    def _refuse(self, hooks: tuple[str, ...], parent: type["Algorithm"], reason: str) -> None:
        """A hook that is never called would give another algorithm's results under this name."""
        for hook in hooks:
            if self._overrides(hook, parent):
                raise UserError(f"{type(self).__name__}.{hook} {reason}")

    def attach(self, network: Network) -> None:
        """Add trainable modules to `network.heads`, or replace its classifier."""

    def prelude_steps(self) -> int:
        """How many supervised steps come before step 0, on top of the run's own."""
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
        """Called after the last step. With a setting `generations`, a study chains that many."""
        return None

    def novelty(self, network: Network, output: Output) -> Tensor:
        """For each row, a score that is higher if it seems to be of none of the classes."""
        # The log-odds against the best class: 1 − max p would round to 0 for confident rows.
        best, others = output.logits.sort(1, descending=True).values.tensor_split([1], dim=1)
        return (others - best).logsumexp(1)


class SelfTeaching(Algorithm):
    """Makes its targets in two stages, so that a `Wrapper` can change either."""

    def __init__(self, settings: Algorithm.Settings, task: Task) -> None:
        super().__init__(settings, task)
        if self._overrides("targets", SelfTeaching):
            for stage in {"belief", "decide"} & vars(type(self)).keys():
                raise UserError(f"{type(self).__name__}.{stage} is not called beside `targets`")

    def belief(self, step: Step) -> Tensor:
        """q [U, C]: the class probabilities of the unlabelled rows."""
        return step[WEAK].probabilities

    def decide(self, step: Step, q: Tensor) -> Targets:
        raise UserError(f"{type(self).__name__} needs `decide` or `targets`")

    def targets(self, step: Step) -> Targets:
        return self.decide(step, self.belief(step))

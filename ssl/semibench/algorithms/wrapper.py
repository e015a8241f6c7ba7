"""Algorithms that change another algorithm."""

from torch import Tensor

from semibench.algorithms.base import Algorithm, Losses, SelfTeaching, Step, Targets
from semibench.augment.views import STRONG
from semibench.models.network import Network, Output


class Wrapper(SelfTeaching):
    """A change to another algorithm, named `base_wrapper`. By default it changes nothing."""

    def __init__(self, settings: Algorithm.Settings, base: SelfTeaching) -> None:
        super().__init__(settings, base.task)
        self.base = base
        self.passes = base.passes
        hooks = ("labelled_loss", "unlabelled_loss")
        self._reject_overrides(hooks, Wrapper, "is not called; use `losses`")

    @classmethod
    def fits(cls, base: type[Algorithm]) -> bool:
        """Whether `base` can be wrapped: if it trains a strong view by `decide` and never scans."""
        in_two_stages = base.targets is SelfTeaching.targets
        scans = base.scan is not Algorithm.scan or base.recruit is not Algorithm.recruit
        return in_two_stages and STRONG in base.passes.learn and not scans

    def attach(self, network: Network) -> None:
        self.base.attach(network)

    def prelude_steps(self) -> int:
        return self.base.prelude_steps()

    def teacher_decay(self) -> float | None:
        return self.base.teacher_decay()

    def belief(self, step: Step) -> Tensor:
        return self.base.belief(step)

    def decide(self, step: Step, q: Tensor) -> Targets:
        return self.base.decide(step, q)

    def losses(self, step: Step, targets: Targets) -> Losses:
        return self.base.losses(step, targets)

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        return self.base.extra_losses(step, targets)

    def update(self, step: Step, targets: Targets) -> None:
        self.base.update(step, targets)

    def novelty(self, network: Network, output: Output) -> Tensor:
        return self.base.novelty(network, output)

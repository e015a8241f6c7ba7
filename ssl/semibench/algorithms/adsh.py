import dataclasses

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from semibench.algorithms.base import Algorithm, Scan, Step, Targets
from semibench.algorithms.fixmatch import FixMatch
from semibench.algorithms.parts import EPOCH, confident, count, is_due, rank_in_class
from semibench.algorithms.wrapper import Wrapper


class Adsh(Wrapper):
    """Per-class thresholds that admit the same share of every class (Guo and Li, 2022).

    At each scan, ρ is the share of the largest class's predictions that reach the base's
    threshold. Each class's threshold becomes the confidence that admits its own top ρ.
    """

    class Settings(Algorithm.Settings):
        scan_every: PositiveInt = EPOCH

    settings: Settings
    base: FixMatch
    name = "adsh"
    components = ["adaptive threshold", "pool scan"]

    @classmethod
    def fits(cls, base: type[Algorithm]) -> bool:
        """The base must have a fixed threshold to replace, and no distribution alignment."""
        is_plain = issubclass(base, FixMatch) and base.belief is FixMatch.belief
        return super().fits(base) and is_plain and "threshold" in base.components

    def __init__(self, settings: Settings, base: FixMatch) -> None:
        super().__init__(settings, base)
        self.largest_class = int(self.task.label_counts.argmax())
        self.thresholds: Tensor = nn.Buffer(
            torch.full((self.task.classes,), base.settings.threshold)
        )

    def decide(self, step: Step, q: Tensor) -> Targets:
        targets = super().decide(step, q)
        return dataclasses.replace(targets, weights=confident(q, self.thresholds))

    def wants_scan(self, steps_done: int) -> bool:
        return is_due(steps_done, self.settings.scan_every, self.task)

    def scan(self, scan: Scan) -> None:
        probabilities, threshold = scan.pool_probabilities(), self.base.settings.threshold
        confidence, classes = probabilities.max(1)
        sizes = count(classes, self.task.classes)
        passed = ((classes == self.largest_class) & (confidence >= threshold)).sum()
        quotas = sizes * passed // sizes[self.largest_class].clamp(min=1)
        admitted = confidence.where(rank_in_class(probabilities) < quotas[classes], 1)
        lowest = torch.ones_like(self.thresholds).scatter_reduce(0, classes, admitted, "amin")
        self.thresholds.copy_(lowest.where(quotas > 0, threshold))

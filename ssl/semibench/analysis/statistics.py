"""How much an algorithm gains over the baseline, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

# The family-wise error rate: the chance that a report claims any difference where there is none.
ALPHA = 0.05
SMALLEST_P = 1e-12


@dataclass(frozen=True)
class GainEstimate:
    """The baseline's error minus an algorithm's, in percentage points, with its uncertainty."""

    # Independent observations: one for each seed, or for each seed of each dataset.
    by_seed: NDArray[np.float64]
    # The standard error that is due to the choice of test examples, which all seeds share.
    test_sampling: float
    # What one test example is worth. Errors are counts, so seeds can agree exactly by chance;
    # the standard deviation is taken to be at least this.
    resolution: float

    @classmethod
    def paired(cls, baseline_wrong: NDArray[np.bool_], wrong: NDArray[np.bool_]) -> Self:
        """From which of N test examples the runs of S seeds got wrong, [S, N]."""
        saved = 100 * (baseline_wrong.astype(np.float32) - wrong)
        seeds, examples = saved.shape
        # The variance over examples that all seeds share is the mean covariance between seeds.
        shared = seeds * saved.mean(0).var(dtype=float) - saved.var(1, dtype=float).mean()
        variance = max(0.0, shared / max(1, seeds - 1)) / max(1, examples - 1)
        return cls(saved.mean(1, dtype=float), math.sqrt(variance), 100 / examples)

    @classmethod
    def pooled(cls, datasets: Sequence[Sequence[Self]]) -> Self:
        """The mean over datasets of the mean over each one's tasks.

        Tasks on one dataset share labels and test examples, so they count as one. A t test stays
        valid when its observations differ in variance (Bakirov and Székely, 2006).
        """
        by_seed = [np.mean([each.by_seed for each in tasks], axis=0) for tasks in datasets]
        errors = [np.mean([each.test_sampling for each in tasks]) for tasks in datasets]
        finest = min(each.resolution for tasks in datasets for each in tasks)
        return cls(np.concatenate(by_seed), math.hypot(*errors) / len(errors), finest)

    @property
    def mean(self) -> float:
        return float(self.by_seed.mean())

    def margin(self, alpha: float = ALPHA) -> float:
        """Half the interval: √(t² s²/n + z² v), which is conservative (Banerjee, 1961)."""
        count = len(self.by_seed)
        if count < 2:
            return math.nan
        seeds = max(float(self.by_seed.std(ddof=1)), self.resolution) / math.sqrt(count)
        t, z = special.stdtrit(count - 1, alpha / 2), special.ndtri(alpha / 2)
        return math.hypot(t * seeds, z * self.test_sampling)

    def p_value(self) -> float:
        """The α at which the interval just touches zero."""

        def slack(log_alpha: float) -> float:
            return self.margin(math.exp(log_alpha)) - abs(self.mean)

        if len(self.by_seed) < 2 or slack(0) >= 0:
            return 1.0
        if slack(math.log(SMALLEST_P)) <= 0:
            return SMALLEST_P
        return math.exp(optimize.brentq(slack, math.log(SMALLEST_P), 0))


def holm(p_values: Sequence[float]) -> NDArray[np.float64]:
    """P-values adjusted by Holm's step-down method, in their original order."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.asarray(adjusted.clip(max=1)[np.argsort(order)], dtype=np.float64)


def verdict(gain: float, adjusted_p: float) -> str:
    if adjusted_p > ALPHA:
        return "cannot tell"
    return "helps" if gain > 0 else "hurts"


def hoeffding_size(margin: float) -> int:
    """How many examples put an error rate within `margin`: n ≥ ln(2/α) / (2 margin²)."""
    return math.ceil(math.log(2 / ALPHA) / (2 * margin**2))


def hoeffding_margin(size: int) -> float:
    return math.sqrt(math.log(2 / ALPHA) / (2 * size))

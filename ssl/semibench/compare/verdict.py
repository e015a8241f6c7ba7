"""From held-out predictions to a verdict, and to the candidate that is recommended."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from semibench.analysis.statistics import ALPHA
from semibench.compare.candidates import ENSEMBLE, PROBE, Candidate
from semibench.data.store import Floats, Rows

# The share of the error rate that goes to the comparison of the two defaults, which is fixed in
# advance. All other pairs share the rest, so every interval holds whichever pair is picked.
DEFAULTS_SHARE = 0.7
# The normal prior of a rival's error: this many points above the default's, with this deviation.
PRIOR_DEFICIT, PRIOR_STD = 1.0, 1.5
# A gain of fewer points is not worth more labels to find.
NEGLIGIBLE = 2.0


class Gain(NamedTuple):
    """Points of error saved."""

    mean: float
    standard_error: float
    degrees_of_freedom: int

    def margin(self, alpha: float) -> float:
        return float(
            -special.stdtrit(max(1, self.degrees_of_freedom), alpha / 2) * self.standard_error
        )

    @property
    def posterior_mean(self) -> float:
        """The posterior mean, under a normal prior about −PRIOR_DEFICIT."""
        return (self.mean * PRIOR_STD**2 - PRIOR_DEFICIT * self.standard_error**2) / (
            PRIOR_STD**2 + self.standard_error**2
        )


@dataclass(frozen=True)
class HeldOutPredictions:
    """The candidates' logits for labelled examples that they were not fitted to."""

    logits: dict[Candidate, Floats]  # [repeats, N, C]
    labels: Rows
    # Examples of one group, such as a patient's, are not independent.
    groups: Rows
    # `None` for a test set.
    folds: int | None = None

    @property
    def repeats(self) -> int:
        return len(next(iter(self.logits.values())))

    def wrong(self, candidate: Candidate) -> NDArray[np.bool_]:
        return np.asarray(self.logits[candidate].argmax(2) != self.labels)

    def error(self, candidate: Candidate) -> float:
        return 100 * float(self.wrong(candidate).mean())

    def balanced_error(self, candidate: Candidate) -> float:
        counts = np.bincount(self.labels)
        mistakes = np.bincount(self.labels, self.wrong(candidate).mean(0))
        return 100 * float((mistakes[counts > 0] / counts[counts > 0]).mean())

    def gain(self, candidate: Candidate, baseline: Candidate) -> Gain:
        saved = self.wrong(baseline).astype(float) - self.wrong(candidate)
        groups, count = np.unique(self.groups, return_inverse=True)[1], len(self.labels)
        totals = np.array([np.bincount(groups, each - each.mean()) for each in saved])
        degrees_of_freedom = totals.shape[1] - 1
        # One more disagreement each way, or two candidates that happen to agree would be certain.
        squares = (totals**2).sum(1).mean() * (degrees_of_freedom + 1) / max(
            1, degrees_of_freedom
        ) + 2
        # Folds share most of their training examples (Nadeau and Bengio, 2003).
        overlap = 1 / self.repeats + self.folds / (self.folds - 1) if self.folds else 1
        return Gain(
            100 * saved.mean(), 100 * math.sqrt(overlap * squares) / count, degrees_of_freedom
        )

    def best(self, rivals: list[Candidate], default: Candidate) -> Candidate:
        """With few labels the lowest error is mostly luck, so a rival needs evidence to win."""
        gains = {each: self.gain(each, default).posterior_mean for each in rivals} | {default: 0}
        return max(gains, key=gains.__getitem__)

    def temperature(self, candidate: Candidate) -> float:
        """The divisor of its logits that calibrates their confidence, with Platt's smoothing."""
        logits = self.logits[candidate].astype(float)
        smoothing = 1 / (len(self.labels) + 2)
        own = logits[:, np.arange(len(self.labels)), self.labels]
        targets = (1 - smoothing) * own + smoothing * np.median(logits, 2)

        def loss(factor: float) -> float:
            return float((special.logsumexp(factor * logits, 2) - factor * targets).mean())

        return 1 / float(optimize.minimize_scalar(loss, bounds=(0.05, 20)).x)


@dataclass(frozen=True)
class Verdict:
    recommended: Candidate
    # The best with unlabelled data, and the best without.
    contender: Candidate
    baseline: Candidate
    gain: float
    margin: float
    examples: int

    @property
    def verdict(self) -> str:
        if abs(self.gain) <= self.margin:
            return "cannot tell"
        return "helps" if self.gain > 0 else "hurts"

    @property
    def more_labels(self) -> int:
        """About how many more labels would confirm this gain, or show that it is negligible."""
        if self.verdict != "cannot tell":
            return 0
        needed = self.examples * ((self.margin / max(abs(self.gain), NEGLIGIBLE)) ** 2 - 1)
        return math.ceil(max(needed, 0) / 10) * 10


def judge(validation: HeldOutPredictions, test: HeldOutPredictions | None = None) -> Verdict:
    """A test set decides the verdict, but does not affect which model is recommended."""
    contenders = [each for each in validation.logits if each.uses_pool]
    baselines = [each for each in validation.logits if not each.uses_pool]
    contender, baseline = validation.best(contenders, ENSEMBLE), validation.best(baselines, PROBE)
    alpha = ALPHA * DEFAULTS_SHARE
    if (contender, baseline) != (ENSEMBLE, PROBE):
        alpha = (ALPHA - alpha) / (len(contenders) * len(baselines) - 1)
    gain = validation.gain(contender, baseline)
    hurts = gain.mean < -gain.margin(alpha)
    recommended = baseline if hurts else validation.best([baseline], contender)
    if test:
        gain, alpha = test.gain(contender, baseline), ALPHA
    count = len((test or validation).labels)
    return Verdict(recommended, contender, baseline, gain.mean, gain.margin(alpha), count)

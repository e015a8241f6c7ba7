"""Linear heads, and the two ways to fit one to weighted classes."""

import warnings
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from semibench.data.store import Floats, Rows

MOST_ITERATIONS = 100
# Least squares gives scores near 0 and 1. This makes them about as sharp as logits.
LOGIT_SCALE = 10
# The logit of a class that no example has.
NEVER = -100


class Head(NamedTuple):
    weight: Floats  # [C, D]
    bias: Floats  # [C]

    def logits(self, features: Floats) -> Floats:
        return np.asarray(features @ self.weight.T + self.bias)

    def probabilities(self, features: Floats) -> Floats:
        return np.asarray(softmax(self.logits(features), 1))

    def times(self, factor: float) -> Self:
        return type(self)(np.float32(factor) * self.weight, np.float32(factor) * self.bias)

    @classmethod
    def average(cls, heads: list[Self], weights: list[float]) -> Self:
        return cls(
            *(np.average(p, 0, weights).astype(np.float32) for p in zip(*heads, strict=True))
        )


def logistic(features: Floats, labels: Rows, weights: Floats, classes: int, penalty: float) -> Head:
    """Minimises the weighted mean cross-entropy + penalty D |W|² / 2."""
    present = np.unique(labels)
    head = Head(np.zeros((classes, features.shape[1]), "f"), np.full(classes, NEVER, "f"))
    head.bias[present] = 0
    if len(present) == 1:
        return head
    # For two classes scikit-learn fits only their difference, whose penalty is twice as large.
    shares = np.array([-0.5, 0.5] if len(present) == 2 else [1.0])
    strength = len(shares) / (penalty * features.shape[1])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = LogisticRegression(max_iter=MOST_ITERATIONS)
        # Scaling the examples' weights has the same effect as setting C.
        model.fit(features, labels, strength * weights / weights.sum())
    head.weight[present] = shares[:, None] * model.coef_
    head.bias[present] = shares * model.intercept_
    return head


def least_squares(
    features: Floats, labels: Rows, weights: Floats, classes: int, penalty: float
) -> Head:
    """Minimises the weighted mean squared distance from one-hot labels + penalty D |W|²."""
    model = Ridge(penalty * features.shape[1], solver="cholesky")
    model.fit(features, np.eye(classes, dtype="f")[labels], weights / weights.sum())
    return Head(model.coef_, model.intercept_).times(LOGIT_SCALE)

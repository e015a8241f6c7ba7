"""A labelled set and a pool, and the head that each shallow method gives for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from semibench.algorithms.shallow.graph import neighbour_graph, spread
from semibench.algorithms.shallow.heads import Head, least_squares, logistic
from semibench.data.store import Floats, Rows

# A head learns hardly anything from more unlabelled examples than this.
MOST_UNLABELLED = 10_000
PROBE_PENALTY, SPREADING_PENALTY, SELF_TRAINING_PENALTY = 4e-3, 2e-4, 3e-3
# The weight of a real label, where a pseudo-label has at most 1: in the graph, and in a head's fit.
LABEL_WEIGHT_IN_GRAPH, LABEL_WEIGHT = 3, 5
SELF_TRAINING_ROUNDS = 5
ALIGNMENT_ROUNDS = 15
# The strength of alignment. 1 would force the labelled set's class shares even on a skewed pool.
ALIGNMENT = 0.5


def pool_sample(rows: Rows, seed: int) -> Rows:
    return np.random.default_rng(seed).permutation(rows)[:MOST_UNLABELLED]


@dataclass(frozen=True)
class ShallowMethods:
    features: Floats  # [N, D]: the labelled examples, then the pool
    labels: Rows
    classes: int
    known_graph: sparse.csr_array | None = None

    @cached_property
    def linear_probe(self) -> Head:
        count, weights = len(self.labels), self._counts[self.labels] ** -0.5
        penalty = PROBE_PENALTY / np.sqrt(count)
        return logistic(self.features[:count], self.labels, weights, self.classes, penalty)

    @cached_property
    def label_spreading(self) -> Head:
        """Spreads the probe's predictions too, which helps examples far from any label."""
        beliefs = self.linear_probe.probabilities(self.features)
        beliefs[: len(self.labels)] = LABEL_WEIGHT_IN_GRAPH * np.eye(self.classes)[self.labels]
        graph = neighbour_graph(self.features) if self.known_graph is None else self.known_graph
        labels, weights = self._pseudo_labels(spread(graph, beliefs), power=1)
        return logistic(self.features, labels, weights, self.classes, SPREADING_PENALTY)

    @cached_property
    def self_training(self) -> Head:
        head = self.linear_probe
        for _ in range(SELF_TRAINING_ROUNDS):
            labels, weights = self._pseudo_labels(head.probabilities(self.features), power=2)
            head = least_squares(
                self.features, labels, weights, self.classes, SELF_TRAINING_PENALTY
            )
        return head

    @cached_property
    def ensemble(self) -> Head:
        heads = [self.label_spreading, self.self_training, self.linear_probe]
        return Head.average(heads, [2, 2, 1])

    @cached_property
    def _counts(self) -> Floats:
        return np.bincount(self.labels, minlength=self.classes).astype(np.float32)

    def _pseudo_labels(self, beliefs: Floats, power: int) -> tuple[Rows, Floats]:
        """A row's weight is (1 − p_second / p_best)^power, and greater if its class is small."""
        aligned = align(beliefs, self._counts / self._counts.sum())
        second, first = np.partition(aligned, -2, 1)[:, -2:].T
        labels, weights = aligned.argmax(1), (1 - second / first) ** power
        labels[: len(self.labels)], weights[: len(self.labels)] = self.labels, LABEL_WEIGHT
        sizes = np.bincount(labels, weights).astype(np.float32).clip(min=1)
        return labels, weights * sizes[labels] ** -0.75


def align(beliefs: Floats, shares: Floats) -> Floats:
    """Rescale each class part of the way towards its share: unbalanced Sinkhorn iterations."""
    aligned, scales = beliefs, np.ones_like(shares)
    beliefs = beliefs + 1e-12
    for _ in range(ALIGNMENT_ROUNDS):
        aligned = beliefs * scales
        aligned /= aligned.sum(1, keepdims=True)
        scales = (scales * shares / aligned.mean(0).clip(min=1e-12)) ** ALIGNMENT
    return aligned

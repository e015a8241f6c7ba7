"""Pieces of targets and losses that algorithms share."""

import dataclasses
import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semibench.algorithms.base import Targets, Task
from semibench.models.network import Network, Output

# The papers count intervals in "epochs" of this many steps, whatever the size of the data.
EPOCH = 1024

RampShape = Literal["linear", "gaussian"]


def ramp(index: int, task: Task, share: float, shape: RampShape = "linear") -> float:
    """Rises to 1 over the first `share` of the run, as t or as exp(-5 (1 - t)²)."""
    t = min(1.0, index / (share * task.training.steps)) if share else 1.0
    return t if shape == "linear" else math.exp(-5 * (1 - t) ** 2)


def step_at(share: float, task: Task) -> int:
    """The step that is this share of the way through the run; the first only for a share of 0."""
    return math.ceil(share * task.training.steps)


def is_due(steps_done: int, stated_interval: int, task: Task) -> bool:
    """True every `stated_interval` steps, or proportionally more often in a short run."""
    return steps_done % round(task.training.interval(stated_interval)) == 0


def normalise(weights: Tensor) -> Tensor:
    """Make the last dimension sum to 1, unless it is all zero."""
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-30)


def sharpen(probabilities: Tensor, temperature: float) -> Tensor:
    """q^(1/T), normalised."""
    return (probabilities.log() / temperature).softmax(-1)


def one_hot(classes: Tensor, size: int) -> Tensor:
    """`F.one_hot` as floats, without the range check that makes the CPU wait for the GPU."""
    return (classes[..., None] == torch.arange(size, device=classes.device)).float()


def count(classes: Tensor, size: int) -> Tensor:
    """`bincount` with a known size, so that the CPU need not wait for the GPU."""
    return classes.new_zeros(size).scatter_add_(0, classes, torch.ones_like(classes))


def write_rows(table: Tensor, positions: Tensor, rows: Tensor) -> None:
    """`table[positions] = rows`. If a position repeats, its last row wins on every device."""
    order = torch.arange(len(positions), device=positions.device)
    last = ((positions[:, None] == positions) * order).amax(1)
    table[positions] = rows[last]


def rank_in_class(probabilities: Tensor) -> Tensor:
    """For each row, how many rows of its predicted class are more confident."""
    confidence, classes = probabilities.max(1)
    sizes = count(classes, probabilities.shape[1])
    # Sorted by class, and within a class from the most confident down.
    order = (2 * classes - confidence.double()).argsort(stable=True)
    return order.argsort() - (sizes.cumsum(0) - sizes)[classes]


def confident(probabilities: Tensor, threshold: float | Tensor) -> Tensor:
    """1 where a row's confidence reaches the threshold, which is one number or one per class."""
    confidence, classes = probabilities.max(1)
    if isinstance(threshold, Tensor) and threshold.ndim:
        threshold = threshold[classes]
    return (confidence >= threshold).float()


def pseudo_labels(probabilities: Tensor, threshold: float | Tensor) -> Targets:
    """Confident rows should predict their most probable class."""
    return Targets(probabilities, probabilities.argmax(1), confident(probabilities, threshold))


def soft_targets(probabilities: Tensor) -> Targets:
    """Every row should predict its distribution."""
    return Targets(probabilities, probabilities, probabilities.new_ones(len(probabilities)))


def sharpened_labels(probabilities: Tensor, temperature: float, weights: Tensor) -> Targets:
    labels = sharpen(probabilities, temperature)
    return Targets(probabilities, labels, weights, temperature=temperature)


def relabelled(targets: Targets, probabilities: Tensor) -> Targets:
    """The same targets, with their hard or sharpened labels remade from other probabilities."""
    is_hard = targets.labels.ndim == 1
    labels = probabilities.argmax(1) if is_hard else sharpen(probabilities, targets.temperature)
    return dataclasses.replace(targets, labels=labels)


def cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    """The weighted mean over the whole batch: rows of weight zero count in the denominator."""
    shifted = logits + targets.margins
    losses = F.cross_entropy(shifted, targets.labels, targets.class_weights, reduction="none")
    return (targets.weights * losses).mean()


def squared_error(logits: Tensor, targets: Targets) -> Tensor:
    """The weighted mean, over rows and classes, of the squared error in probability."""
    return (targets.weights[:, None] * (logits.softmax(1) - targets.labels).square()).mean()


def kl_divergence(target: Tensor, logits: Tensor) -> Tensor:
    """KL(target || softmax(logits)) of each row."""
    return F.kl_div(logits.log_softmax(1), target, reduction="none").sum(1)


def perceptron(inputs: int, outputs: int) -> nn.Module:
    """A head with one hidden layer."""
    return nn.Sequential(nn.Linear(inputs, inputs), nn.ReLU(), nn.Linear(inputs, outputs))


def unit_embedding(network: Network, output: Output) -> Tensor:
    """The output of the head named `embedding`, scaled to length 1."""
    return F.normalize(network.head("embedding", output.features))

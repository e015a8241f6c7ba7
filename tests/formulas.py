"""Steps of random numbers, on which an algorithm's loss is compared with its formula."""

from types import SimpleNamespace

import numpy as np
import torch
from scipy.special import softmax

from semibench.algorithms.base import Task
from semibench.algorithms.registry import Registry, build_algorithm
from semibench.augment.views import LABELLED, MEDIUM, SECOND_WEAK, STRONG, WEAK
from semibench.models.network import Output
from semibench.study.settings.training import Training

CLASSES, POOL, BATCH = 4, 30, 12


def algorithm_for(name, labels=(0, 1, 2, 3), generation=0, **settings):
    task = Task(CLASSES, torch.tensor(labels), POOL, CLASSES, 8, Training(steps=100), generation)
    return build_algorithm(Registry().resolve(name, settings), task)


class RandomStep(SimpleNamespace):
    """A step whose outputs are random numbers."""

    def __init__(self, index):
        generator = torch.Generator().manual_seed(index)
        views = (LABELLED, WEAK, SECOND_WEAK, STRONG, "teacher", MEDIUM)
        super().__init__(
            index=index,
            logits={view: 4 * torch.randn(BATCH, CLASSES, generator=generator) for view in views},
            labels=torch.randint(CLASSES, (BATCH,), generator=generator),
            unlabelled_positions=torch.randperm(POOL, generator=generator)[:BATCH],
        )

    def __getitem__(self, view):
        return Output(self.logits[view], self.logits[view], None)

    def teacher(self, view):
        assert view == WEAK
        return self["teacher"]

    def generator(self, purpose):
        return np.random.default_rng(self.index)

    def p(self, view):
        return softmax(self.z(view), 1)

    def z(self, view):
        """The logits, which are also the features."""
        return self.logits[view].double().numpy()

    def entropy(self, view, classes):
        return -np.log(self.p(view)[np.arange(BATCH), classes])


def loss_of(algorithm, step):
    targets = algorithm.targets(step)
    if targets is None:
        return algorithm.labelled_loss(step).item()
    loss = sum(
        (algorithm.losses(step, targets) | algorithm.extra_losses(step, targets)).values()
    ).item()
    algorithm.update(step, targets)
    return loss


def gradient_at(view, term, algorithm, step):
    """The gradient of one of the `extra_losses` with respect to a view's logits."""
    with torch.no_grad():
        targets = algorithm.targets(step)
    for logits in step.logits.values():
        logits.requires_grad_()
    loss = algorithm.extra_losses(step, targets)[term]
    return torch.autograd.grad(loss, step.logits[view], materialize_grads=True)[0].numpy()


def pseudo_label_loss(step, thresholds, weight=1.0):
    q = step.p(WEAK)
    admitted = q.max(1) >= np.broadcast_to(thresholds, CLASSES)[q.argmax(1)]
    unlabelled = np.sum(admitted * step.entropy(STRONG, q.argmax(1))) / BATCH
    return step.entropy(LABELLED, step.labels).mean() + weight * unlabelled


def sharpened(p, temperature):
    return p ** (1 / temperature) / (p ** (1 / temperature)).sum(1, keepdims=True)

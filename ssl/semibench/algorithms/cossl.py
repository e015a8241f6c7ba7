import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn

from semibench.algorithms.base import Scan, SelfTeaching, Step
from semibench.algorithms.parts import EPOCH, normalise, one_hot
from semibench.algorithms.rebalancing import Rebalancing, TwoClassifiers
from semibench.augment.views import LABELLED_STRONG, STRONG
from semibench.data.batches import send
from semibench.data.store import Rows
from semibench.study.settings import Share

# For the fit in `scan`, which initialises the second classifier.
BATCH, LEARNING_RATE, WEIGHT_DECAY, ALPHA = 64, 1e-3, 5e-4, 0.75


class CoSSL(Rebalancing):
    """A second classifier learns from balanced batches of frozen features (Fan et al., 2022).

    With probability 1 - n_c / n_max, a labelled row's features are blended with an unlabelled
    row's. They keep their label, and at least `own_share` of the blend.
    """

    class Settings(Rebalancing.Settings):
        start: float = Field(200 / 256, gt=0, lt=1)
        own_share: Share = 0.6
        first_fit: NonNegativeInt = 10 * EPOCH

    settings: Settings
    name = "cossl"
    components = ["second classifier", "resampling", "mixup", "pool scan"]

    def __init__(self, settings: Settings, base: SelfTeaching) -> None:
        super().__init__(settings, base)
        self._labels, self._counts = self.task.labels.numpy(), self.task.label_counts.numpy()
        self._chances = normalise(1 / self.task.label_counts.double()[self.task.labels]).numpy()

    def balanced_loss(self, step: Step, classifier: nn.Linear) -> Tensor:
        generator, size = step.generator("balanced batch"), len(step.labels)
        positions, is_blended = self._balanced_batch(size, generator)
        own = step.evaluated(LABELLED_STRONG, positions).features
        others = step.evaluated(STRONG).features
        others = others[torch.arange(size, device=own.device) % len(others)]
        shares = is_blended * generator.uniform(0, 1 - self.settings.own_share, size)
        return _loss(classifier, own, others, shares, self._labels[positions])

    def wants_scan(self, steps_done: int) -> bool:
        return steps_done == self.first_step

    def scan(self, scan: Scan) -> None:
        """Initialise the classifier. Small classes are blended with their nearest pool examples."""
        labelled, pool = (
            each(lambda output: output.features) for each in (scan.labelled, scan.pool)
        )
        members = one_hot(send(self._labels, pool.device), self.task.classes)
        likeness = F.normalize(members.T @ labelled) @ F.normalize(pool).T
        missing = (self._counts.max() - self._counts).astype(int).clip(1, len(pool))
        nearest = likeness.topk(int(missing.max())).indices  # [C, most missing]

        classifier, generator = TwoClassifiers.of(scan.network).balanced, scan.generator
        optimiser = torch.optim.Adam(
            classifier.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY
        )
        for _ in range(round(self.task.training.interval(self.settings.first_fit))):
            positions, is_blended = self._balanced_batch(BATCH, generator)
            labels = self._labels[positions]
            partners = nearest[labels, generator.integers(missing[labels])]
            shares = is_blended * generator.beta(ALPHA, ALPHA, BATCH)
            _loss(classifier, labelled[positions], pool[partners], shares, labels).backward()
            optimiser.step()
            optimiser.zero_grad()
        TwoClassifiers.of(scan.evaluated).balanced.load_state_dict(classifier.state_dict())

    def _balanced_batch(
        self, size: int, generator: np.random.Generator
    ) -> tuple[Rows, NDArray[np.bool_]]:
        """Positions in the labelled set, with all classes equally likely, and which to blend."""
        positions = generator.choice(len(self._labels), size, p=self._chances)
        shares = self._counts[self._labels[positions]] / self._counts.max()
        return positions, generator.random(size) >= shares


def _loss(
    classifier: nn.Linear, own: Tensor, others: Tensor, shares: NDArray[np.float64], labels: Rows
) -> Tensor:
    blends = own.lerp(others, send(shares.astype("f"), own.device)[:, None])
    return F.cross_entropy(classifier(blends), send(labels, own.device))

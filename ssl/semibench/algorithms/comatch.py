import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from semibench.algorithms.base import Losses, Passes, Step, Targets, Task
from semibench.algorithms.fixmatch import FixMatch
from semibench.algorithms.parts import confident, normalise, one_hot, perceptron, unit_embedding
from semibench.algorithms.running import Alignment, WindowAverage
from semibench.augment.views import LABELLED, SECOND_STRONG, STRONG, WEAK, View
from semibench.models.network import Network
from semibench.study.settings import Share


class CoMatch(FixMatch):
    """Class probabilities and contrastive embeddings regularise each other (Li et al., 2021).

    The soft target mixes the aligned q with the distributions of its neighbours in a bank of recent
    examples. Rows whose targets agree should be neighbours in the embedding of two strong views.
    """

    class Settings(FixMatch.Settings):
        contrastive_weight: NonNegativeFloat = 1.0
        graph_threshold: Share = 0.8
        temperature: PositiveFloat = 0.2
        own_share: Share = 0.9
        bank_batches: PositiveInt = 32
        alignment_window: PositiveInt = 32
        embedding_width: PositiveInt = 64

    settings: Settings
    name = "comatch"
    components = ["strong view", "threshold", "alignment", "contrastive", "memory bank"]
    passes = Passes.jointly(learn=(LABELLED, STRONG, SECOND_STRONG), target=(WEAK,))

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.align = Alignment(WindowAverage(settings.alignment_window, task))
        shape = settings.bank_batches, task.training.unlabelled_batch + task.training.labelled_batch
        self.bank_embeddings: Tensor = nn.Buffer(torch.zeros(*shape, settings.embedding_width))
        self.bank_probabilities: Tensor = nn.Buffer(torch.zeros(*shape, task.classes))

    def attach(self, network: Network) -> None:
        network.heads["embedding"] = perceptron(
            self.task.feature_width, self.settings.embedding_width
        )

    def belief(self, step: Step) -> Tensor:
        return self.align.forward(step[WEAK].probabilities)

    def decide(self, step: Step, q: Tensor) -> Targets:
        settings = self.settings
        smoothed = q
        if step.index >= settings.bank_batches:  # once the bank is full
            similarity = _embed(step, WEAK) @ self.bank_embeddings.flatten(0, 1).T
            neighbours = (similarity / settings.temperature).softmax(1)
            from_bank = neighbours @ self.bank_probabilities.flatten(0, 1)
            smoothed = from_bank.lerp(q, settings.own_share)
        return Targets(smoothed, smoothed, confident(smoothed, settings.threshold), {"aligned": q})

    def extra_losses(self, step: Step, targets: Targets) -> Losses:
        agreement = (targets.probabilities @ targets.probabilities.T).fill_diagonal_(1)
        graph = normalise(agreement * (agreement >= self.settings.graph_threshold))
        similarity = _embed(step, STRONG) @ _embed(step, SECOND_STRONG).T
        neighbours = (similarity / self.settings.temperature).softmax(1)
        contrastive = -(graph * (neighbours + 1e-7).log()).sum(1).mean()
        return {"contrastive": self.settings.contrastive_weight * contrastive}

    def update(self, step: Step, targets: Targets) -> None:
        slot = step.index % self.settings.bank_batches
        labels = one_hot(step.labels, self.task.classes)
        self.bank_embeddings[slot] = torch.cat([_embed(step, WEAK), _embed(step, LABELLED)])
        self.bank_probabilities[slot] = torch.cat([targets.extra["aligned"], labels])


def _embed(step: Step, view: View) -> Tensor:
    return unit_embedding(step.network, step[view])

"""The optimiser, its learning-rate schedule, and moving averages of the weights."""

import copy
import itertools
import math

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from semibench.common.errors import UserError
from semibench.models.network import Network
from semibench.models.patches import copy_all
from semibench.study.settings.training import Training

# Vision transformers' tokens and positions have several dimensions, but act like biases.
UNDECAYED = ("cls_token", "pos_embed", "position_embeddings")


def build_optimiser(network: Network, training: Training) -> torch.optim.Optimizer:
    """Freeze the lowest layers. Each other layer learns `layer_decay` times as fast as the next."""
    layers = network.layers()
    if training.frozen_layers >= len(layers):
        raise UserError(f"training.frozen_layers: the backbone has only {len(layers) - 1} layers")
    for layer in layers[: training.frozen_layers]:
        for weight in layer:
            weight.requires_grad_(False)
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    names = {weight: name for name, weight in network.named_parameters()}
    for distance, layer in enumerate(reversed(layers)):
        factor = training.layer_decay**distance if distance else training.head_rate_factor
        rate = training.learning_rate * factor
        for weight in layer:
            if weight.requires_grad:
                decays = weight.ndim > 1 and not names[weight].endswith(UNDECAYED)
                groups.setdefault((rate, training.weight_decay * decays), []).append(weight)
    settings = [
        {"params": weights, "lr": rate, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), weights in groups.items()
    ]
    if training.optimiser == "adamw":
        return torch.optim.AdamW(settings, fused=True)
    if training.optimiser == "lamb":
        from timm.optim.lamb import Lamb  # timm is slow to import

        return Lamb(settings)
    sgd = torch.optim.SGD(settings, momentum=0.9, nesterov=True, fused=True)
    # The fused kernel fails if some weights get their first gradient later than others.
    for weight in itertools.chain(*groups.values()):
        sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return sgd


def rate_factor(step: int, training: Training) -> float:
    """A linear warm-up, then the schedule."""
    warm_up = training.warm_up * training.steps
    if step < warm_up:
        return step / warm_up
    progress = (step - warm_up) / (training.steps - warm_up)
    match training.schedule:
        case "short_cosine":  # ends at 0.195
            return math.cos(7 * math.pi / 16 * progress)
        case "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        case "step":
            return 1.0 if step < round(training.drop_at * training.steps) else 0.2
        case "constant":
            return 1.0


class WeightAverage:
    """An exponential moving average (EMA) of a network's weights. Buffers are copied."""

    def __init__(self, followed: Network, decay: float) -> None:
        self.network = copy.deepcopy(followed).requires_grad_(False)
        self._move_towards = get_ema_multi_avg_fn(decay)
        pairs = zip(self.network.parameters(), followed.parameters(), strict=True)
        trained = [(own, other) for own, other in pairs if other.requires_grad]
        self._weights, self._followed_weights = map(list, zip(*trained, strict=True))
        self._buffers = list(self.network.buffers())
        self._followed_buffers = list(followed.buffers())

    @torch.no_grad()
    def update(self) -> None:
        self._move_towards(self._weights, self._followed_weights, None)
        if self._buffers:
            copy_all(self._buffers, self._followed_buffers)

"""Shake-Shake networks (Gastaldi, 2017): two residual branches, blended at random."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semibench.models.encoder import Encoder, SequentialEncoder
from semibench.models.wide_resnet import convolution
from semibench.study.settings.backbone import ShakeShakeSpec


def shake(first: Tensor, second: Tensor) -> Tensor:
    """Blend each example by one uniform weight going forward, and by another going back."""
    weights = torch.rand(2, len(first), 1, 1, 1, device=first.device).to(first.dtype)
    forward, backward = weights.unbind()
    difference = first - second
    return second + backward * difference + ((forward - backward) * difference).detach()


class Shortcut(nn.Module):
    """Downsamples twice, once shifted by a pixel. Each result gives half of the channels."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.plain = convolution(inputs, outputs // 2, 1, stride)
        self.shifted = convolution(inputs, outputs - outputs // 2, 1, stride)
        self.normalisation = nn.BatchNorm2d(outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        active = inputs.relu()
        halves = [self.plain(active), self.shifted(F.pad(active, (-1, 1, -1, 1)))]
        outputs: Tensor = self.normalisation(torch.cat(halves, 1))
        return outputs


class ShakeBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.ReLU(),
                convolution(inputs, outputs, 3, stride),
                nn.BatchNorm2d(outputs),
                nn.ReLU(inplace=True),
                convolution(outputs, outputs, 3),
                nn.BatchNorm2d(outputs),
            )
            for _ in range(2)
        )
        self.shortcut = nn.Identity() if inputs == outputs else Shortcut(inputs, outputs, stride)

    def forward(self, inputs: Tensor) -> Tensor:
        first, second = (branch(inputs) for branch in self.branches)
        blend = shake(first, second) if self.training else (first + second) / 2
        outputs: Tensor = self.shortcut(inputs) + blend
        return outputs


def shake_shake(spec: ShakeShakeSpec, channels: int, side: int) -> Encoder:
    width = 16
    layers: list[nn.Module] = [nn.Sequential(convolution(channels, 16, 3), nn.BatchNorm2d(16))]
    for stage in range(3):
        for unit in range((spec.depth - 2) // 6):
            inputs, width = width, spec.width * 2**stage
            layers.append(ShakeBlock(inputs, width, stride=2 if stage > 0 and unit == 0 else 1))
    return SequentialEncoder([*layers, nn.ReLU()], width, map_area=math.ceil(side / 4) ** 2)

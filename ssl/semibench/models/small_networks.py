"""A perceptron and a small convolutional network, for data that trains in seconds."""

import itertools
import math

from torch import nn

from semibench.models.encoder import Encoder, SequentialEncoder
from semibench.study.settings.backbone import ConvNetSpec, MlpSpec


def perceptron(spec: MlpSpec, shape: tuple[int, ...]) -> Encoder:
    widths = [math.prod(shape)] + [spec.width] * spec.depth
    layers = [nn.Sequential(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    return SequentialEncoder([nn.Flatten(), *layers], spec.width)


def convnet(spec: ConvNetSpec, channels: int, side: int) -> Encoder:
    def block(inputs: int, outputs: int, stride: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    width = spec.width
    blocks = [block(channels, width, 1), block(width, 2 * width, 2), block(2 * width, 4 * width, 2)]
    return SequentialEncoder(blocks, 4 * width, map_area=math.ceil(side / 4) ** 2)

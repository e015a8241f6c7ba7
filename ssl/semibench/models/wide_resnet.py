"""Wide residual networks (Zagoruyko and Komodakis, 2016), as Oliver et al. (2018) build them."""

import math

from torch import Tensor, nn

from semibench.models.encoder import Encoder, SequentialEncoder
from semibench.study.settings.backbone import WideResNetSpec


def _activation(channels: int) -> nn.Module:
    normalisation = nn.BatchNorm2d(channels, eps=1e-3, momentum=1e-3)
    return nn.Sequential(normalisation, nn.LeakyReLU(0.1, inplace=True))


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return layer


class ResidualBlock(nn.Module):
    """A pre-activation residual unit."""

    def __init__(self, inputs: int, outputs: int, stride: int, first: bool) -> None:
        super().__init__()
        self.first = first
        self.activation = _activation(inputs)
        self.residual = nn.Sequential(
            convolution(inputs, outputs, 3, stride),
            _activation(outputs),
            convolution(outputs, outputs, 3),
        )
        same_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same_shape else convolution(inputs, outputs, 1, stride)

    def forward(self, inputs: Tensor) -> Tensor:
        activated = self.activation(inputs)
        outputs: Tensor = self.residual(activated)
        return outputs.add_(self.shortcut(activated if self.first else inputs))


def wide_resnet(spec: WideResNetSpec, channels: int, side: int) -> Encoder:
    width = 16
    layers = [convolution(channels, width, 3)]
    # With four stages, which are for 96-pixel images, the first one downsamples too.
    strides = [1, 2, 2] if spec.stages == 3 else [2, 2, 2, 2]
    for stage, stride in enumerate(strides):
        for unit in range((spec.depth - 1) // (2 * spec.stages)):
            inputs, width = width, 16 * spec.width * 2**stage
            layers.append(
                ResidualBlock(inputs, width, 1 if unit else stride, first=len(layers) == 1)
            )
    map_side = math.ceil(side / math.prod(strides))
    return SequentialEncoder([*layers, _activation(width)], width, map_area=map_side**2)

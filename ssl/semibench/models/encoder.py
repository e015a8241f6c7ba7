"""The interface of a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semibench.data.batches import Inputs


class Encoder(nn.Module, ABC):
    """Maps a batch to features [B, width], or to a map [B, width, H, W] whose mean they are.

    In evaluation mode, rows never affect each other.
    """

    width: int
    # H × W of the map.
    map_area: int = 1

    def embed(self, inputs: Inputs) -> Inputs:
        """Turn stored values, such as pixels or tokens, into floats that VAT or MixUp can alter."""
        return inputs

    @abstractmethod
    def forward(self, embedded: Inputs) -> Tensor: ...

    def layers(self) -> list[list[nn.Parameter]]:
        """All parameters in groups, from the input up, for layer-wise learning rates."""
        return [list(self.parameters())]

    def replayable(self) -> list[nn.Module]:
        """The modules that may run as CUDA graphs, which repeat their kernels without Python.

        Each must return one tensor, and launch the same kernels whatever values its input has.
        """
        return []

    def adapt_to_cpu_bfloat16(self) -> None:
        """Switch to whatever computes the same function faster in bfloat16 on a CPU."""

    def adapt_to_cpu_float32(self) -> None:
        """Likewise for a CPU that has no bfloat16."""


def pooled(outputs: Tensor) -> Tensor:
    """An encoder's features, whether it gives them or their map."""
    return F.adaptive_avg_pool2d(outputs, 1).flatten(1) if outputs.ndim == 4 else outputs


class ImageEncoder(Encoder):
    """Resizes images to the backbone's size, and standardises them if they are uint8."""

    mean: Tensor
    std: Tensor
    interpolation = "bilinear"

    def __init__(self, mean: Sequence[float], std: Sequence[float], size: int | None) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mean", 255 * torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(-1, 1, 1), persistent=False)

    def embed(self, inputs: Inputs) -> Inputs:
        images = inputs.values
        if not images.is_floating_point():
            images = (images - self.mean) / self.std
        # A grey image gets the three channels of a pretrained model.
        images = images.expand(-1, max(len(self.mean), images.shape[1]), -1, -1)
        images = images.contiguous(memory_format=torch.channels_last)
        if self.size and images.shape[2:] != (self.size, self.size):
            # Only with antialiasing is PyTorch's bicubic kernel the one that Pillow has.
            smooth = images.shape[2] > self.size or self.interpolation == "bicubic"
            images = F.interpolate(images, self.size, mode=self.interpolation, antialias=smooth)
        return Inputs(images)


class SequentialEncoder(ImageEncoder):
    """A plain sequence of layers, on images or on feature vectors."""

    def __init__(self, layers: Sequence[nn.Module], width: int, map_area: int = 1) -> None:
        super().__init__(mean=[0.5], std=[0.5], size=None)
        self.stack = nn.Sequential(*layers)
        self.map_area = map_area
        self.width = width

    def embed(self, inputs: Inputs) -> Inputs:
        return inputs if inputs.values.ndim == 2 else super().embed(inputs)

    def forward(self, embedded: Inputs) -> Tensor:
        features: Tensor = self.stack(embedded.values)
        return features

    def layers(self) -> list[list[nn.Parameter]]:
        groups = (list(layer.parameters()) for layer in self.stack)
        return [group for group in groups if group]

    def replayable(self) -> list[nn.Module]:
        return [self]

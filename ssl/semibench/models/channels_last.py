"""Storing convolution weights channels-last, like the images, so that no pass reorders them."""

from functools import partial

import torch
from torch import Tensor, nn

# How many float32 values the widest vector registers hold.
VECTOR_WIDTH = 16


def to_channels_last(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
            # PyTorch's CPU kernel for the gradient of a narrow, strided 1 × 1 convolution writes
            # out of bounds (2.16 with AVX2). Subsampling its input first gives the same result.
            is_pointwise = layer.kernel_size == (1, 1) and layer.padding == (0, 0)
            if is_pointwise and layer.stride != (1, 1) and layer.in_channels < VECTOR_WIDTH:
                layer.register_forward_pre_hook(partial(_subsampled, layer.stride))
                layer.stride = (1, 1)


def _subsampled(stride: tuple[int, ...], layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][..., :: stride[0], :: stride[1]]

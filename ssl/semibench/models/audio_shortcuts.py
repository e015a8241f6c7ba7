"""The convolutions of wav2vec 2.0 and HuBERT, computed more cheaply for a CPU in float32."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor, nn


def shorten_convolutions(model: Any) -> None:
    """The model keeps its function, and its weights their names."""
    config = model.config
    if config.model_type not in ("wav2vec2", "hubert"):
        return
    positions = model.encoder.pos_conv_embed.conv
    positions._conv_forward = partial(_by_fourier, positions.groups, positions.padding[0])
    if config.feat_extract_norm == "group" and not config.conv_bias:
        model.feature_extractor = Framer(model.feature_extractor.conv_layers)


def _by_fourier(groups: int, padding: int, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.conv1d`. The kernel has 128 taps, which become one product for each frequency."""
    length = inputs.shape[2] + 2 * padding - weight.shape[2] + 1
    size = next_fast_len(max(max(length, inputs.shape[2]) + padding, weight.shape[2]), real=True)
    spectra = torch.fft.rfft(inputs, size).unflatten(1, (groups, -1))
    filters = torch.fft.rfft(weight, size).unflatten(0, (groups, -1))
    products = torch.einsum("bgif,goif->bgof", spectra, filters.conj()).flatten(1, 2)
    outputs: Tensor = torch.fft.irfft(products, size).roll(padding, 2)
    return outputs[..., :length] + bias[:, None]


class Framer(nn.Module):
    """From waves [B, samples] to frames [B, C, T], by matrix products, one clip at a time.

    The frames of a clip's trailing zeros are all alike, so only the first of them is computed.
    """

    def __init__(self, layers: Any) -> None:
        super().__init__()
        self.conv_layers = layers
        # The samples from one frame to the next, and those that a frame sees.
        self._hop = self._span = 1
        for layer in self.conv_layers:
            self._span += (layer.conv.kernel_size[0] - 1) * self._hop
            self._hop *= layer.conv.stride[0]

    def forward(self, waves: Tensor) -> Tensor:
        first, *others = self.conv_layers
        # With time first, the inputs of an output are one stretch of memory.
        matrices = [layer.conv.weight.transpose(1, 2).flatten(1) for layer in others]
        places = torch.arange(1 + (waves.shape[1] - self._span) // self._hop)
        clips = []
        for wave in waves:
            weight, bias = _normalising(first, _windows(wave, first.conv))
            windows = _windows(self._shortened(wave), first.conv)
            states = first.activation(F.linear(windows, weight, bias))
            for layer, matrix in zip(others, matrices, strict=True):
                states = layer.activation(F.linear(_windows(states, layer.conv), matrix))
            clips.append(states[places.clamp(max=len(states) - 1)])
        return torch.stack(clips).transpose(1, 2)

    def _shortened(self, wave: Tensor) -> Tensor:
        if wave.requires_grad:  # which its zeros have too
            return wave
        sounding = 1 + int(wave.nonzero().max()) if wave.any() else 0
        return wave[: math.ceil(sounding / self._hop) * self._hop + self._span]


def _windows(states: Tensor, convolution: nn.Conv1d) -> Tensor:
    """What each output of the convolution reads of states [T, C], as a row."""
    width = convolution.in_channels
    size, stride = convolution.kernel_size[0], convolution.stride[0]
    return states.flatten().unfold(0, size * width, stride * width)


def _normalising(layer: Any, windows: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias that do both the first convolution and its norm over time.

    A channel w has the mean w·μ and the variance wᵀΣw, where μ and Σ are those of the windows.
    """
    # The terms of that variance nearly cancel if a filter passes little of the clip.
    weight, windows, norm = layer.conv.weight[:, 0].double(), windows.double(), layer.layer_norm
    variances = (weight @ windows.T.cov(correction=0) * weight).sum(1)
    scaled = weight * (norm.weight * (variances + norm.eps).rsqrt())[:, None]
    return scaled.float(), (norm.bias - scaled @ windows.mean(0)).float()

"""The convolutions of wav2vec 2.0 and HuBERT, computed more cheaply for a CPU in float32."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor, nn

from semibench.models import patches


def speed_up_convolutions(model: Any) -> None:
    """The model computes the same function as before, and its weights keep their names."""
    config = model.config
    if config.model_type in ("wav2vec2", "hubert"):
        patches.replace_position_convolution(model, _fft_conv1d)
        if config.feat_extract_norm == "group" and not config.conv_bias:
            patches.replace_feature_encoder(model, _waves_to_frames)


def _fft_conv1d(groups: int, padding: int, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.conv1d` by Fourier transform, which pays because the kernel is 128 frames long."""
    length = inputs.shape[2] + 2 * padding - weight.shape[2] + 1
    size = next_fast_len(max(max(length, inputs.shape[2]) + padding, weight.shape[2]), real=True)
    spectra = torch.fft.rfft(inputs, size).unflatten(1, (groups, -1))
    filters = torch.fft.rfft(weight, size).unflatten(0, (groups, -1))
    products = torch.einsum("bgif,goif->bgof", spectra, filters.conj()).flatten(1, 2)
    outputs: Tensor = torch.fft.irfft(products, size).roll(padding, 2)
    return outputs[..., :length] + bias[:, None]


def _waves_to_frames(
    convolutions: Sequence[nn.Conv1d], norm: nn.GroupNorm, activation: nn.Module, waves: Tensor
) -> Tensor:
    """From waves [B, samples] to frames [B, C, T], by matrix products, one clip at a time.

    The frames of a clip's zero padding are all equal, so only the first of them is computed.
    """
    hop = receptive_field = 1  # of a frame, in samples
    for each in convolutions:
        receptive_field += (each.kernel_size[0] - 1) * hop
        hop *= each.stride[0]
    first, *others = convolutions
    # With time before channels, the inputs of each output are contiguous in memory.
    matrices = [each.weight.transpose(1, 2).flatten(1) for each in others]
    frame_numbers = torch.arange(1 + (waves.shape[1] - receptive_field) // hop)
    clips = []
    for wave in waves:
        weight, bias = _fold_norm(first, norm, _windows(wave, first))
        if not wave.requires_grad:  # or the padding would need its gradient too
            unpadded = 1 + int(wave.nonzero().max()) if wave.any() else 0
            wave = wave[: math.ceil(unpadded / hop) * hop + receptive_field]
        states = activation(F.linear(_windows(wave, first), weight, bias))
        for convolution, matrix in zip(others, matrices, strict=True):
            states = activation(F.linear(_windows(states, convolution), matrix))
        clips.append(states[frame_numbers.clamp(max=len(states) - 1)])
    return torch.stack(clips).transpose(1, 2)


def _windows(states: Tensor, convolution: nn.Conv1d) -> Tensor:
    """For each output of the convolution, a row with the part of states [T, C] that it reads."""
    width = convolution.in_channels
    size, stride = convolution.kernel_size[0], convolution.stride[0]
    return states.flatten().unfold(0, size * width, stride * width)


def _fold_norm(layer: nn.Conv1d, norm: nn.GroupNorm, windows: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias that do both the first convolution and its normalisation over time.

    A channel w has the mean w·μ and the variance wᵀΣw, where μ and Σ are those of the windows.
    """
    # In float64, because the terms of that variance nearly cancel if a filter passes little.
    weight, windows = layer.weight[:, 0].double(), windows.double()
    variances = (weight @ windows.T.cov(correction=0) * weight).sum(1)
    scaled = weight * (norm.weight * (variances + norm.eps).rsqrt())[:, None]
    return scaled.float(), (norm.bias - scaled @ windows.mean(0)).float()

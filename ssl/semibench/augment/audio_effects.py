"""Audio effects for batches of clips at `SAMPLE_RATE`, with one parameter per clip."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor

from semibench.data.batches import length_mask, pad_to, send
from semibench.data.store import SAMPLE_RATE, Rows

SINC_RADIUS = 8
FRAME = 512
HOP = FRAME // 4


class Clips(NamedTuple):
    samples: Tensor  # [B, T] in -1..1, zero past each clip's end
    lengths: Rows  # [B], on the host


def _column(values: NDArray[np.float64], like: Tensor) -> Tensor:
    return send(values.astype(np.float32)[:, None], like.device)


def _silenced_past(samples: Tensor, lengths: Rows) -> Clips:
    return Clips(samples * length_mask(lengths, samples.shape[1], samples.device), lengths)


def _strides(rates: NDArray[np.float64], count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The whole and fractional parts of 0, rate, 2 rate, ..., each [B, count]."""
    places = send(rates, device)[:, None] * torch.arange(count, device=device)
    return places.long(), places.frac().float()


def gain(clips: Clips, decibels: NDArray[np.float64]) -> Clips:
    """Set the peak level, clipping at full scale."""
    peaks = clips.samples.abs().amax(1, keepdim=True).clamp(min=1e-8)
    scaled = clips.samples / peaks * _column(10 ** (decibels / 20), peaks)
    return Clips(scaled.clamp_(-1, 1), clips.lengths)


def speed(clips: Clips, factors: NDArray[np.float64]) -> Clips:
    """Play faster or slower, which changes both pitch and duration."""
    lengths = np.ceil(clips.lengths / factors).astype(np.int64)
    return _resampled(clips.samples, factors, lengths)


def _resampled(samples: Tensor, factors: NDArray[np.float64], lengths: Rows) -> Clips:
    """Windowed-sinc interpolation, low-passed where speeding up would alias."""
    whole, fraction = _strides(factors, int(lengths.max()), samples.device)
    padded = F.pad(samples, (SINC_RADIUS, SINC_RADIUS))
    whole = whole.clamp_(max=samples.shape[1] - 1)
    cutoff = _column(np.minimum(1, 1 / factors), samples)
    result = torch.zeros_like(fraction)
    for tap in range(1 - SINC_RADIUS, SINC_RADIUS + 1):
        # sin(pi c d) / (pi d) under a Hann window; the offset avoids 0 / 0.
        angle = math.pi * (fraction - tap).abs_().add_(1e-6)
        weight = (angle * cutoff).sin_() / angle * (angle / (2 * SINC_RADIUS)).cos_().square_()
        result.addcmul_(padded[:, SINC_RADIUS + tap :].gather(1, whole), weight)
    return _silenced_past(result, lengths)


def pitch(clips: Clips, semitones: NDArray[np.float64]) -> Clips:
    """Shift the pitch and keep the duration: stretch in time, then resample."""
    factors = 2 ** (semitones / 12)
    return _resampled(_stretched(clips.samples, factors), factors, clips.lengths)


def _stretched(samples: Tensor, factors: NDArray[np.float64]) -> Tensor:
    """A phase vocoder. torchaudio's takes one rate for the whole batch."""
    window = torch.hann_window(FRAME, device=samples.device)
    frames = F.pad(samples, (FRAME, 2 * FRAME)).unfold(1, FRAME, HOP)
    spectra = torch.fft.rfft(frames * window)  # [B, frames, bins]
    magnitudes, phases = spectra.abs(), spectra.angle()

    # Frame 0 is all padding. Frame 1 is the first to overlap the clip.
    lead, last = 1, spectra.shape[1] - 2
    whole, fraction = _strides(1 / factors, math.ceil(last * factors.max()), samples.device)
    before = (whole + lead).clamp_(max=last)[..., None].expand(-1, -1, spectra.shape[2])
    magnitude = magnitudes.gather(1, before).lerp(
        magnitudes[:, 1:].gather(1, before), fraction[..., None]
    )
    advance = phases.diff(dim=1).gather(1, before)
    source_phase = phases.gather(1, before)
    rotation = phases[:, lead, None] + advance.cumsum(1) - advance - source_phase
    # Phase locking: bins follow their nearest peak, or they cancel (Laroche and Dolson, 1999).
    _, peaks = F.max_pool1d(magnitude, 5, stride=1, padding=2, return_indices=True)
    phase = source_phase + rotation.gather(2, peaks)
    pieces = torch.fft.irfft(torch.polar(magnitude, phase)) * window

    # Overlap and add; torch.istft would wait for the device. Squared Hann windows sum to 1.5.
    total = FRAME + HOP * (pieces.shape[1] - 1)
    joined = F.fold(pieces.transpose(1, 2), (1, total), (1, FRAME), stride=(1, HOP))
    return joined.flatten(1)[:, FRAME - HOP :] / 1.5


def reverb(clips: Clips) -> Clips:
    """The reverberation alone, without the direct sound."""
    width = clips.samples.shape[1]
    response = _room_response(clips.samples.device)[:width]
    size = next_fast_len(width + len(response), real=True)
    wet = torch.fft.irfft(
        torch.fft.rfft(clips.samples, size) * torch.fft.rfft(response, size), size
    )
    return _silenced_past(pad_to(wet, width), clips.lengths)


@cache
def _room_response(device: torch.device) -> Tensor:
    """The impulse response of Freeverb at SoX's default settings."""
    feedback, damping, level = 0.8817, 0.35, 0.015
    size = 4 * SAMPLE_RATE
    unit_delay = np.exp(-2j * np.pi * np.fft.rfftfreq(size))

    def delay(samples_at_44100: int) -> NDArray[np.complex128]:
        return np.asarray(unit_delay ** round(samples_at_44100 * SAMPLE_RATE / 44100))

    low_pass = (1 - damping) / (1 - damping * unit_delay)
    combs = map(delay, (1116, 1188, 1277, 1356, 1422, 1491, 1557, 1617))
    transfer = level * np.sum([z / (1 - feedback * low_pass * z) for z in combs], axis=0)
    for z in map(delay, (225, 341, 441, 556)):
        transfer *= z / (1 - z / 2) - 1
    # After two seconds the tail has fallen by more than 60 dB.
    return send(np.fft.irfft(transfer)[: size // 2].astype(np.float32), device)

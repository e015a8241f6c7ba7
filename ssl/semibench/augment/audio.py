"""Views of audio: a random crop, after random effects if the view is strong."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from semibench.augment import audio_effects
from semibench.augment.audio_effects import Clips
from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import Inputs, Sequences, length_mask, pad_to, send
from semibench.data.store import FULL_SCALE, SAMPLE_RATE, Rows, Store
from semibench.study.settings.augmentation import AudioEffect, AudioSettings

MAX_SPEED = 2

EFFECTS: dict[AudioEffect, Callable[[Clips, np.random.Generator, int], Clips]] = {
    "gain": lambda clips, draw, n: audio_effects.gain(clips, np.trunc(draw.uniform(-5, 5, n))),
    "pitch": lambda clips, draw, n: audio_effects.pitch(clips, draw.uniform(-2, 2, n)),
    "speed": lambda clips, draw, n: audio_effects.speed(
        clips, draw.uniform(1 / MAX_SPEED, MAX_SPEED, n)
    ),
    "reverb": lambda clips, draw, n: audio_effects.reverb(clips),
}


class AudioViews(Views):
    """Every view is `seconds` long, because wav2vec 2.0's features depend on the padding."""

    strong_view = "audio effects"

    def __init__(self, store: Store, settings: AudioSettings, device: torch.device) -> None:
        self._clips = Sequences(store.inputs, device)
        self._settings = settings
        self._width = round(settings.seconds * SAMPLE_RATE)
        self.values_per_row = self._width * MAX_SPEED**settings.effects_per_view

    def plain(self, rows: Rows) -> Inputs:
        return self._inputs(self._take(rows, self._width, 0))

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        generator = view.generator(randomness)
        effects = view.changes(self._settings.effects_per_view)
        # Read no more of a long clip than the effects could bring into the final crop.
        lengths = self._clips.lengths[rows]
        width = min(self._width * MAX_SPEED**effects, int(lengths.max()))
        clips = self._take(rows, width, _random_starts(lengths, width, generator))
        for _ in range(effects):
            clips = random_effect(clips, self._settings.effects, generator)
        return self._inputs(random_crop(clips, self._width, generator))

    def _take(self, rows: Rows, width: int, starts: Rows | int) -> Clips:
        samples, lengths = self._clips.take(rows, width, starts)
        return Clips(samples / FULL_SCALE, lengths)

    def _inputs(self, clips: Clips) -> Inputs:
        mask = length_mask(clips.lengths, self._width, clips.samples.device)
        return Inputs(pad_to(clips.samples, self._width), mask)


def _random_starts(lengths: Rows, width: int, generator: np.random.Generator) -> Rows:
    return generator.integers(np.maximum(lengths - width, 0) + 1)


def random_crop(clips: Clips, width: int, generator: np.random.Generator) -> Clips:
    """Cut each clip to at most `width` samples; shorter ones stay whole."""
    if clips.samples.shape[1] <= width:
        return clips
    device = clips.samples.device
    starts = send(_random_starts(clips.lengths, width, generator), device)
    positions = starts[:, None] + torch.arange(width, device=device)
    return Clips(clips.samples.gather(1, positions), np.minimum(clips.lengths, width))


def random_effect(
    clips: Clips, names: Sequence[AudioEffect], generator: np.random.Generator
) -> Clips:
    """Give each clip one effect. Clips with the same effect are processed as one batch."""
    device = clips.samples.device
    choices = generator.integers(len(names), size=len(clips.lengths))
    groups = []
    for choice in np.unique(choices):
        rows = np.flatnonzero(choices == choice)
        lengths = clips.lengths[rows]
        group = Clips(clips.samples[send(rows, device), : lengths.max()], lengths)
        groups.append(EFFECTS[names[int(choice)]](group, generator, len(rows)))
    back = np.argsort(np.argsort(choices, kind="stable"))
    lengths = np.concatenate([group.lengths for group in groups])[back]
    samples = torch.cat([pad_to(group.samples, int(lengths.max())) for group in groups])
    return Clips(samples[send(back, device)], lengths)

import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import torch

from helpers import trainer_for
from semibench.augment import audio_effects
from semibench.augment.audio import EFFECTS, random_crop, random_effect
from semibench.augment.audio_effects import Clips
from semibench.augment.views import SECOND_WEAK, STRONG, WEAK
from semibench.common.randomness import Randomness

RATE = 16000


def tones(frequencies, lengths):
    lengths = np.array(lengths)
    time = np.arange(lengths.max())
    samples = 0.5 * np.sin(2 * np.pi * np.array(frequencies)[:, None] * time / RATE)
    return Clips(torch.tensor(samples * (time < lengths[:, None]), dtype=torch.float32), lengths)


def frequencies(clips):
    return (torch.fft.rfft(clips.samples, 10 * RATE).abs().argmax(1) / 10).tolist()


def test_gain_sets_each_peak_and_clips():
    louder = audio_effects.gain(
        tones([400, 400, 400, 0], [800] * 4), np.array([-4.0, 0.0, 3.0, 0.0])
    )
    assert louder.samples.abs().amax(1).tolist() == pytest.approx([10**-0.2, 1, 1, 0], abs=1e-5)
    assert (louder.samples[2] == 1).float().mean() > 0.2


def test_speed_scales_pitch_and_duration():
    factors = np.array([0.5, 1.0, 1.37, 2.0])
    changed = audio_effects.speed(tones([440] * 4, [8000, 6000, 8000, 7000]), factors)
    assert changed.lengths.tolist() == [16000, 6000, 5840, 3500]
    expected = tones(440 * factors, changed.lengths)
    assert (changed.samples - expected.samples)[:, 20:3400].abs().max() < 0.01


def test_speeding_up_does_not_alias():
    assert (
        audio_effects.speed(tones([7000], [8000]), np.array([2.0])).samples[:, 20:-20].abs().max()
        < 0.01
    )


def test_pitch_moves_in_semitones_and_keeps_the_duration():
    semitones = np.array([-2, 0, 0.7, 2])
    clips = tones([440] * 4, [16000, 9000, 12000, 16000])
    shifted = audio_effects.pitch(clips, semitones)
    assert frequencies(shifted) == pytest.approx(440 * 2 ** (semitones / 12), abs=1)
    assert (shifted.lengths == clips.lengths).all()
    assert (shifted.samples[1] - clips.samples[1]).abs().max() < 0.01
    assert shifted.samples[:, 1000:8000].std(1).tolist() == pytest.approx([0.354] * 4, abs=0.04)


@pytest.mark.skipif(not shutil.which("sox"), reason="needs SoX")
def test_reverb_equals_sox(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    soundfile.write(tmp_path / "dry.wav", noise, RATE, "FLOAT")
    # SoX's defaults, but for the stereo depth, which would give a second channel.
    command = ["sox", "dry.wav", "wet.wav", "reverb", "-w", "50", "50", "100", "0"]
    subprocess.run(command, cwd=tmp_path, check=True)
    wet = audio_effects.reverb(Clips(torch.from_numpy(noise)[None], np.array([RATE])))
    assert np.abs(wet.samples[0].numpy() - soundfile.read(tmp_path / "wet.wav")[0]).max() < 1e-3


@pytest.mark.parametrize("name", EFFECTS)
@pytest.mark.parametrize("lengths", [[1, 1], [3, 700], [5000, 129]])
def test_effects_take_any_length_and_keep_the_padding_silent(name, lengths):
    samples, changed_lengths = EFFECTS[name](tones([300, 0], lengths), np.random.default_rng(0), 2)
    assert samples.isfinite().all()
    assert samples.shape[1] == changed_lengths.max()
    assert not samples[np.arange(samples.shape[1]) >= changed_lengths[:, None]].any()


def test_each_clip_gets_its_own_effect_and_keeps_its_place():
    pitches = 200.0 + 20 * np.arange(24)
    clips = tones(pitches, 4000 + np.arange(24))
    changed = random_effect(clips, ["gain", "speed"], np.random.default_rng(0))
    factors = clips.lengths / changed.lengths
    assert 6 < np.sum(factors == 1) < 18
    assert len(set(factors)) == 1 + np.sum(factors != 1)
    assert frequencies(changed) == pytest.approx(pitches * factors, rel=0.01)


def test_crops_cover_a_long_clip_and_keep_a_short_one():
    samples = torch.arange(1.0, 11).repeat(200, 1)
    samples[0, 3:] = 0
    cropped = random_crop(Clips(samples, np.array([3] + [10] * 199)), 4, np.random.default_rng(0))
    assert cropped.samples[0].tolist() == [1, 2, 3, 0]
    assert set(cropped.samples[1:, 0].tolist()) == set(range(1, 8))


def test_every_view_has_the_tasks_length(write_study, workspace):
    views, rows = trainer_for(write_study("audio"), workspace).context.views, np.arange(12)
    batches = [views.augmented(rows, view, Randomness(0)) for view in (WEAK, SECOND_WEAK, STRONG)]
    for batch in [*batches, views.plain(rows), views.plain(rows[:1])]:
        assert batch.values.shape[1] == 2400
        assert not batch.values[~batch.mask].any()
    assert not batches[0].values.equal(batches[1].values)


def test_only_strong_views_get_effects(write_study, workspace):
    settings = "audio={effects: [gain], seconds: 0.4}"  # longer than any clip, so none is cropped
    views, rows = trainer_for(write_study("audio"), workspace, settings).context.views, np.arange(9)
    weak, strong = (views.augmented(rows, view, Randomness(0)).values for view in (WEAK, STRONG))
    assert weak.equal(views.plain(rows).values)
    assert (strong.abs().amax(1) - weak.abs().amax(1)).mean() > 0.1

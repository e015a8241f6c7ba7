"""Losses and weights against those that semilearn 0.3.2 gave on the same problem."""

import json
import types

import numpy as np
import pytest

from oracle import cases
from semibench.training.step import TrainingStep

RECORDED = json.loads(cases.RECORDED.read_text())


@pytest.fixture
def shared_draws(monkeypatch):
    def generator(step, purpose):
        return types.SimpleNamespace(
            beta=lambda *_: cases.mixup_draws(step.index, 1)[0],
            permutation=lambda rows: cases.mixup_draws(step.index, rows)[1],
            integers=lambda *_, **__: cases.quarter_turns(step.index),
        )

    monkeypatch.setattr(TrainingStep, "generator", generator)
    monkeypatch.setattr(
        TrainingStep, "normal_like", lambda step, like, _: cases.noise(step.index, like.shape)
    )


@pytest.mark.parametrize("name", cases.VARIANTS)
def test_training_agrees_with_semilearn(name, shared_draws):
    case, batch_norm = cases.VARIANTS[name]
    trainer = cases.our_trainer(case.algorithm, case.ours, batch_norm, case.training)
    steps = [trainer.step().scalars for _ in range(cases.STEPS)]
    losses = [step["loss"].item() for step in steps]
    weights = cases.state_of(trainer.network.encoder, trainer.network.classifier)
    np.testing.assert_allclose(losses, RECORDED[name]["losses"], rtol=0, atol=case.tolerance)
    np.testing.assert_allclose(weights, RECORDED[name]["weights"], rtol=0, atol=case.tolerance)
    if any("threshold" in part for part in trainer.algorithm.components):
        assert 10 < np.mean([step["unlabelled_used"] for step in steps]) < 99

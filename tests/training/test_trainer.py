"""What the trainer does for an algorithm: heads, weight averages, scans and the schedule."""

import pytest
import torch
import torch.nn.functional as F

from helpers import eager, trainer_for
from semibench.algorithms.base import Algorithm
from semibench.augment.views import LABELLED
from semibench.study.settings.training import Training
from semibench.training.optimiser import rate_factor
from semibench.training.step import batch_norms
from semibench.training.trainer import Trainer


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_a_weight_may_get_its_first_gradient_late(optimiser, write_study, workspace):
    overrides = (*eager("simmatch"), f"training.optimiser={optimiser}")
    trainer = trainer_for(write_study(algorithms="simmatch"), workspace, *overrides)
    assert ["instance_loss" in trainer.step().scalars for _ in range(3)] == [False, False, True]


def test_a_short_run_shortens_batch_norms_horizon(write_study, workspace):
    trainer = trainer_for(write_study("wrn"), workspace, "training.steps=2048")
    assert batch_norms(trainer.network)[0].momentum == pytest.approx(0.01)


def test_an_algorithms_heads_are_trained_and_averaged(write_study, workspace):
    class WithHead(Algorithm):
        def attach(self, network):
            network.heads["second"] = torch.nn.Linear(self.task.feature_width, self.task.classes)

        def labelled_loss(self, step):
            return F.cross_entropy(
                step.network.heads["second"](step[LABELLED].features), step.labels
            )

    plain = trainer_for(write_study(), workspace)
    context, algorithm = plain.context, WithHead(Algorithm.Settings(), plain.algorithm.task)
    trainer = Trainer(plain.network, algorithm, context.views, context.split, context.hardware, 0)
    before = trainer.evaluated.heads["second"].weight.clone()
    trainer.step()
    assert not trainer.evaluated.heads["second"].weight.equal(before)


def test_the_schedule_is_usbs():
    training = Training(steps=204_800, warm_up=0.025)
    factors = [rate_factor(step, training) for step in (0, 2560, 5120, 204_800)]
    assert factors == pytest.approx([0, 0.5, 1, 0.195], abs=1e-3)


def test_the_whole_pool_is_scanned_on_schedule(write_study, workspace):
    overrides = ("algorithms=fixmatch_adsh", "per_algorithm.adsh.scan_every=3")
    trainer, scans = trainer_for(write_study(), workspace, *overrides), []
    trainer.algorithm.scan = lambda scan: scans.append(
        (trainer.steps_done, *scan.pool_probabilities().shape)
    )
    for _ in range(8):
        trainer.step()
    assert scans == [(3, 1000, 2), (6, 1000, 2)]


def test_the_teacher_is_the_moving_average_of_the_student(write_study, workspace):
    overrides = ("algorithms=meanteacher", "per_algorithm.meanteacher.decay=0.75")
    trainer = trainer_for(write_study("image"), workspace, *overrides)
    average = trainer.network.classifier.weight.detach().clone()
    for _ in range(4):
        trainer.step()
        average = 0.75 * average + 0.25 * trainer.network.classifier.weight.detach()
    torch.testing.assert_close(trainer.context.teacher.classifier.weight, average)
    assert all(
        map(torch.equal, trainer.context.teacher.buffers(), trainer.network.buffers(), strict=True)
    )

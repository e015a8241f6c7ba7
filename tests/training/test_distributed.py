"""One run over several processes."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from helpers import eager, prepared, trained, wait_for
from semibench.study.run_folder import Predictions
from semibench.study.workspace import Workspace

# What a job runs: it starts its own command again, in two processes under torchrun.
LAUNCHER = """
import sys
from semibench.workflow.interrupts import Interruption
from semibench.study.workspace import Workspace
from semibench.workflow.steps.train import launch_processes
sys.exit(launch_processes(2, [Workspace().run(sys.argv[-1])], Interruption()))
"""
SHORT = ["fixmatch", "flexmatch", "comatch", "crmatch", "vat", "remixmatch", "meanteacher"]
LONG, LONG_STEPS = "freematch", 100


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def assert_alike(keys, alone, together):
    for key in keys:
        one, two = alone.run(key), together.run(key)
        assert (one.result().processes, two.result().processes) == (1, 2)
        if "-vat-" in key:  # its direction is a finite difference, which magnifies rounding
            assert two.history()[2] == pytest.approx(one.history()[2], rel=5e-3)
            continue
        for first, second in zip(one.history(), two.history(), strict=True):
            assert second == pytest.approx(first, rel=1e-4, abs=1e-5), key
        weights = (safetensors.torch.load_file(each.weights_file) for each in (one, two))
        torch.testing.assert_close(*weights, rtol=1e-4, atol=1e-5)
        first, second = (Predictions.read(each.predictions_file) for each in (one, two))
        assert (first.pseudo_labels == second.pseudo_labels).all()
        np.testing.assert_allclose(*(np.load(e.probabilities_file) for e in (one, two)), atol=1e-5)


def test_two_processes_give_the_result_of_one_and_save_when_warned(
    write_study, tasks, workspace, tmp_path
):
    """One test, because starting the processes takes most of its time."""
    training = {"steps": 8, "optimiser": "sgd", "learning_rate": 0.1, "precision": "float32"}
    # Odd batches, which two processes cannot share equally.
    training |= {"labelled_batch": 5, "unlabelled_batch": 7}
    study = write_study(
        "image",
        dataset=tasks["image"]["dataset"] | {"image_size": 8, "compress": True},
        backbone={"name": "mlp", "width": 16},
        algorithms=[*SHORT, LONG],
        training=training,
        per_algorithm={LONG: {"training": {"steps": LONG_STEPS, "learning_rate": 0.001}}},
    )
    overrides = [each for name in SHORT for each in eager(name, threshold=0.5)]
    plan = trained(study, alone := Workspace(tmp_path / "alone"), *overrides)
    *short, long = plan.runs
    used = [point["unlabelled_used"] for point in alone.run(short[0]).history()]
    assert 0 < np.mean(used) < 100

    prepared(study, workspace, *overrides)
    folder, settings = workspace.run(long), [f"--set={each}" for each in overrides]
    command = [sys.executable, "-c", LAUNCHER, "train", *settings, study, *plan.runs]
    with subprocess.Popen(command, cwd=workspace.root) as job:
        wait_for(lambda: folder.steps_logged() or job.poll() is not None)
        job.send_signal(signal.SIGURG)
    assert job.returncode == 75
    assert_alike(short, alone, workspace)

    # One process continues the run that two had begun.
    assert 0 < folder.last_heartbeat().step < LONG_STEPS
    trained(study, workspace, *overrides)
    weights = (safetensors.torch.load_file(w.run(long).weights_file) for w in (workspace, alone))
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)

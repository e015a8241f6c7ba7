"""One run over several processes."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from helpers import eager, prepared, python, trained, wait_for
from semibench.study.run_folder import Predictions
from semibench.study.workspace import Workspace

TORCHRUN = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
TORCHRUN += ["--local-addr=127.0.0.1", "-m", "semibench", "train"]


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def assert_alike(plan, alone, together):
    for key in plan.runs:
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


def test_two_processes_give_the_result_of_one(write_study, tasks, workspace, tmp_path):
    algorithms = ["fixmatch", "flexmatch", "comatch", "crmatch", "vat", "remixmatch", "meanteacher"]
    training = {"steps": 8, "optimiser": "sgd", "learning_rate": 0.1, "precision": "float32"}
    # Odd batches, which two processes cannot share equally.
    training |= {"labelled_batch": 5, "unlabelled_batch": 7}
    dataset = tasks["image"]["dataset"] | {"image_size": 8, "compress": True}
    backbone = {"name": "mlp", "width": 16}
    study = write_study(
        "image", dataset=dataset, backbone=backbone, algorithms=algorithms, training=training
    )
    overrides = [each for name in algorithms for each in eager(name, threshold=0.5)]
    plan = trained(study, alone := Workspace(tmp_path / "alone"), *overrides)
    used = [point["unlabelled_used"] for point in alone.run(plan.cells[0].run).history()]
    assert 0 < np.mean(used) < 100
    prepared(study, workspace, *overrides)
    settings = [f"--set={each}" for each in overrides]
    python("torch.distributed.run", *TORCHRUN, study, *settings, cwd=workspace.root)
    assert_alike(plan, alone, workspace)


LAUNCHER = """
import sys
from semibench.workflow.interrupts import Interruption
from semibench.study.workspace import Workspace
from semibench.workflow.steps.train import launch_processes
sys.exit(launch_processes(2, [Workspace().run(sys.argv[-1])], Interruption()))
"""


def test_the_processes_save_when_warned_and_any_number_of_processes_continues(
    write_study, workspace, tmp_path
):
    training = {"steps": 200, "optimiser": "sgd", "learning_rate": 0.001, "precision": "float32"}
    study = write_study(algorithms="flexmatch", training=training)
    (key,) = prepared(study, workspace).runs
    folder = workspace.run(key)
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCHER, "train", study, key], cwd=workspace.root
    ) as job:
        wait_for(lambda: folder.steps_logged() or job.poll() is not None)
        job.send_signal(signal.SIGURG)
    assert job.returncode == 75
    assert 0 < folder.last_heartbeat().step < 200
    trained(study, workspace)
    trained(study, alone := Workspace(tmp_path / "alone"))
    weights = (
        safetensors.torch.load_file(each.run(key).weights_file) for each in (workspace, alone)
    )
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)

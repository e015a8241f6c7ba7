"""Doing by hand what the workflow does, for tests that need no Snakemake."""

import csv
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import torch

from semibench.algorithms.registry import Registry
from semibench.data.prepare import prepare_planned
from semibench.data.splits import write_splits
from semibench.study.run_folder import Predictions
from semibench.training.assembly import build_trainer
from semibench.training.hardware import Hardware
from semibench.training.inputs import gather_run_inputs
from semibench.training.run import train
from semibench.workflow.planning import make_plan
from semibench.workflow.steps.embed import write_embedding

REGISTRY = Registry()
SHALLOW = [name for name, kind in REGISTRY.parts.items() if not kind.trains]
COMBINATIONS = [name for name, stack in REGISTRY.names.items() if len(stack) > 1]
# Each base algorithm, and each wrapper on FixMatch.
ALGORITHMS = [
    f"fixmatch_{name}" if name in REGISTRY.wrappers else name
    for name in REGISTRY.parts
    if name not in SHALLOW
]
SEMI_SUPERVISED = [name for name in ALGORITHMS if not name.endswith("supervised")]
MODALITIES = ["features", "image", "text", "audio"]


def prepared(study, workspace, *overrides):
    """A study's plan, with its data prepared and split."""
    plan = make_plan(study, overrides)
    for key, dataset in plan.datasets.items():
        prepare_planned(dataset, plan, workspace, threads=1)
        write_splits(plan.splits(key), workspace)
    for embedding in plan.embeddings.values():
        write_embedding(embedding, plan, workspace)
    return plan


def trainer_for(study, workspace, *overrides, device=None):
    """The trainer of a study's only run."""
    plan = prepared(study, workspace, *overrides)
    (spec,) = (plan.runs[cell.run] for cell in plan.cells)
    for key in plan.runs:
        if spec.previous and key != spec.key:
            train(plan, key, workspace)
    hardware = Hardware.choose(spec, plan.execution)
    if device:
        hardware = Hardware(torch.device(device), hardware.bfloat16)
    return build_trainer(spec, gather_run_inputs(plan, spec, workspace), hardware)


def gradients(trainer):
    """One step's gradient, as a vector. The weights stay as they are."""
    found = []

    def record():
        weights = trainer.network.parameters()
        found.extend((torch.zeros_like(w) if w.grad is None else w.grad).flatten() for w in weights)

    trainer.optimiser.step = record
    trainer.step()
    return torch.cat(found)


def eager(algorithm, threshold=0):
    """Overrides under which unlabelled data counts within the first few steps."""
    values = {"threshold": threshold, "ramp_up": 0, "decay": 0.5, "first_bound": 2}
    values |= {"start": 0.1, "open_threshold": 0}
    values |= dict.fromkeys(["scan_every", "count_every", "refine_every", "epoch"], 2)
    values |= dict.fromkeys(["bank_batches", "bank_warm_up", "open_warm_up", "generations"], 2)
    return [
        f"per_algorithm.{part.name}.{key}={value}"
        for part in REGISTRY.resolve(algorithm, {})
        for key, value in values.items()
        if key in part.settings
    ]


def trained(study, workspace, *overrides):
    """A study's plan, with all its runs trained."""
    plan = prepared(study, workspace, *overrides)
    for key in plan.runs:
        train(plan, key, workspace)
    return plan


def outcome_of(workspace, key):
    """All that a finished run found, without the time that it took."""
    folder = workspace.run(key)
    arrays = {k: v.tolist() for k, v in vars(Predictions.read(folder.predictions_file)).items()}
    files = [file.read_bytes() for file in (folder.weights_file, folder.probabilities_file)]
    return folder.result().replace(seconds=0, commit=None), folder.history(), arrays, files


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def python(module, *arguments, cwd=None, status=0):
    """Run `python -m module`, check its exit status, and return all that it printed."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    # DVC looks for snakemake on the path.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(
        command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def read_csv(file):
    with file.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]

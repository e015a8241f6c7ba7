"""Training semibench through its own store, augmentation and loop."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from semibench.data.prepare import prepare_planned
from semibench.data.splits import write_splits
from semibench.data.store import read_truth
from semibench.study.run_folder import Predictions
from semibench.study.workspace import Workspace
from semibench.training import run
from semibench.training.hardware import Hardware
from semibench.workflow.planning import make_plan
from workloads import MODELS, OutOfSteps, Workload, images_and_labels, write_bundle


def train(
    workload: Workload, device: str, precision: str, tick: Callable[[], None]
) -> dict[str, Any]:
    """Train until `tick` raises `OutOfSteps`. It is called before each step."""
    masks = workload.algorithm == "fixmatch" and workload.masked is not None
    study = {
        "plugins": str(Path(__file__).with_name("bench_plugin.py")),
        "protocol": "classic" if workload.images else "scratch",
        "dataset": {"name": "bench", "modality": workload.modality, **_write_data(workload)},
        "split": {"validation": 0},
        "image": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
        "audio": {"seconds": 1},
        "labels": workload.labels,
        "backbone": _backbone(workload),
        "algorithms": "masked" if masks else workload.algorithm,
        "per_algorithm": {
            "masked": {"share": workload.masked or 0},
            "dash": {"prelude": 0},
            "crest": {"generations": 1},
            "vat": {"entropy_weight": 0.06},  # as the peer's has
        },
        "seeds": workload.seed,
        "training": {
            "steps": workload.steps,
            # Shortens the 1,000 steps that batch norm and the average span to the peer's.
            "full_steps": round(1000 * workload.steps * (1 - (workload.ema or 0.999))),
            "evaluations": 1,
            "labelled_batch": workload.labelled_batch,
            "unlabelled_batch": workload.unlabelled_batch,
            "optimiser": workload.optimiser.lower(),
            "learning_rate": workload.learning_rate,
            "weight_decay": 5e-4,
            "layer_decay": workload.layer_decay,
            "ema": workload.ema and 0.999,
            "precision": precision,
        },
        "execution": {
            "device": device,
            "threads": torch.get_num_threads(),
            "keep_weights": False,
            "compile": workload.compile,
            "cuda_graphs": workload.cuda_graphs,
        },
    }
    Path("study.yaml").write_text(json.dumps(study))
    plan, workspace = make_plan("study.yaml"), Workspace()
    ((key, spec),) = plan.runs.items()
    store = prepare_planned(spec.dataset, plan, workspace, threads=1)
    write_splits([spec.split], workspace)
    found: dict[str, Any] = {"precision": Hardware.choose(spec, plan.execution).precision}
    with contextlib.suppress(OutOfSteps):
        run.train(plan, key, workspace, should_stop=lambda: bool(tick()))
        found["fast_paths"] = workspace.run(key).result().fast_paths
        predictions = Predictions.read(workspace.run(key).predictions_file)
        wrong = predictions.classes[-1] != read_truth(store).labels[predictions.rows]
        found["error"] = 100 * float(wrong.mean())
    return found


def _write_data(workload: Workload) -> dict[str, str]:
    if workload.modality != "image":
        write_bundle(workload.modality, Path("bundle"))
        return {"reader": "usb", "path": "bundle"}
    arrays = {}
    for part in ("train", "test"):
        pair = images_and_labels(workload, part == "train")
        arrays |= dict(zip((f"{part}_images", f"{part}_labels"), pair, strict=True))
    np.savez("images.npz", **arrays)
    return {"reader": "read_images", "path": "images.npz"}


def _backbone(workload: Workload) -> dict[str, Any]:
    if isinstance(workload.backbone, dict):
        return workload.backbone
    local = {"weights": {"path": MODELS[workload.modality]}} if workload.modality in MODELS else {}
    return {"name": workload.backbone, **local}

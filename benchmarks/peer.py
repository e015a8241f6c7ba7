"""Training semilearn 0.3.2 through its own datasets, augmentation, loaders and loop."""

import contextlib
import multiprocessing
import random
import sys
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision

from workloads import CLASSES, OutOfSteps, Workload, images_and_labels, write_bundle

DATASETS = {"image": "cifar10", "text": "ag_news", "audio": "superbks"}


def import_semilearn(device: str) -> Any:
    """Changes torch for the whole process, because the peer calls CUDA by name."""
    for optional in ("wandb", "aim"):
        sys.modules[optional] = module_from_spec(ModuleSpec(optional, None))
    import semilearn

    if device == "cpu":
        torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self
        torch.cuda.set_device = torch.cuda.synchronize = lambda *_: None
        torch.cuda.Event = lambda **_: types.SimpleNamespace(
            record=lambda: None, elapsed_time=lambda _: 0.0
        )
    return semilearn


def train(
    workload: Workload, device: str, precision: str, tick: Callable[[], None]
) -> dict[str, Any]:
    """Train until `tick` raises `OutOfSteps`. It is called before each step.

    The precision `mixed` switches on the peer's own, which works only on a GPU.
    """
    semilearn = import_semilearn(device)
    # As its own training script does. Its loaders must inherit the changes that are made here.
    torch.backends.cudnn.benchmark = True
    multiprocessing.set_start_method("fork", force=True)
    _provide_data(workload, semilearn)
    torch.manual_seed(workload.seed)
    np.random.seed(workload.seed)
    random.seed(workload.seed)
    base, _, remedy = workload.algorithm.partition("_")
    settings = {
        "algorithm": base,
        "imb_algorithm": remedy or None,
        "dataset": DATASETS[workload.modality],
        "data_dir": "bundles",
        "num_classes": CLASSES,
        "num_labels": workload.labels,
        "net": workload.peer_backbone,
        "batch_size": workload.labelled_batch,
        "uratio": workload.unlabelled_batch // workload.labelled_batch,
        "optim": workload.optimiser,
        "lr": workload.learning_rate,
        "layer_decay": workload.layer_decay,
        "weight_decay": 5e-4,
        "ema_m": workload.ema,
        "p_cutoff": 0.95 if workload.masked is None else 0.0,
        "num_workers": workload.peer_workers,
        # Its shipped settings for text and audio run each view by itself.
        "use_cat": workload.modality == "image",
        "max_length_seconds": 1.0,
        "amp": precision == "mixed",
        "epoch": 1,
        "num_wu_iter": 1,  # Dash's supervised steps
        "num_train_iter": workload.steps + 1,
        "num_eval_iter": 10**9,
        "num_log_iter": 256,
        "seed": workload.seed,
        "distributed": False,
        "gpu": 0 if device == "cuda" else "cpu",
    }
    if remedy:  # some expect a network that is wrapped for several GPUs
        torch.nn.Module.module = property(lambda network: network)
    build = semilearn.imb_algorithms.get_imb_algorithm if remedy else semilearn.get_algorithm
    algorithm = build(semilearn.get_config(settings), _network(workload, semilearn), None, None)
    algorithm.model.cuda()
    algorithm.ema_model.cuda()
    if workload.algorithm == "dash":  # its supervised steps are timed on neither side
        algorithm.warmup()

    class Clock(semilearn.core.hooks.Hook):
        def after_train_step(self, algorithm: Any) -> None:
            tick()
            if algorithm.it + 1 == workload.steps:
                raise OutOfSteps

    algorithm.register_hook(Clock(), None, "LOWEST")
    with contextlib.suppress(OutOfSteps):
        tick()
        algorithm.train()
    found: dict[str, Any] = {"precision": "float16" if precision == "mixed" else "float32"}
    if workload.images:
        found["error"] = 100 * (1 - algorithm.evaluate("eval")["eval/top-1-acc"])
    return found


def _provide_data(workload: Workload, semilearn: Any) -> None:
    def images(*_: object, train: bool, **__: object) -> Any:
        data, targets = images_and_labels(workload, train)
        return types.SimpleNamespace(data=data, targets=targets)

    torchvision.datasets.CIFAR10 = images
    if workload.modality != "image":
        write_bundle(workload.modality, Path("bundles", DATASETS[workload.modality]))
    # Its audio effects need a part of torchaudio that is gone, so its audio step has none.
    semilearn.datasets.audio_datasets.datasetbase.WaveformTransforms.__call__ = lambda _, wave: wave


def _network(workload: Workload, semilearn: Any) -> Any:
    if isinstance(workload.backbone, str):
        return semilearn.get_net_builder(workload.peer_backbone, from_name=False)

    def shallow(num_classes: int, **_: object) -> Any:
        size = {"depth": workload.backbone["depth"], "widen_factor": workload.backbone["width"]}
        network = semilearn.nets.wrn.wrn.WideResNet(1, num_classes, **size)
        # Its batch norm averages over 1,000 steps, which would spoil a run that is shorter.
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1 - workload.ema
        return network

    return shallow

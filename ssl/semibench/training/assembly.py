"""Putting a trainer together, from a run's spec or from its parts."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from semibench.algorithms.base import Recruits, Task
from semibench.algorithms.registry import build_algorithm
from semibench.augment.cached import CachedViews
from semibench.augment.views import Views
from semibench.common.randomness import Randomness
from semibench.data.splits import Split
from semibench.data.store import Manifest
from semibench.models.adapters import add_adapters
from semibench.models.encoder import Encoder
from semibench.models.frozen import Standardiser
from semibench.models.network import Network, build_classifier
from semibench.models.pretrained_weights import encoder_part, load_strictly
from semibench.study.plan import AlgorithmPart, Embedding, RunSpec
from semibench.study.settings.training import Training
from semibench.training.extractor import FeatureExtractor, Preprocessing
from semibench.training.hardware import Hardware
from semibench.training.inputs import BackboneFiles, BackboneInputs, RunInputs
from semibench.training.trainer import Trainer


def build_trainer(spec: RunSpec, run_inputs: RunInputs, hardware: Hardware) -> Trainer:
    Randomness(spec.seed).seed_globals("initialisation", hardware.device)
    split, inputs = run_inputs.split, run_inputs.inputs
    views: Views
    if isinstance(inputs, BackboneInputs):
        extractor = study_extractor(spec, inputs.store.manifest, inputs.files, hardware)
        encoder, views = extractor.encoder, extractor.views(inputs.store)
    else:
        encoder = Standardiser(torch.from_numpy(inputs[split.labelled, 0].mean(0)))
        views = CachedViews(inputs, hardware.device)
    network = study_network(spec, encoder, len(split.classes))
    parts = network, views, split, spec.algorithm, spec.training, hardware, spec.seed
    return assemble(*parts, spec.generation, run_inputs.recruits)


def study_extractor(
    spec: RunSpec | Embedding, manifest: Manifest, files: BackboneFiles, hardware: Hardware
) -> FeatureExtractor:
    preprocessing = Preprocessing(views=spec.views, backbone=spec.backbone)
    extractor = FeatureExtractor.for_store(
        preprocessing, manifest, files.weights, hardware, files.whitening
    )
    if files.pretraining:
        own = encoder_part(safetensors.torch.load_file(files.pretraining))
        load_strictly(extractor.encoder, own, files.pretraining.parent)
    return extractor


def study_network(spec: RunSpec, encoder: Encoder, classes: int) -> Network:
    pretrained = spec.backbone.weights is not None
    return Network(
        encoder, build_classifier(spec.backbone.head, encoder.width, classes, pretrained)
    )


def assemble(
    network: Network,
    views: Views,
    split: Split,
    recipe: Sequence[AlgorithmPart],
    training: Training,
    hardware: Hardware,
    seed: int,
    generation: int = 0,
    recruits: Recruits | None = None,
) -> Trainer:
    """`recruits` are what the generation before this one has labelled."""
    encoder, real_labels = network.encoder, len(split.labels)
    if recruits:
        split = _joined(split, recruits)
    if training.depth == "lora":
        add_adapters(encoder, training.lora_rank)
    elif training.depth == "frozen":
        # The features are centred, and a short run could not move the bias to skewed classes' odds.
        *_, bias = network.classifier.parameters()
        odds = np.log(np.bincount(split.labels, minlength=len(split.classes)).clip(min=1))
        bias.data = torch.tensor(odds - odds.max(), dtype=torch.float32)
    task = Task(
        classes=len(split.classes),
        labels=torch.from_numpy(split.labels),
        unlabelled=len(split.unlabelled),
        feature_width=encoder.width,
        unpooled_width=encoder.width * encoder.map_area,
        training=training,
        generation=generation,
        recruited=len(split.labels) - real_labels,
    )
    algorithm = build_algorithm(recipe, task)
    if not algorithm.trains:
        network.classifier = _solved(
            algorithm.name, encoder.to(hardware.device), views, split, seed
        )
    return Trainer(network, algorithm, views, split, hardware, seed)


def _joined(split: Split, recruits: Recruits) -> Split:
    """The pool may hold the labelled examples too, and those keep their real label alone."""
    rows = split.unlabelled[recruits.positions]
    is_new = ~np.isin(rows, split.labelled)
    return dataclasses.replace(
        split,
        labelled=np.concatenate([split.labelled, rows[is_new]]),
        labels=np.concatenate([split.labels, recruits.labels[is_new]]),
    )


def _solved(method: str, encoder: Encoder, views: Views, split: Split, seed: int) -> nn.Linear:
    from semibench.algorithms.shallow.methods import (  # scikit-learn is slow to import
        ShallowMethods,
        pool_sample,
    )

    pool = pool_sample(np.setdiff1d(split.unlabelled, split.labelled), seed)
    features = encoder.embed(views.plain(np.concatenate([split.labelled, pool]))).values
    methods = ShallowMethods(features.cpu().numpy(), split.labels, len(split.classes))
    return linear_layer(*getattr(methods, method))


def linear_layer(weight: NDArray[Any], bias: NDArray[Any]) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")  # which draws no random numbers
    layer.weight, layer.bias = (
        nn.Parameter(torch.tensor(each).contiguous()) for each in (weight, bias)
    )
    return layer

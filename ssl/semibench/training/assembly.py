"""Putting a trainer together, from a run's spec or from its parts."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import safetensors.torch
import torch
from torch import nn

from semibench.algorithms.base import Recruits, Task
from semibench.algorithms.registry import build_algorithm
from semibench.augment.cached import CachedViews
from semibench.augment.features import FeatureViews
from semibench.augment.image import ImageViews
from semibench.augment.text import TextViews, Tokenizer
from semibench.augment.views import Views
from semibench.common.randomness import Randomness
from semibench.data.splits import Split
from semibench.models.adapters import add_adapters
from semibench.models.encoder import Encoder
from semibench.models.frozen import Standardiser
from semibench.models.network import Network, build_classifier, build_encoder
from semibench.models.pretrained_weights import encoder_part, load_strictly
from semibench.study.plan import AlgorithmPart, Embedding, RunSpec
from semibench.study.settings import augmentation
from semibench.study.settings.training import Training
from semibench.training.hardware import Hardware
from semibench.training.inputs import BackboneInputs, RunInputs
from semibench.training.trainer import Trainer


def build_trainer(spec: RunSpec, run_inputs: RunInputs, hardware: Hardware) -> Trainer:
    Randomness(spec.seed).seed_globals("initialisation", hardware.device)
    split, inputs = run_inputs.split, run_inputs.inputs
    source: Views
    if isinstance(inputs, BackboneInputs):
        encoder, source = load_backbone(spec, inputs, hardware)
    else:
        encoder = Standardiser(torch.from_numpy(inputs[split.labelled, 0].mean(0)))
        source = CachedViews(inputs, hardware.device)
    pretrained = spec.backbone.weights is not None
    classifier = build_classifier(spec.backbone.head, encoder.width, len(split.classes), pretrained)
    network = Network(encoder, classifier)
    parts = network, source, split, spec.algorithm, spec.training, hardware, spec.seed
    return assemble(*parts, spec.generation, run_inputs.recruits)


def assemble(
    network: Network,
    source: Views,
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
            algorithm.name, encoder.to(hardware.device), source, split, seed
        )
    return Trainer(network, algorithm, source, split, hardware, seed)


def _joined(split: Split, recruits: Recruits) -> Split:
    """The pool may hold the labelled examples too, and those keep their real label alone."""
    rows = split.unlabelled[recruits.positions]
    is_new = ~np.isin(rows, split.labelled)
    return dataclasses.replace(
        split,
        labelled=np.concatenate([split.labelled, rows[is_new]]),
        labels=np.concatenate([split.labels, recruits.labels[is_new]]),
    )


def _solved(method: str, encoder: Encoder, source: Views, split: Split, seed: int) -> nn.Linear:
    from semibench.algorithms.shallow.methods import (  # scikit-learn is slow to import
        ShallowMethods,
        pool_sample,
    )

    pool = pool_sample(np.setdiff1d(split.unlabelled, split.labelled), seed)
    features = encoder.embed(source.plain(np.concatenate([split.labelled, pool]))).values
    head = getattr(ShallowMethods(features.cpu().numpy(), split.labels, len(split.classes)), method)
    layer = nn.Linear(encoder.width, len(split.classes))
    layer.load_state_dict({name: torch.from_numpy(each) for name, each in head._asdict().items()})
    return layer


def load_backbone(
    spec: RunSpec | Embedding, sources: BackboneInputs, hardware: Hardware
) -> tuple[Encoder, Views]:
    seen = sources.store.manifest
    if isinstance(spec.views, augmentation.ImageSettings):
        side = spec.views.cropped(seen.shape[1])
        seen = seen.replace(shape=(seen.shape[0], side, side))
    encoder = build_encoder(spec.backbone, seen, sources.weights)
    if sources.parent:
        own = encoder_part(safetensors.torch.load_file(sources.parent))
        load_strictly(encoder, own, sources.parent.parent)
    hardware.suit(encoder)
    return encoder, build_views(spec.views, sources, encoder, hardware)


def build_views(
    settings: augmentation.ViewSettings,
    sources: BackboneInputs,
    encoder: Encoder,
    hardware: Hardware,
) -> Views:
    store, device = sources.store, hardware.device
    match settings:
        case augmentation.ImageSettings():
            return ImageViews(
                store, settings, device, sources.whitening, hardware.process_group.shared
            )
        case augmentation.FeatureSettings():
            return FeatureViews(store, settings, device)
        case augmentation.TextSettings():
            assert isinstance(encoder.tokenizer, Tokenizer)
            return TextViews(store, settings, encoder.tokenizer, device)
        case augmentation.AudioSettings():
            from semibench.augment.audio import AudioViews  # scipy is slow to import

            return AudioViews(store, settings, device)

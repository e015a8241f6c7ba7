"""Choosing the backbone and the preprocessing for a user's examples."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from semibench.common.errors import UserError
from semibench.common.files import read_json
from semibench.compare.inspection import Inspection
from semibench.data.examples import Source
from semibench.data.sources.decode import Decoder
from semibench.data.store import SAMPLE_RATE
from semibench.models.fetch import cached_weights
from semibench.models.fourier_features import ColumnEncoder
from semibench.study.settings.augmentation import (
    VIEW_SETTINGS,
    AudioSettings,
    FeatureSettings,
    TextSettings,
)
from semibench.study.settings.backbone import BackboneSpec
from semibench.study.settings.dataset import Modality
from semibench.training.extractor import FeatureExtractor, Preprocessing
from semibench.workflow.planning import LocalResolver

BACKBONES = {"image": "dinov2_small", "text": "minilm", "audio": "wav2vec2_base_8_layers"}
MULTILINGUAL = "minilm_multilingual"
# English has hardly any letters beyond ASCII, and even German has more than this share.
FOREIGN_LETTERS = 0.005
MAX_TOKENS = 256
# Clips are cut or padded to the length that this share of them do not exceed.
WHOLE_CLIPS, LONGEST_SECONDS = 0.95, 10
SAMPLED_TEXTS = 500


def default_extractor(
    sources: Sequence[Source], modality: Modality, inspection: Inspection, backbone: str | None
) -> FeatureExtractor:
    """Fetch the backbone unless it is a folder. A table's columns are scaled by `sources`."""
    preprocessing, weights = _preprocessing(sources, modality, inspection, backbone), None
    if preprocessing.backbone and (wanted := preprocessing.backbone.weights):
        weights = Path(str(backbone)) if wanted.content else cached_weights(wanted)
    extractor = FeatureExtractor.for_raw_data(preprocessing, weights)
    if isinstance(extractor.encoder, ColumnEncoder):
        extractor.encoder.fit(np.array(sources, np.float32))
    return extractor


def _preprocessing(
    sources: Sequence[Source], modality: Modality, inspection: Inspection, backbone: str | None
) -> Preprocessing:
    if modality == "features":
        if backbone:
            raise UserError("a table of numbers takes no backbone")
        if len(widths := set(inspection.lengths)) > 1:
            raise UserError(f"some rows have {min(widths)} features, and others {max(widths)}")
        return Preprocessing(views=FeatureSettings(), columns=inspection.lengths[0])
    views, name = VIEW_SETTINGS[modality](), BACKBONES[modality]
    if modality == "text":
        views, name = (
            TextSettings(max_tokens=MAX_TOKENS),
            name if _is_english(sources) else MULTILINGUAL,
        )
    elif modality == "audio":
        tenths = math.ceil(10 * np.quantile(inspection.lengths, WHOLE_CLIPS) / SAMPLE_RATE)
        views = AudioSettings(seconds=min(tenths / 10, LONGEST_SECONDS))
    spec = _backbone(backbone or name)
    if not spec.weights:
        raise UserError(f"{spec.name} has random weights; choose a pretrained backbone")
    if modality not in spec.modalities:
        raise UserError(f"{spec.name} cannot read {modality} data")
    return Preprocessing(views=views, backbone=spec)


def _backbone(name: str) -> BackboneSpec:
    config = Path(name, "config.json")
    if not config.is_file():
        return LocalResolver().backbone({"name": name})
    family = "transformers" if "model_type" in read_json(config) else "timm"
    section = {"name": config.resolve().parent.name, "family": family, "weights": {"path": name}}
    return LocalResolver().backbone(section)


def _is_english(sources: Sequence[Source]) -> bool:
    some = sources[:: 1 + len(sources) // SAMPLED_TEXTS]
    letters = [c for each in some for c in str(Decoder("text")(each))[:1000] if c.isalpha()]
    return sum(not each.isascii() for each in letters) <= FOREIGN_LETTERS * len(letters)

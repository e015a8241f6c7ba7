"""A backbone with its preprocessing: from raw or stored examples to views and features."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from semibench.augment.features import FeatureViews
from semibench.augment.image import ImageViews
from semibench.augment.text import TextViews, Tokenizer
from semibench.augment.views import STRONG, Views
from semibench.common.errors import UserError
from semibench.common.progress import progress_bar
from semibench.common.randomness import Randomness
from semibench.data.examples import Source
from semibench.data.sources.decode import Decoder, in_threads
from semibench.data.store import SAMPLE_RATE, Floats, Manifest, Row, Rows, Store
from semibench.models.encoder import Encoder, pooled
from semibench.models.fourier_features import MOST_COLUMNS, ColumnEncoder
from semibench.models.network import build_encoder
from semibench.study.settings import Settings
from semibench.study.settings.augmentation import (
    AudioSettings,
    FeatureSettings,
    ImageSettings,
    TextSettings,
    ViewSettings,
)
from semibench.study.settings.backbone import BackboneSpec
from semibench.study.settings.training import Execution
from semibench.training.hardware import Hardware, choose_device

# Examples that are decoded at once. Among many texts, more are equally long and share a batch.
CHUNK = {"image": 64, "audio": 64, "text": 1024, "features": 4096}
# On a CPU, the activations of a larger batch no longer fit in the cache.
BATCH = {"cpu": 8, "cuda": 128}
# For a backbone that states no size.
USUAL_SIDE = 224
# No more of an example is kept than a view could use.
CHARACTERS_PER_TOKEN, CROPS_PER_CLIP = 32, 4


class Preprocessing(Settings):
    views: Annotated[ViewSettings, Field(discriminator="modality")]
    # In `compare`, a table has a number of columns in place of a backbone.
    backbone: Annotated[BackboneSpec, Field(discriminator="family")] | None = None
    columns: int | None = None


@dataclass(frozen=True)
class FeatureExtractor:
    preprocessing: Preprocessing
    encoder: Encoder
    hardware: Hardware
    # The form that examples are decoded into, and what does that.
    manifest: Manifest
    decoder: Decoder
    weights: Path | None = None
    whitening: Path | None = None

    @classmethod
    def for_store(
        cls,
        preprocessing: Preprocessing,
        manifest: Manifest,
        weights: Path | None,
        hardware: Hardware,
        whitening: Path | None = None,
    ) -> Self:
        """For examples in the form that a study's store has them in."""
        seen, side = manifest, None
        if isinstance(preprocessing.views, ImageSettings):
            channels, side, _ = manifest.shape
            seen = manifest.replace(shape=(channels, *2 * [preprocessing.views.cropped(side)]))
        if preprocessing.backbone:
            encoder = build_encoder(preprocessing.backbone, seen, weights)
        elif (columns := manifest.shape[0]) <= MOST_COLUMNS:
            encoder = ColumnEncoder(columns)
        else:
            raise UserError(f"there are {columns:,} features, and the limit is {MOST_COLUMNS:,}")
        hardware.optimise_for_cpu(encoder)
        decoder = Decoder(manifest.modality, side, compress=manifest.compressed)
        encoder = encoder.to(hardware.device).eval()
        return cls(preprocessing, encoder, hardware, manifest, decoder, weights, whitening)

    @classmethod
    def for_raw_data(cls, preprocessing: Preprocessing, weights: Path | None) -> Self:
        """For examples that are decoded straight to the backbone's own size."""
        modality = preprocessing.views.modality
        shapes = {"image": (3, USUAL_SIDE, USUAL_SIDE), "features": (preprocessing.columns,)}
        manifest = Manifest.parse({"modality": modality, "shape": shapes.get(modality, ())})
        hardware = Hardware.of(choose_device(Execution()), "auto", small=not preprocessing.backbone)
        built = cls.for_store(preprocessing, manifest, weights, hardware)
        if modality != "image":
            return built
        side = getattr(built.encoder, "size", None) or USUAL_SIDE
        # Pretrained models tell enlarged pictures apart far worse after bilinear resizing.
        decoder = Decoder(modality, side, Image.Resampling.BICUBIC)
        return dataclasses.replace(
            built, manifest=manifest.replace(shape=(3, side, side)), decoder=decoder
        )

    def views(self, store: Store) -> Views:
        settings, device = self.preprocessing.views, self.hardware.device
        match settings:
            case ImageSettings():
                return ImageViews(
                    store, settings, device, self.whitening, self.hardware.process_group.shared
                )
            case FeatureSettings():
                return FeatureViews(store, settings, device, self.whitening)
            case TextSettings():
                assert isinstance(self.encoder.tokenizer, Tokenizer)
                return TextViews(store, settings, self.encoder.tokenizer, device)
            case AudioSettings():
                from semibench.augment.audio import AudioViews  # scipy is slow to import

                return AudioViews(store, settings, device)

    def views_of(self, sources: Sequence[Source]) -> Views:
        return self.views(Store.of(list(in_threads(self._decoded, sources)), self.manifest))

    @torch.no_grad()
    def embed(self, views: Views, rows: Rows, draw: int | None = None) -> Floats:
        """[N, D]: the features of rows as they are, or of a `draw` of their strong view."""

        def compute(batch: Rows) -> Tensor:
            if draw is None:
                inputs = views.plain(batch)
            else:
                inputs = views.augmented(batch, STRONG, Randomness(draw, int(batch[0])))
            return pooled(self.encoder(self.encoder.embed(inputs))).float()

        self.encoder.eval()
        device = self.hardware.device.type
        # One block for all batches, so that the weights are cast once.
        with self.hardware.computing():
            # Padding changes the rounding. Without any, a row's features do not depend on others.
            features = views.in_batches(rows, BATCH[device], compute, may_pad=device != "cpu")
        return np.asarray(features.cpu())

    def features(self, sources: Sequence[Source], draws: Sequence[int | None] = (None,)) -> Floats:
        """[N, draws, D]: `embed` for examples that are decoded a chunk at a time."""
        size, title = CHUNK[self.manifest.modality], "Embedding" if None in draws else "Augmenting"
        features = np.empty((len(sources), len(draws), self.encoder.width), np.float32)
        starts = range(0, len(sources), size)
        for start in progress_bar(title, len(starts), " chunks", starts) if starts[1:] else starts:
            chunk = sources[start : start + size]
            views, rows = self.views_of(chunk), np.arange(len(chunk))
            for slot, draw in enumerate(draws):
                features[start + rows, slot] = self.embed(
                    views, rows, None if draw is None else start + draw
                )
        return features

    def _decoded(self, source: Source) -> Row:
        settings, shape, row = self.preprocessing.views, self.manifest.shape, self.decoder(source)
        if isinstance(settings, TextSettings):
            return row[: CHARACTERS_PER_TOKEN * settings.max_tokens]
        if isinstance(settings, AudioSettings):
            return np.array(row[: round(CROPS_PER_CLIP * settings.seconds * SAMPLE_RATE)])
        if isinstance(settings, FeatureSettings) and len(row) != shape[0]:
            raise UserError(f"the model takes {shape[0]} features, not {len(row)}")
        if isinstance(settings, ImageSettings) and shape[0] == 1:  # it learnt from grey images
            return np.asarray(np.asarray(row).mean(0, keepdims=True).round(), np.uint8)
        return row

"""From raw examples to a backbone's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from semibench.augment.views import Views
from semibench.common.errors import UserError
from semibench.compare.decoding import Track, decoded, side_by_side, untracked
from semibench.data.sources.schema import Source
from semibench.data.store import SAMPLE_RATE, Floats, Manifest, Store
from semibench.data.store_writer import Row
from semibench.models.encoder import Encoder
from semibench.models.fourier_features import MOST_COLUMNS, ColumnEncoder
from semibench.models.network import build_encoder
from semibench.study.settings import Settings
from semibench.study.settings.augmentation import AudioSettings, TextSettings, ViewSettings
from semibench.study.settings.backbone import BackboneSpec
from semibench.study.settings.training import Execution
from semibench.training.assembly import build_views
from semibench.training.embedding import embed
from semibench.training.hardware import Hardware, choose_device
from semibench.training.inputs import BackboneInputs

# Examples that are decoded at once. Many texts give more that are equally long.
CHUNK = {"image": 64, "audio": 64, "text": 1024, "features": 4096}
# For a backbone that states no size.
USUAL_SIDE = 224
# No more of an example is kept than a view could use.
CHARACTERS_PER_TOKEN, CROPS_PER_CLIP = 32, 4


class Preprocessing(Settings):
    views: Annotated[ViewSettings, Field(discriminator="modality")]
    # A table has a number of columns in place of a backbone.
    backbone: Annotated[BackboneSpec, Field(discriminator="family")] | None = None
    columns: int | None = None


@dataclass(frozen=True)
class Extractor:
    preprocessing: Preprocessing
    encoder: Encoder
    hardware: Hardware
    weights: Path | None = None

    @classmethod
    def build(cls, preprocessing: Preprocessing, weights: Path | None) -> Self:
        backbone, encoder = preprocessing.backbone, None
        if backbone:
            seen = Manifest(
                modality=preprocessing.views.modality, shape=(3, USUAL_SIDE, USUAL_SIDE)
            )
            encoder = build_encoder(backbone, seen, weights)
        elif (columns := preprocessing.columns or 0) <= MOST_COLUMNS:
            encoder = ColumnEncoder(columns)
        else:
            raise UserError(f"there are {columns:,} features, and the limit is {MOST_COLUMNS:,}")
        hardware = Hardware.of(choose_device(Execution()), "auto", small=not backbone)
        hardware.suit(encoder)
        return cls(preprocessing, encoder.to(hardware.device).eval(), hardware, weights)

    def views(self, sources: Sequence[Source]) -> Views:
        settings = self.preprocessing.views
        store = Store.of(list(side_by_side(self._decoded, sources)), settings.modality)
        return build_views(settings, BackboneInputs(store), self.encoder, self.hardware)

    def features(
        self,
        sources: Sequence[Source],
        draws: Sequence[int | None] = (None,),
        track: Track = untracked,
    ) -> Floats:
        """[N, draws, D]. The draw `None` is each example as it is, and others are strong views."""
        size = CHUNK[self.preprocessing.views.modality]
        features = np.empty((len(sources), len(draws), self.encoder.width), np.float32)
        starts = range(0, len(sources), size)
        for start in track(starts, "Embedding" if None in draws else "Augmenting", len(starts)):
            chunk = sources[start : start + size]
            views, rows = self.views(chunk), np.arange(len(chunk))
            for slot, draw in enumerate(draws):
                seed = None if draw is None else start + draw
                features[start + rows, slot] = embed(self.encoder, views, rows, self.hardware, seed)
        return features

    def _decoded(self, source: Source) -> Row:
        settings = self.preprocessing.views
        row = decoded(source, settings.modality, getattr(self.encoder, "size", None) or USUAL_SIDE)
        if isinstance(settings, TextSettings):
            return row[: CHARACTERS_PER_TOKEN * settings.max_tokens]
        if isinstance(settings, AudioSettings):
            return np.array(row[: round(CROPS_PER_CLIP * settings.seconds * SAMPLE_RATE)])
        if self.preprocessing.columns not in (None, len(row)):
            raise UserError(
                f"the model takes {self.preprocessing.columns} features, not {len(row)}"
            )
        return row

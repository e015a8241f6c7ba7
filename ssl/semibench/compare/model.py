"""The model that a comparison hands back, and its folder."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save
from scipy.special import softmax

from semibench.algorithms.shallow.heads import Head
from semibench.common.errors import UserError
from semibench.common.files import (
    SEAL,
    build_sealed,
    file_digests,
    read_json,
    verified_digest,
    write_json,
)
from semibench.compare.candidates import Candidate, Examples, Fitted
from semibench.compare.decoding import Track, untracked
from semibench.compare.extractor import Extractor, Preprocessing
from semibench.compare.output_folder import BACKBONE, BACKBONE_DIGESTS, CARD, LEARNT
from semibench.data.sources.schema import Schema, Source
from semibench.data.store import Floats
from semibench.models.adapters import add_adapters
from semibench.models.encoder import Encoder
from semibench.models.fetch import DESCRIPTIONS, TENSORS
from semibench.models.frozen import standardised
from semibench.models.pretrained_weights import WEIGHTS_FILE, encoder_part, read_checkpoint
from semibench.study.settings import Stored
from semibench.study.settings.training import Depth

ROWS_AT_ONCE = 4096


class Card(Stored):
    classes: tuple[str, ...]
    algorithm: str
    depth: Depth
    lora_rank: int | None
    preprocessing: Preprocessing
    reading: Schema


@dataclasses.dataclass(frozen=True)
class Model:
    classes: Sequence[str]
    candidate: Candidate
    extractor: Extractor
    head: Head
    # Of a frozen backbone's features. A tuned one's go to the head as they are.
    centre: Floats | None

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        candidate: Candidate,
        examples: Examples,
        classes: Sequence[str],
        sharpness: float = 1,
    ) -> Self:
        head, extractor = fitted.head.times(sharpness), examples.extractor
        if fitted.tuned:
            extractor = dataclasses.replace(extractor, encoder=fitted.tuned)
        return cls(classes, candidate, extractor, head, None if fitted.tuned else examples.centre)

    def logits(
        self, sources: Sequence[Source], frozen: Floats | None = None, track: Track = untracked
    ) -> NDArray[np.float64]:
        """`frozen` are the untuned backbone's features of the sources, if they are at hand."""
        if frozen is None or self.centre is None:
            frozen = self.extractor.features(sources, track=track)[:, 0]
        logits = np.empty((len(frozen), len(self.classes)))
        for start in range(0, len(frozen), ROWS_AT_ONCE):
            # In float64, so that a row's result does not depend on how many there are.
            block = torch.tensor(frozen[start : start + ROWS_AT_ONCE], dtype=torch.float64)
            if self.centre is not None:
                block = standardised(block, torch.tensor(self.centre))
            logits[start : start + ROWS_AT_ONCE] = self.head.logits(block.numpy())
        return logits

    def probabilities(
        self, sources: Sequence[Source], frozen: Floats | None = None, track: Track = untracked
    ) -> NDArray[np.float64]:
        return np.asarray(softmax(self.logits(sources, frozen, track), 1))

    def save(self, folder: Path, reading: Schema) -> None:
        encoder, depth = self.extractor.encoder, self.candidate.depth
        tensors = {f"head.{name}": torch.tensor(each) for name, each in self.head._asdict().items()}
        if self.centre is not None:
            tensors["centre"] = torch.tensor(self.centre)
        state = _learnt(encoder, depth)
        tensors |= {f"encoder.{n}": each.cpu().contiguous().clone() for n, each in state.items()}
        card = Card(
            classes=tuple(self.classes),
            algorithm=self.candidate.algorithm,
            depth=depth,
            lora_rank=next((len(each) for name, each in state.items() if "lora_A" in name), None),
            preprocessing=self.extractor.preprocessing,
            reading=reading.replace(left_out=(), sheet=""),
        )

        def fill(partial: Path) -> None:
            (partial / LEARNT).write_bytes(save(tensors))
            write_json(partial / CARD, card.model_dump(mode="json"))
            if self.extractor.weights:
                _copy_backbone(self.extractor.weights, partial / BACKBONE)
                write_json(partial / BACKBONE_DIGESTS, file_digests(partial / BACKBONE))

        build_sealed(folder, fill)

    @classmethod
    def load(cls, folder: Path) -> tuple[Self, Schema]:
        """From a model's folder, or from the folder of the comparison that made it."""
        folder = folder / "model" if (folder / "model" / CARD).is_file() else folder
        if not (folder / CARD).is_file():
            raise UserError(f"{folder} is not a model from `semibench compare`: it has no {CARD}")
        _check_files(folder)
        card, tensors = Card.read(folder / CARD), load_file(folder / LEARNT)
        weights = folder / BACKBONE if card.preprocessing.backbone else None
        if weights and not weights.is_dir():
            raise UserError(f"{folder} lacks its folder {BACKBONE}; copy the whole model")
        extractor = Extractor.build(card.preprocessing, weights)
        if card.lora_rank:
            add_adapters(extractor.encoder, card.lora_rank)
        _load_learnt(extractor.encoder, encoder_part(tensors), card.depth, folder)
        head = Head(tensors["head.weight"].numpy(), tensors["head.bias"].numpy())
        centre = tensors["centre"].numpy() if "centre" in tensors else None
        candidate = Candidate(card.algorithm, card.depth)
        return cls(card.classes, candidate, extractor, head, centre), card.reading


def _learnt(encoder: Encoder, depth: Depth) -> dict[str, torch.Tensor]:
    """Weights that were not trained are in the backbone's own files."""
    fixed = {n for n, _ in encoder.named_parameters() if depth != "full" and "lora_" not in n}
    return {name: each for name, each in encoder.state_dict().items() if name not in fixed}


def _load_learnt(
    encoder: Encoder, saved: dict[str, torch.Tensor], depth: Depth, folder: Path
) -> None:
    expected = {name: each.shape for name, each in _learnt(encoder, depth).items()}
    found = {name: each.shape for name, each in saved.items()}
    if odd := sorted({name for name, _ in expected.items() ^ found.items()}):
        raise UserError(
            f"{folder} does not fit its backbone: {len(odd)} weights are missing, surplus or of "
            f"another shape, such as {odd[0]}; run `semibench compare` again"
        )
    encoder.load_state_dict(encoder.state_dict() | saved)


def _check_files(folder: Path) -> None:
    """The first release recorded no digests of the backbone."""
    damaged = UserError(f"{folder} is damaged: its files are not as they were saved")
    sealed = read_json(folder / SEAL)
    try:
        verified_digest(folder, only={CARD, LEARNT, *sealed})
    except (UserError, FileNotFoundError):
        raise damaged from None
    has_digests = BACKBONE_DIGESTS in sealed and (folder / BACKBONE).is_dir()
    if has_digests and file_digests(folder / BACKBONE) != read_json(folder / BACKBONE_DIGESTS):
        raise damaged


def _copy_backbone(origin: Path, folder: Path) -> None:
    folder.mkdir()
    safe, pickled = (sorted(origin.glob(pattern)) for pattern in TENSORS)
    for file in [*safe, *(each for pattern in DESCRIPTIONS for each in origin.glob(pattern))]:
        # These only repeat the tokenizer's own file, and could pass for examples of text.
        if not (file.suffix == ".txt" and (origin / "tokenizer.json").exists()):
            shutil.copyfile(file, folder / file.name)
    if not safe:
        tensors = {name: each for file in pickled for name, each in read_checkpoint(file).items()}
        (folder / WEIGHTS_FILE).write_bytes(save(tensors, {"format": "pt"}))

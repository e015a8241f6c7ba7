"""Saving a model as a folder that needs nothing else, and loading it."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from semibench.common.errors import UserError
from semibench.common.files import (
    SEAL,
    build_sealed,
    file_digests,
    read_json,
    verified_digest,
    write_json,
)
from semibench.data.sources.schema import Schema
from semibench.inference.model import Model
from semibench.inference.model_files import BACKBONE, BACKBONE_DIGESTS, CARD, LEARNT
from semibench.models.adapters import add_adapters
from semibench.models.encoder import Encoder
from semibench.models.fetch import DESCRIPTIONS, TENSORS
from semibench.models.pretrained_weights import WEIGHTS_FILE, encoder_part, read_checkpoint
from semibench.study.settings import Stored
from semibench.study.settings.training import Depth
from semibench.training.assembly import linear_layer
from semibench.training.extractor import FeatureExtractor, Preprocessing


class ModelCard(Stored):
    classes: tuple[str, ...]
    algorithm: str
    depth: Depth
    lora_rank: int | None
    preprocessing: Preprocessing
    reading: Schema


def export(model: Model, schema: Schema, folder: Path) -> None:
    """The model's classifier must be one linear layer."""
    extractor = model.extractor
    tensors = {f"head.{name}": each.float() for name, each in model.classifier.state_dict().items()}
    if model.centre is not None:
        tensors["centre"] = torch.tensor(model.centre)
    state = _learnt(extractor.encoder, model.depth)
    tensors |= {f"encoder.{n}": each.cpu().contiguous().clone() for n, each in state.items()}
    card = ModelCard(
        classes=tuple(model.classes),
        algorithm=model.algorithm,
        depth=model.depth,
        lora_rank=next((len(each) for name, each in state.items() if "lora_A" in name), None),
        preprocessing=extractor.preprocessing,
        reading=schema.replace(left_out=(), sheet=""),
    )

    def fill(partial: Path) -> None:
        (partial / LEARNT).write_bytes(save(tensors))
        write_json(partial / CARD, card.model_dump(mode="json"))
        if extractor.weights:
            _copy_backbone(extractor.weights, partial / BACKBONE)
            write_json(partial / BACKBONE_DIGESTS, file_digests(partial / BACKBONE))

    build_sealed(folder, fill)


def load_exported(folder: Path) -> tuple[Model, Schema]:
    _check_files(folder)
    card, tensors = ModelCard.read(folder / CARD), load_file(folder / LEARNT)
    weights = folder / BACKBONE if card.preprocessing.backbone else None
    if weights and not weights.is_dir():
        raise UserError(f"{folder} lacks its folder {BACKBONE}; copy the whole model")
    extractor = FeatureExtractor.for_raw_data(card.preprocessing, weights)
    if card.lora_rank:
        add_adapters(extractor.encoder, card.lora_rank)
    _load_learnt(extractor.encoder, encoder_part(tensors), card.depth, folder)
    head = linear_layer(tensors["head.weight"].numpy(), tensors["head.bias"].numpy()).double()
    centre = tensors["centre"].numpy() if "centre" in tensors else None
    return Model(card.classes, card.algorithm, card.depth, extractor, head, centre), card.reading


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

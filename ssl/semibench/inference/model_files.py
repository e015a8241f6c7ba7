"""The files of an exported model's folder. Imports no torch, so that it can be asked at once."""

from pathlib import Path
from typing import Any

from semibench.common.errors import UserError
from semibench.common.files import SEAL, read_json
from semibench.models.fetch import DESCRIPTIONS, TENSORS

CARD, LEARNT = "model.json", "learnt.safetensors"
BACKBONE, BACKBONE_DIGESTS = "backbone", "backbone-sha256.json"


def foreign_files(model: Path) -> list[Path]:
    """What stands in a model's folder that semibench did not write."""
    sealed = json_or_empty(model / SEAL)
    if not sealed.keys() >= {CARD, LEARNT}:
        return [model]
    own = {model / name for name in (*sealed, SEAL, BACKBONE)}
    # A model without digests of its backbone holds only such files as a backbone has.
    for pattern in json_or_empty(model / BACKBONE_DIGESTS) or (*DESCRIPTIONS, *TENSORS):
        own.update((model / BACKBONE).glob(pattern))
    return sorted(each for each in model.rglob("*") if each not in own and each.name != ".DS_Store")


def json_or_empty(file: Path) -> dict[str, Any]:
    try:
        return read_json(file)
    except (OSError, UserError):
        return {}

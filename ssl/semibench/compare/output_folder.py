"""Where results go: never over the user's data, and over earlier results only if asked."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from semibench.common.errors import UserError
from semibench.common.files import SEAL, read_json
from semibench.models.fetch import DESCRIPTIONS, TENSORS

MODEL = "model"
# What a model's folder holds.
CARD, LEARNT = "model.json", "learnt.safetensors"
BACKBONE, BACKBONE_DIGESTS = "backbone", "backbone-sha256.json"
VERDICT_KEYS = {"verdict", "classes", "recommended"}
# The verdict comes last, so a folder that has one is complete.
PRODUCTS = (
    MODEL,
    "predictions.csv",
    "label_next.csv",
    "strangers.csv",
    "duplicates.csv",
    "report.html",
    "verdict.json",
)


def check_free(targets: list[Path], inputs: list[Path], overwrite: bool) -> None:
    for target in filter(Path.exists, targets):
        for each in inputs:
            if each.resolve().is_relative_to(target.resolve()):
                raise UserError(f"writing {target} would replace {each}; choose another output")
        if not overwrite:
            raise UserError(f"{target} exists; choose another output, or give --overwrite")


def check_own(folder: Path) -> None:
    """Of the products that stand in a folder, none may be another program's, or the user's work."""
    has_model = (folder / MODEL).exists()
    foreign = _foreign_in_model(folder / MODEL) if has_model else []
    is_result = has_model or _json_in(folder / PRODUCTS[-1]).keys() >= VERDICT_KEYS
    others = [folder / name for name in PRODUCTS if name != MODEL]
    foreign += [each for each in others if each.is_dir() or (each.exists() and not is_result)]
    if foreign:
        raise UserError(
            f"{foreign[0]} is in the way, and semibench did not write it; "
            "move it, or choose another output"
        )


def _foreign_in_model(model: Path) -> list[Path]:
    sealed = _json_in(model / SEAL)
    if not sealed.keys() >= {CARD, LEARNT}:
        return [model]
    own = {model / name for name in (*sealed, SEAL, BACKBONE)}
    # A model without digests of its backbone holds only such files as a backbone has.
    for pattern in _json_in(model / BACKBONE_DIGESTS) or (*DESCRIPTIONS, *TENSORS):
        own.update((model / BACKBONE).glob(pattern))
    return sorted(each for each in model.rglob("*") if each not in own and each.name != ".DS_Store")


def _json_in(file: Path) -> dict[str, Any]:
    try:
        return read_json(file)
    except (OSError, UserError):
        return {}


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A folder to write the products in. They replace the old ones once all are there."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        try:
            check_own(folder)  # again, since a comparison can take hours
        except UserError as error:
            kept = Path(scratch).rename(folder / Path(scratch).name.replace(".partial", "new"))
            raise UserError(f"{error}. The new results are in {kept}") from None
        (folder / PRODUCTS[-1]).unlink(missing_ok=True)
        if (folder / MODEL).exists():
            (folder / MODEL).rename(Path(scratch, "replaced"))
        for name in PRODUCTS:
            shutil.move(Path(scratch, name), folder / name)

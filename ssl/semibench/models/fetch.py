"""Copying pretrained weights into the workspace, so that training needs no network."""

import shutil
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download
from platformdirs import user_cache_path

from semibench.common.errors import UserError
from semibench.common.files import build_sealed
from semibench.data.sources.retrieve import first_use_record, retrieve
from semibench.study.catalogue import pinned_revision
from semibench.study.settings.backbone import Weights
from semibench.study.workspace import Workspace

# Configurations and tokenizers.
DESCRIPTIONS = ("*.json", "*.txt", "*.model", "*.spm")
# In order of preference. The libraries read `.bin` files as tensors only, never as code.
TENSORS = ("model*.safetensors", "pytorch_model*.bin")


def fetch(weights: Weights, workspace: Workspace, mirror: str | None = None) -> None:
    def convert(folder: Path) -> None:
        from safetensors.torch import save  # imports torch

        from semibench.models.pretrained_weights import WEIGHTS_FILE, read_checkpoint

        assert weights.download
        file = retrieve(weights.download, workspace.raw("backbones"), mirror)
        try:
            tensors = read_checkpoint(file)
        except UserError as error:
            first_use_record(workspace.raw("backbones"), file.name).unlink(missing_ok=True)
            raise UserError(f"{error}; move it away") from None
        (folder / WEIGHTS_FILE).write_bytes(save(tensors))

    fill = convert if weights.download else partial(_copy_repository, weights)
    build_sealed(workspace.weights(weights), fill)


def cached_weights(weights: Weights) -> Path:
    """The weights' folder in the user's cache, which needs no network once it is there."""
    if weights.repository:
        return _snapshot(weights)
    return fetch_to_user_cache(weights)


def fetch_to_user_cache(weights: Weights) -> Path:
    """The same files as `fetch` puts in a workspace, so they have the digest that a run records."""
    cache = Workspace(user_cache_path("semibench"))
    fetch(weights, cache)
    return cache.weights(weights)


def _copy_repository(weights: Weights, folder: Path) -> None:
    """Copy from the Hub's cache, so that a model that is already there needs no network."""
    snapshot = _snapshot(weights)
    tensors = next(each for each in TENSORS if any(snapshot.glob(each)))
    for file in (file for each in (tensors, *DESCRIPTIONS) for file in snapshot.glob(each)):
        shutil.copyfile(file, folder / file.name)


def _snapshot(weights: Weights) -> Path:
    try:
        for tensors in TENSORS:
            folder = snapshot_download(
                str(weights.repository),
                revision=weights.revision or pinned_revision(str(weights.repository)),
                allow_patterns=[tensors, *DESCRIPTIONS],
                ignore_patterns="*/*",
            )
            if any(Path(folder).glob(tensors)):
                return Path(folder)
        raise UserError("it holds no PyTorch weights")
    except Exception as error:  # the Hub client's errors share no base class
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"cannot fetch {weights.repository} ({reason}); check the name and the network, "
            "or give a local folder in its place"
        ) from error

"""Checking that pretrained weights fit a model, and reading a checkpoint without running code."""

import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from semibench.common.errors import UserError

WEIGHTS_FILE = "model.safetensors"


def unlisted(keys: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return sorted(key for key in keys if not any(fnmatch(key, each) for each in patterns))


def check_weights(
    origin: Path, missing: Sequence[str], unused: Sequence[str], misshapen: Sequence[str]
) -> None:
    for keys, fault, remedy in (
        (misshapen, "has another shape for", "is it another model's file?"),
        (missing, "lacks", "list those that may start at random under `missing_weights`"),
        (unused, "has a surplus of", "list those that may be dropped under `unused_weights`"),
    ):
        if keys:
            raise UserError(
                f"the checkpoint in {origin} {fault} {len(keys)} weights, such as {keys[0]}; "
                f"{remedy}"
            )


def encoder_part(saved: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix("encoder."): v for k, v in saved.items() if k.startswith("encoder.")}


def load_strictly(
    module: nn.Module,
    tensors: Mapping[str, Tensor],
    origin: Path,
    missing: Sequence[str] = (),
    unused: Sequence[str] = (),
) -> None:
    own = module.state_dict()
    check_weights(
        origin,
        missing=unlisted(own.keys() - tensors.keys(), missing),
        unused=unlisted(tensors.keys() - own.keys(), unused),
        misshapen=[key for key in own if key in tensors and own[key].shape != tensors[key].shape],
    )
    module.load_state_dict(tensors, strict=False)


class _Placeholder:
    """Replaces each object in a checkpoint that is not a tensor, such as training arguments."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _placeholder(name: str) -> Callable[..., object]:
    # PyTorch fills only real dictionaries.
    return (lambda *_: {}) if name.endswith("dict") else type("Placeholder", (_Placeholder,), {})


def read_checkpoint(file: Path) -> dict[str, Tensor]:
    """The weights of a `.pth` file, from under its key `model` if it has one."""
    try:
        classes = ["argparse.Namespace"]
        if zipfile.is_zipfile(file):  # files from before PyTorch 1.6 cannot be inspected
            classes = torch.serialization.get_unsafe_globals_in_checkpoint(file)
        placeholders: list[Any] = [(_placeholder(name), name) for name in classes]
        with torch.serialization.safe_globals(placeholders):
            saved = torch.load(file, map_location="cpu", weights_only=True)
        weights = saved.get("model", saved)
        return {
            key.removeprefix("module."): tensor.clone(memory_format=torch.contiguous_format)
            for key, tensor in weights.items()
        }
    except Exception:  # arbitrary bytes can make the unpickler fail in any way
        raise UserError(f"{file} is not a checkpoint of plain tensors") from None

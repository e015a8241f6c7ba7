"""A run's last two checkpoints. Their checksums are verified on loading."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from semibench.common.errors import WARNING_PREFIX, NewerFormat, UserError
from semibench.common.files import atomic
from semibench.study.run_folder import RunFolder

FORMAT = 1


def save_checkpoint(folder: RunFolder, state: dict[str, Any]) -> None:
    latest, previous = folder.checkpoint_files
    backup = previous if latest.exists() and zipfile.is_zipfile(latest) else None
    with atomic(latest, keep_old_as=backup) as stream:
        try:
            torch.save({"format": FORMAT} | state, stream)
        except RuntimeError as error:  # torch hides the OSError, such as a full disk
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None


def load_checkpoint(folder: RunFolder) -> dict[str, Any] | None:
    """The latest undamaged checkpoint, or `None` for a new run. Fails if all are damaged."""
    files = [file for file in folder.checkpoint_files if file.exists()]
    for file in files:
        if (state := _read(file)) is not None:
            if state["format"] != FORMAT:
                raise NewerFormat(file)
            if file != files[0]:
                print(f"{WARNING_PREFIX}{files[0]} is damaged, so the one before it is used")
            return state
    if files:
        damaged = " and ".join(map(str, files))
        raise UserError(f"every checkpoint is damaged; to start the run again, delete {damaged}")
    return None


def _read(file: Path) -> dict[str, Any] | None:
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():  # torch writes checksums, but does not read them
                return None
        return dict(torch.load(file, map_location="cpu", weights_only=True))
    except (zipfile.BadZipFile, RuntimeError, EOFError, pickle.UnpicklingError):
        return None

"""Downloading and unpacking all of a dataset's files."""

import os
import tarfile
import zipfile
from pathlib import Path

from semibench.common.errors import UserError
from semibench.common.files import build_folder, value_digest
from semibench.data.sources.retrieve import ARCHIVE_ERRORS, TAR_SUFFIXES, retrieve
from semibench.study.settings import ID_LENGTH
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.workspace import Workspace


def download(dataset: DatasetSpec, workspace: Workspace, mirror: str | None = None) -> Path:
    """The folder with the dataset's unpacked archives, and links to its other files."""
    raw = workspace.raw(dataset.name)
    unpacked = raw / f"unpacked-{value_digest([e.id for e in dataset.downloads])[:ID_LENGTH]}"

    def fill(folder: Path) -> None:
        found, missing = [], []
        for each in dataset.downloads:
            try:
                found.append((each, retrieve(each, raw, mirror)))
            except UserError as error:  # say at once all that there is to fetch by hand
                missing.append(str(error))
        if missing:
            raise UserError(f"{dataset.name}: {' '.join(missing)}")
        links = {}
        for each, file in found:
            destination = folder / (each.into or "")
            destination.mkdir(exist_ok=True)
            if not (each.unpack and _unpack(file, destination)):
                links[destination / each.file_name] = file
        # Last, or an archive could write through a link.
        for link, file in links.items():
            link.symlink_to(os.path.relpath(file.resolve(), link.parent.resolve()))

    build_folder(unpacked, fill)
    return unpacked


def _unpack(file: Path, folder: Path) -> bool:
    """Whether the file is an archive. Neither extractor writes outside `folder`."""
    try:
        if file.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as zipped:
                zipped.extractall(folder)
        elif file.name.lower().endswith(TAR_SUFFIXES):
            with tarfile.open(file) as archive:
                archive.extractall(folder, filter="data")
        else:
            return False
    except ARCHIVE_ERRORS as error:
        raise UserError(f"cannot unpack {file}: {error}") from None
    return True

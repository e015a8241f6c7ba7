"""Reading a folder per class."""

import os
from collections.abc import Iterator
from pathlib import Path

from semibench.common.errors import UserError, unknown
from semibench.data.examples import PART_NAMES, UNLABELLED_NAMES, Example, Part, tidy
from semibench.study.settings.dataset import Modality

# Formats that cannot be decoded are listed too: such a file is refused by name, not skipped.
SUFFIXES: dict[Modality, str] = {
    "image": ".avif .bmp .gif .heic .heif .jfif .jp2 .jpeg .jpg .pgm .png .ppm .tif .tiff .webp",
    "audio": ".aac .aif .aiff .au .flac .m4a .mp3 .oga .ogg .opus .wav .wma",
    "text": ".txt",
}
MODALITIES = {suffix: modality for modality, each in SUFFIXES.items() for suffix in each.split()}


def read_folder(root: Path, modality: Modality) -> Iterator[Example]:
    """Examples in `[part/]class/.../file`, ordered by path. Loose files have no label."""
    files = visible_files(root, modality)
    top_folders = {name.split("/")[0].casefold() for name in files if "/" in name}
    has_parts = not top_folders.isdisjoint(PART_NAMES)
    for name in sorted(files):
        folders = [tidy(folder) for folder in name.split("/")[:-1]]
        part = Part.TRAIN
        if has_parts and folders and folders[0].casefold() not in UNLABELLED_NAMES:
            top = folders.pop(0)
            if top.casefold() not in PART_NAMES:
                raise UserError(
                    f"{root} has folders for parts, so all its folders must be parts: "
                    f"{unknown('part', top, [*PART_NAMES, *UNLABELLED_NAMES])} "
                    "(if these are classes, move them all into a folder named train)"
                )
            part = PART_NAMES[top.casefold()]
        labelled = folders and folders[0].casefold() not in UNLABELLED_NAMES
        yield Example(name, part, folders[0] if labelled else None, files[name])


def visible_files(root: Path, modality: Modality) -> dict[str, Path]:
    """The modality's files by relative path, without hidden ones such as macOS's `._` twins."""
    if not root.is_dir():
        raise UserError(f"there is no folder {root}")
    files = {name: file for name, file in walk(root) if modality_of(name) == modality}
    if not files:
        raise UserError(f"{root} holds no {modality} files ({SUFFIXES[modality]})")
    return files


def modality_of(name: str) -> Modality | None:
    return MODALITIES.get(name[name.rfind(".") :].lower())


def walk(root: Path) -> Iterator[tuple[str, Path]]:
    """Links are followed, but not round a loop."""
    # For each folder: the real places of those that lead to it, and its own.
    routes = {root: [root.resolve()]}
    for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
        parent = Path(folder)
        route = routes.pop(parent)
        for name in filter(_is_visible, subfolders):
            if not _leads_back(parent / name, real := (parent / name).resolve(), route):
                routes[parent / name] = [*route, real]
        subfolders[:] = [name for name in subfolders if parent / name in routes]
        prefix = "".join(f"{name}/" for name in parent.relative_to(root).parts)
        for name in filter(_is_visible, names):
            yield tidy(prefix + name), parent / name


def _leads_back(link: Path, real: Path, route: list[Path]) -> bool:
    """A link to a folder that holds it adds nothing. Any other loop leaves labels in doubt."""
    if real in route and route[-1].is_relative_to(real):
        return True
    if any(each.is_relative_to(real) for each in route):
        raise UserError(f"{link} closes a loop of symbolic links, by leading to {real}; remove it")
    return False


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _refuse(error: OSError) -> None:
    raise error

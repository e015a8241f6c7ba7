"""Copying one study's data and runs to the folders that DVC tracks, and back.

DVC uploads everything in a tracked folder, and deletes from it whatever dvc.lock does not list.
So it tracks only these copies, never the folders that all studies share.
"""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

from semibench.common.files import atomic, build_folder, verified_digest, write_text
from semibench.study import plugins
from semibench.study.plan import Plan
from semibench.study.workspace import Workspace

DATA, RUNS = "data/pinned", "results/pinned"
HIDDEN = shutil.ignore_patterns(".*")


def pin_data(plan: Plan, workspace: Workspace) -> None:
    """Copy the datasets that the report needs, and their splits."""
    _link_sources(plan, workspace)
    pinned = _emptied(workspace.root / DATA / plan.name)
    for key in {plan.runs[run].dataset.key for run in plan.reported}:
        store = workspace.store(plan.datasets[key])
        verified_digest(store)
        shutil.copytree(store, pinned / "prepared" / key, ignore=HIDDEN)
        (pinned / "splits" / key).mkdir(parents=True)
        for split in plan.splits(key):
            shutil.copy(workspace.split(split), pinned / "splits" / key)


def _link_sources(plan: Plan, workspace: Workspace) -> None:
    """Link to the user's files that the study reads, so that DVC notices when one is edited.

    dvc.yaml cannot list them, since they differ by study. DVC follows no links to folders.
    """
    folder = _emptied(workspace.results(plan.name) / ".sources")
    plugins.load_planned(plan.plugins)
    files = [*map(Path, plan.files), *map(Path, plan.locations.values())]
    files += [file for digest in plan.plugins for file in plugins.files(digest)]
    elsewhere = ["# These links would lead nowhere in another clone."]
    for number, file in enumerate(map(Path.resolve, filter(Path.is_file, files))):
        (folder / str(number)).symlink_to(os.path.relpath(file, folder.resolve()))
        if not file.is_relative_to(workspace.root.resolve()) or file.is_relative_to(sys.prefix):
            elsewhere.append(f"/{number}")
    write_text(folder / ".gitignore", "\n".join([*elsewhere, ""]))


def pin_runs(plan: Plan, workspace: Workspace) -> None:
    pinned = _emptied(workspace.root / RUNS / plan.name)
    for key in plan.runs:
        if workspace.run(key).finished:
            shutil.copytree(workspace.run(key).path, pinned / key, ignore=HIDDEN)


def restore(plan: Plan, workspace: Workspace) -> int:
    """Copy back what the workspace lacks, replacing nothing. Returns the number of runs copied."""
    data = workspace.root / DATA / plan.name
    for key, dataset in plan.datasets.items():
        _copy_if_missing(data / "prepared" / key, workspace.store(dataset))
        for file in map(workspace.split, plan.splits(key)):
            if (pinned := data / "splits" / key / file.name).exists() and not file.exists():
                with atomic(file) as stream:
                    stream.write(pinned.read_bytes())
    runs = workspace.root / RUNS / plan.name
    return sum(_copy_if_missing(runs / key, workspace.run(key).path) for key in plan.runs)


def _copy_if_missing(origin: Path, folder: Path) -> bool:
    is_missing = origin.exists() and not folder.exists()
    if is_missing:
        build_folder(folder, partial(shutil.copytree, origin, dirs_exist_ok=True))
    return is_missing


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder

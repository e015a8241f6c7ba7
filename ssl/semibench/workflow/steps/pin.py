"""Copies of one study's data and runs, for DVC to own.

DVC deletes from its outputs whatever its lock file lacks, and uploads all that they hold. So the
folders that studies share are never its outputs.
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

HIDDEN = shutil.ignore_patterns(".*")


def pin_data(plan: Plan, workspace: Workspace) -> None:
    """The datasets that the report needs, and their splits."""
    _link_sources(plan, workspace)
    pinned = _emptied(_data_folder(plan, workspace))
    for key, dataset in {
        plan.runs[k].dataset.key: plan.runs[k].dataset for k in plan.reported
    }.items():
        verified_digest(workspace.store(dataset))
        shutil.copytree(workspace.store(dataset), pinned / "prepared" / key, ignore=HIDDEN)
        (pinned / "splits" / key).mkdir(parents=True)
        for split in plan.splits(key):
            shutil.copy(workspace.split(split), pinned / "splits" / key)


def _link_sources(plan: Plan, workspace: Workspace) -> None:
    """Links to the user's files that the study reads, through which DVC notices an edit.

    A stage's dependencies are fixed in dvc.yaml, and DVC follows links only to files.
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
    pinned = _emptied(_runs_folder(plan, workspace))
    for key in plan.runs:
        if workspace.run(key).finished:
            shutil.copytree(workspace.run(key).path, pinned / key, ignore=HIDDEN)


def restore(plan: Plan, workspace: Workspace) -> int:
    """Copy back what the workspace lacks, and say how many runs that was. Nothing is replaced."""
    data = _data_folder(plan, workspace)
    for key, dataset in plan.datasets.items():
        _copy_if_missing(data / "prepared" / key, workspace.store(dataset))
        for file in map(workspace.split, plan.splits(key)):
            if (pinned := data / "splits" / key / file.name).exists() and not file.exists():
                with atomic(file) as stream:
                    stream.write(pinned.read_bytes())
    runs = _runs_folder(plan, workspace)
    return sum(_copy_if_missing(runs / key, workspace.run(key).path) for key in plan.runs)


def _copy_if_missing(origin: Path, folder: Path) -> bool:
    is_missing = origin.exists() and not folder.exists()
    if is_missing:
        build_folder(folder, partial(shutil.copytree, origin, dirs_exist_ok=True))
    return is_missing


def _data_folder(plan: Plan, workspace: Workspace) -> Path:
    return workspace.root / "data" / "pinned" / plan.name


def _runs_folder(plan: Plan, workspace: Workspace) -> Path:
    return workspace.root / "results" / "pinned" / plan.name


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder

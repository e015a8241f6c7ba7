"""A study file as users write it, and the grids that it and the studies it includes consist of."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from semibench.common.errors import UserError
from semibench.study import catalogue
from semibench.study.layers import (
    Layer,
    Tree,
    anchor_paths,
    local_path,
    merge,
    nest,
    parse_override,
    read_yaml,
)
from semibench.study.plan import Chapter
from semibench.study.settings import ONE_OR_MANY, Name
from semibench.study.settings.exhibit import AnyExhibit
from semibench.study.settings.training import Execution

Names = Annotated[tuple[str, ...], ONE_OR_MANY]
GRID_KEYS = {"algorithms", "seeds", "tasks", "sweep"}
# Overrides of these leave the experiment as it was written.
INCIDENTAL_KEYS = {"name", "description", "execution", "plugins", "gpus", "only"}


class TaskSettings(Layer):
    name: Name | None = None
    # In place of the study's algorithms, and algorithms to leave out.
    algorithms: Names = ()
    skip: Names = ()


class PartSettings(Layer):
    name: Name
    description: str = ""
    algorithms: Names = ()
    seeds: Annotated[tuple[int, ...], ONE_OR_MANY, Field(min_length=1)] = (0, 1, 2)
    tasks: tuple[TaskSettings, ...] = ()
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    exhibits: tuple[AnyExhibit, ...] = ()


class StudySettings(PartSettings):
    # Other studies, which this one's settings override, and parts, which override them.
    include: Names = ()
    parts: tuple[PartSettings, ...] = ()
    # The parts or datasets to run.
    only: Names = ()
    plugins: Names = ()
    execution: Execution = Execution()


@dataclass(frozen=True)
class Point:
    """One task at one point of a sweep."""

    task: TaskSettings
    algorithms: tuple[str, ...]
    swept: Tree
    layers: list[Tree]

    @property
    def sweep_name(self) -> str:
        return ", ".join(f"{key}={_shown(value)}" for key, value in self.swept.items())


@dataclass(frozen=True)
class Grid:
    part: PartSettings
    # The layers that lie under the tasks, and those that lie over them.
    below: list[Tree]
    above: list[Tree]
    algorithms_forced: bool
    folder: Path

    def points(self) -> Iterator[Point]:
        part = self.part
        for task in part.tasks or (TaskSettings.parse({}),):
            own = task.algorithms and not self.algorithms_forced
            algorithms = task.algorithms if own else part.algorithms
            if not algorithms:
                raise UserError(f"{part.name}: name the `algorithms` to compare, or say `all`")
            for values in itertools.product(*part.sweep.values()):
                swept = dict(zip(part.sweep, values, strict=True))
                layers = [Layer.parse(nest(*pair), "sweep").tree() for pair in swept.items()]
                layers = [*self.below, task.tree(), *self.above, *anchor_paths(layers, self.folder)]
                yield Point(task, algorithms, swept, layers)


@dataclass
class StudyTree:
    study: StudySettings
    # The overrides that change the experiment, as a report may show them.
    changes: list[str]
    # Those of `--set` that change which runs are reported.
    options: list[str]
    files: list[Path] = field(default_factory=list)
    grids: dict[str, Grid] = field(default_factory=dict)
    chapters: dict[str, Chapter] = field(default_factory=dict)
    plugins: list[str] = field(default_factory=list)


def read_study(file: Path, overrides: Sequence[str]) -> StudyTree:
    study_wide, layers, changes, options = [], [], [], []
    for override in overrides:
        written = parse_override(override)
        tree = _anchor_files(anchor_paths(written, Path.cwd()))
        if tree.keys() <= Layer.model_fields.keys():
            layers.append(Layer.parse(tree).tree())
        else:
            study_wide.append(tree)
        # Reports get shared, so they do not say where files lie.
        has_path = tree != anchor_paths(written, Path("/")) or "/" in override
        shown = f"{override.partition('=')[0]}=…" if has_path else override
        if not tree.keys() <= INCIDENTAL_KEYS:
            changes.append(shown)
        if not tree.keys() <= INCIDENTAL_KEYS - {"only"}:
            options.append(shown)
    study = _read(file, study_wide)
    if study.name.casefold() in ("runs", "pinned"):
        raise UserError(f"results/{study.name} serves all studies; give the study another `name`")
    study_tree = StudyTree(study, changes, options)
    forced = {key for tree in study_wide for key in tree} & GRID_KEYS
    _gather(study_tree, study, [file.resolve()], _fields(study, forced), [merge(layers)])
    for key in (override.partition("=")[0].strip() for override in overrides):
        if all(key in grid.part.sweep for grid in study_tree.grids.values()):
            raise UserError(f"the study sweeps {key}; to change its values, set `sweep`")
    return study_tree


def _anchor_files(override: Tree) -> Tree:
    """In `--set`, the files under `plugins` and `include` are read from the current folder."""

    def anchored(name: object) -> object:
        is_file = isinstance(name, str) and name.endswith((".py", ".yaml", ".yml"))
        return str(local_path(str(name), Path.cwd())) if is_file else name

    return override | {
        key: list(map(anchored, value)) if isinstance(value, list) else anchored(value)
        for key, value in override.items()
        if key in ("plugins", "include")
    }


def _read(file: Path, overrides: Sequence[Tree] = ()) -> StudySettings:
    written = read_yaml(file)
    if not isinstance(written, dict):
        raise UserError(f"{file} must hold `key: value` lines")
    name = {"name": file.stem.replace(" ", "_")}
    return StudySettings.parse(merge([name, anchor_paths(written, file.parent), *overrides]))


def _fields(part: PartSettings, names: set[str]) -> Tree:
    return {name: getattr(part, name) for name in names}


def _gather(
    study_tree: StudyTree, study: StudySettings, files: list[Path], forced: Tree, above: list[Tree]
) -> list[str]:
    """Add the study's grids and chapters, and return the grids' names. `files` led to it."""
    folder, stated = files[-1].parent, _fields(study, study.model_fields_set & GRID_KEYS)
    study_tree.plugins += [
        str(local_path(each, folder)) if each.endswith(".py") else each for each in study.plugins
    ]
    if not catalogue.ships(files[-1]):
        study_tree.changes += _departures(study)
        study_tree.files.append(files[-1])
    names = []
    for reference in study.include:
        file = catalogue.study_file(reference, folder).resolve()
        if file in files:
            raise UserError(f"{file} includes itself")
        inner = [study.tree(), *above]
        names += _gather(study_tree, _read(file), [*files, file], stated | forced, inner)
    is_leaf = not (study.include or study.parts)
    for part in [study] if is_leaf else study.parts:
        own = _fields(
            part, part.model_fields_set & set(PartSettings.model_fields) - set(Layer.model_fields)
        )
        below = [study.tree()] if is_leaf else [study.tree(), part.tree()]
        whole = PartSettings.parse(stated | own | forced)
        grid = Grid(whole, below, above, "algorithms" in forced, folder)
        if study_tree.grids.setdefault(part.name, grid).below != below:
            raise UserError(f"two parts are named {part.name}")
        names.append(part.name)
        _add_chapter(study_tree, part, [part.name])
    if not is_leaf:
        _add_chapter(study_tree, study, names)
    return names


def _departures(study: StudySettings) -> list[str]:
    """What a user's file changes in the studies that it includes, or in published protocols."""
    exhibits = (each for part in (study, *study.parts) for each in part.exhibits)
    if any(getattr(each, "published", None) for each in exhibits):
        return [f"the settings of {study.name}"]
    changed = study.model_fields_set & {*GRID_KEYS, *Layer.model_fields} - INCIDENTAL_KEYS
    return [f"{key}=…" for key in sorted(changed)] if study.include else []


def _add_chapter(study_tree: StudyTree, part: PartSettings, grids: list[str]) -> None:
    chapter = Chapter(
        name=part.name,
        description=part.description,
        parts=tuple(dict.fromkeys(grids)),
        exhibits=part.exhibits,
    )
    if study_tree.chapters.setdefault(part.name, chapter) != chapter:
        raise UserError(f"two parts are named {part.name}")


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)

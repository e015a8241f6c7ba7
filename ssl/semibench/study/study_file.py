"""Reading a study file, with the studies that it includes, into a grid for each part."""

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
PART_KEYS = {*GRID_KEYS, "name", "description", "exhibits"}
# Overriding one of these does not change the experiment.
INCIDENTAL_KEYS = {"name", "description", "execution", "plugins", "gpus", "only"}


class TaskSettings(Layer):
    name: Name | None = None
    # Algorithms in place of the study's, and algorithms to leave out.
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
    # This study's settings override those of included studies, and its parts override its own.
    include: Names = ()
    parts: tuple[PartSettings, ...] = ()
    # The parts or datasets to run.
    only: Names = ()
    plugins: Names = ()
    execution: Execution = Execution()


@dataclass(frozen=True)
class GridPoint:
    """One task at one point of a sweep."""

    task: TaskSettings
    algorithms: tuple[str, ...]
    swept: Tree
    layers: list[Tree]

    @property
    def dataset(self) -> str:
        return catalogue.name_in(merge(self.layers).get("dataset", {}), "dataset")

    @property
    def sweep_name(self) -> str:
        return ", ".join(f"{key}={_shown(value)}" for key, value in self.swept.items())


@dataclass(frozen=True)
class Grid:
    """A part's tasks, crossed with its sweep."""

    part: PartSettings
    # The layers that a task overrides, and those that override the task.
    below: list[Tree]
    above: list[Tree]
    algorithms_forced: bool
    folder: Path

    def points(self) -> Iterator[GridPoint]:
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
                yield GridPoint(task, algorithms, swept, layers)


@dataclass
class ParsedStudy:
    settings: StudySettings
    # See the fields of `Plan` that have these names.
    overrides: list[str]
    options: list[str]
    files: list[Path] = field(default_factory=list)
    grids: dict[str, Grid] = field(default_factory=dict)
    chapters: dict[str, Chapter] = field(default_factory=dict)
    plugins: list[str] = field(default_factory=list)

    def add(
        self, study: StudySettings, files: list[Path], forced: Tree, above: list[Tree]
    ) -> list[str]:
        """Add the grids and chapters of a study and of those it includes. Returns the grids' names.

        `files` is the chain of includes that ends in this study. The grid keys in `forced` and
        the layers in `above` come from `--set` or an including study, and override its own.
        """
        folder, stated = files[-1].parent, _fields(study, study.model_fields_set & GRID_KEYS)
        self.plugins += [
            str(local_path(each, folder)) if each.endswith(".py") else each
            for each in study.plugins
        ]
        if not catalogue.is_built_in(files[-1]):
            self.overrides += _departures(study)
            self.files.append(files[-1])
        names = []
        for reference in study.include:
            file = catalogue.study_file(reference, folder).resolve()
            if file in files:
                raise UserError(f"{file} includes itself")
            names += self.add(_read(file), [*files, file], stated | forced, [study.tree(), *above])
        is_leaf = not (study.include or study.parts)
        for part in [study] if is_leaf else study.parts:
            own = _fields(part, part.model_fields_set & PART_KEYS)
            below = [study.tree()] if is_leaf else [study.tree(), part.tree()]
            whole = PartSettings.parse(stated | own | forced)
            grid = Grid(whole, below, above, "algorithms" in forced, folder)
            if self.grids.setdefault(part.name, grid).below != below:
                raise UserError(f"two parts are named {part.name}")
            names.append(part.name)
            self._add_chapter(part, [part.name])
        if not is_leaf:
            self._add_chapter(study, names)
        return names

    def _add_chapter(self, part: PartSettings, grids: list[str]) -> None:
        parts = tuple(dict.fromkeys(grids))
        chapter = Chapter(
            name=part.name, description=part.description, parts=parts, exhibits=part.exhibits
        )
        if self.chapters.setdefault(part.name, chapter) != chapter:
            raise UserError(f"two parts are named {part.name}")


def read_study(file: Path, overrides: Sequence[str]) -> ParsedStudy:
    study_wide, layers, changes, options = [], [], [], []
    for override in overrides:
        written = parse_override(override)
        tree = _anchor_files(anchor_paths(written, Path.cwd()))
        if tree.keys() <= Layer.model_fields.keys():
            layers.append(Layer.parse(tree).tree())
        else:
            study_wide.append(tree)
        # Reports get shared, so they must not show local paths.
        has_path = tree != anchor_paths(written, Path("/")) or "/" in override
        shown = f"{override.partition('=')[0]}=…" if has_path else override
        if not tree.keys() <= INCIDENTAL_KEYS:
            changes.append(shown)
        if not tree.keys() <= INCIDENTAL_KEYS - {"only"}:
            options.append(shown)
    study = _read(file, study_wide)
    if study.name.casefold() in ("runs", "pinned"):
        raise UserError(f"results/{study.name} serves all studies; give the study another `name`")
    parsed = ParsedStudy(study, changes, options)
    forced = {key for tree in study_wide for key in tree} & GRID_KEYS
    parsed.add(study, [file.resolve()], _fields(study, forced), [merge(layers)])
    for key in (override.partition("=")[0].strip() for override in overrides):
        if all(key in grid.part.sweep for grid in parsed.grids.values()):
            raise UserError(f"the study sweeps {key}; to change its values, set `sweep`")
    return parsed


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


def _departures(study: StudySettings) -> list[str]:
    """What a user's file changes in the studies that it includes, or in published protocols."""
    exhibits = (each for part in (study, *study.parts) for each in part.exhibits)
    if any(getattr(each, "published", None) for each in exhibits):
        return [f"the settings of {study.name}"]
    changed = study.model_fields_set & {*GRID_KEYS, *Layer.model_fields} - INCIDENTAL_KEYS
    return [f"{key}=…" for key in sorted(changed)] if study.include else []


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)

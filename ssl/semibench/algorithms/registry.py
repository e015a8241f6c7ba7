"""Finding algorithms by name: every `Algorithm` with a `name`, in this package or a plug-in."""

import ast
import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from semibench import algorithms
from semibench.algorithms.base import Algorithm, Task
from semibench.algorithms.source_digests import edits, imported_by
from semibench.algorithms.wrapper import Wrapper
from semibench.common.errors import UserError, look_up
from semibench.study import plugins
from semibench.study.plan import AlgorithmPart
from semibench.study.settings.dataset import Modality


class Registry:
    def __init__(self, plugin_digests: Iterable[str] = ()) -> None:
        # Base algorithms and wrappers, and the plug-ins that some of them come from.
        self.parts = dict(_built_in())
        self._sources: dict[str, str] = {}
        for digest in plugin_digests:
            for kind in _named(plugins.members(digest).values()):
                if kind.name not in self.parts:
                    self.parts[kind.name], self._sources[kind.name] = kind, digest
                elif self.parts[kind.name] is not kind:
                    raise UserError(f"a plug-in's algorithm is named {kind.name!r}, which is taken")
        self.wrappers = {
            name: kind for name, kind in self.parts.items() if issubclass(kind, Wrapper)
        }
        bases = {name: kind for name, kind in self.parts.items() if name not in self.wrappers}
        stacks: list[tuple[str, ...]] = [(name,) for name in bases]
        for name, wrapper in self.wrappers.items():
            stacks += [(base, name) for base, kind in bases.items() if wrapper.fits(kind)]
        # The names that a study can run, each with its parts: (base,) or (base, wrapper).
        self.names = {"_".join(stack): stack for stack in sorted(stacks)}

    def stack(self, name: str) -> tuple[str, ...]:
        base, _, wrapper = name.rpartition("_")
        if name not in self.names and wrapper in self.wrappers:
            fitting = [stack[0] for stack in self.names.values() if stack[1:] == (wrapper,)]
            raise UserError(
                f"{wrapper} changes another algorithm{f', but not {base}' if base else ''}; "
                f"write BASE_{wrapper} with one of {', '.join(fitting)}"
            )
        return look_up("algorithm", name, self.names)

    def base(self, name: str) -> type[Algorithm]:
        return self.parts[self.stack(name)[0]]

    def uses_pool(self, name: str) -> bool:
        """`uses_pool` is not inherited: a subclass of a baseline may well use the pool."""
        return any(vars(self.parts[part]).get("uses_pool", True) for part in self.stack(name))

    def improved_by(self, name: str) -> str | None:
        """The algorithm that this one sets out to improve on."""
        base, *wrappers = self.stack(name)
        return base if wrappers else self.parts[base].improves

    def check(self, settings: Mapping[str, Mapping[str, Any]]) -> None:
        for part, values in settings.items():
            if len(stack := self.names.get(part, ())) > 1:
                raise UserError(
                    f"per_algorithm: give {part}'s settings under {' and '.join(stack)}"
                )
            kind = look_up("algorithm in per_algorithm", part, self.parts)
            kind.Settings.parse(values, f"per_algorithm.{part}")

    def resolve(
        self, name: str, settings: Mapping[str, Mapping[str, Any]], modality: Modality = "image"
    ) -> tuple[AlgorithmPart, ...]:
        """An algorithm's parts with all their settings."""
        return tuple(
            self._part(part, settings.get(part, {}), modality) for part in self.stack(name)
        )

    def _part(self, name: str, given: Mapping[str, Any], modality: Modality) -> AlgorithmPart:
        kind = look_up("algorithm", name, self.parts)
        fixed = kind.fixed.get(modality, {})
        for key, value in fixed.items():
            if given.get(key, value) != value:
                raise UserError(f"per_algorithm.{name}.{key} must be {value} for {modality} data")
        settings = kind.Settings.parse({**given, **fixed}, f"per_algorithm.{name}")
        return AlgorithmPart(
            name=name,
            version=_version(kind),
            plugin=self._sources.get(name),
            settings=settings.model_dump(mode="json"),
            unhashed_settings=settings.unhashed(),
            edits=_edits(kind, self._sources.get(name)),
        )

    def describe(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "description": (self.parts[stack[-1]].__doc__ or "").partition("\n")[0],
                "parts": stack,
                "components": self.parts[stack[-1]].components,
                "settings": {part.name: part.settings for part in self.resolve(name, {})},
            }
            for name, stack in self.names.items()
        ]


def build_algorithm(recipe: Sequence[AlgorithmPart], task: Task) -> Algorithm:
    kinds = Registry(part.plugin for part in recipe if part.plugin).parts
    built: Any = task
    for part in recipe:
        kind = kinds[part.name]
        if (_version(kind), _edits(kind, part.plugin)) != (part.version, part.edits):
            raise UserError(f"{part.name} was edited after the study was planned; run it again")
        built = kind(kind.Settings.parse(part.settings), built)
    assert isinstance(built, Algorithm)
    return built


def _version(kind: type[Algorithm]) -> int:
    """The sum over base classes, so that a new version of a parent renews its subclasses too."""
    return sum(vars(each).get("version", 0) for each in kind.__mro__)


def _edits(kind: type[Algorithm], plugin: str | None) -> dict[str, str]:
    modules = {each.__module__ for each in kind.__mro__}
    if not kind.trains:
        modules.add("semibench.algorithms.shallow.methods")
    return edits(modules | _imported_by_plugin(plugin) if plugin else modules)


@cache
def _imported_by_plugin(digest: str) -> set[str]:
    trees = (ast.parse(file.read_bytes()) for file in plugins.files(digest))
    return {module for tree in trees for module in imported_by(tree)}


@cache
def _built_in() -> dict[str, type[Algorithm]]:
    modules = pkgutil.iter_modules(algorithms.__path__, f"{algorithms.__name__}.")
    members = (vars(importlib.import_module(module.name)).values() for module in modules)
    return {kind.name: kind for each in members for kind in _named(each)}


def _named(members: Iterable[Any]) -> Iterator[type[Algorithm]]:
    for member in members:
        if isinstance(member, type) and issubclass(member, Algorithm) and "name" in vars(member):
            yield member

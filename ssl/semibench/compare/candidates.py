"""The methods that compete in a comparison."""

import dataclasses
from collections.abc import Sequence
from functools import cache

from semibench.algorithms.registry import Registry
from semibench.common.errors import UserError
from semibench.inference.model import method_name
from semibench.study.settings.training import Depth

SHALLOW = ("linear_probe", "label_spreading", "self_training", "ensemble")
USUAL_ALGORITHMS = ("fixmatch", "adamatch", "softmatch")


@dataclasses.dataclass(frozen=True)
class Candidate:
    algorithm: str
    depth: Depth = "frozen"
    # The digests of the plug-ins that may define it.
    plugins: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)

    def __str__(self) -> str:
        return method_name(self.algorithm, self.depth)

    @property
    def registry(self) -> Registry:
        return _registry(self.plugins)

    @property
    def trains(self) -> bool:
        return self.registry.base(self.algorithm).trains

    @property
    def uses_pool(self) -> bool:
        return self.registry.uses_pool(self.algorithm)

    def at(self, depth: Depth) -> "Candidate":
        if self.registry.base(self.algorithm).uses_all_labels:
            raise UserError(f"{self.algorithm} needs the labels of the unlabelled examples")
        return dataclasses.replace(self, depth=depth) if self.trains else self


# The defaults without unlabelled data and with it. Another candidate needs evidence to replace one.
PROBE, ENSEMBLE = Candidate("linear_probe"), Candidate("ensemble")
_registry = cache(Registry)


def candidates_for(
    depth: Depth, algorithms: Sequence[str] = (), plugins: tuple[str, ...] = ()
) -> list[Candidate]:
    """The shallow methods, then the trained ones with their own supervised baseline."""
    registry, built_in = _registry(plugins), _registry(())
    own = [name for name in registry.parts if name not in built_in.parts]
    own = [f"fixmatch_{name}" if name in registry.wrappers else name for name in own]
    if plugins and not own:
        raise UserError("the plug-in defines no algorithm; give its class a `name`")
    names = (*SHALLOW, "supervised", *(algorithms or (*USUAL_ALGORITHMS, *own)))
    return [Candidate(name, plugins=plugins).at(depth) for name in dict.fromkeys(names)]

"""What expanding a study needs from packages that import torch, which this package must not.

`workflow/planning.py` supplies it.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from semibench.study.layers import Tree
from semibench.study.plan import AlgorithmPart
from semibench.study.settings.backbone import BackboneSpec, Weights
from semibench.study.settings.dataset import DatasetSpec, Modality


class AlgorithmRegistry(Protocol):
    """See `algorithms.registry.Registry`."""

    names: dict[str, tuple[str, ...]]
    parts: dict[str, Any]

    def base(self, name: str) -> Any: ...
    def uses_pool(self, name: str) -> bool: ...
    def improved_by(self, name: str) -> str | None: ...
    def check(self, settings: Mapping[str, Tree]) -> None: ...
    def resolve(
        self, name: str, settings: Mapping[str, Tree], modality: Modality
    ) -> tuple[AlgorithmPart, ...]: ...


class Resolver(Protocol):
    """See `workflow.planning.LocalResolver`."""

    plugins: dict[str, str]
    locations: dict[str, str]

    def dataset(self, spec: DatasetSpec) -> DatasetSpec: ...
    def weights[W: Weights](self, weights: W) -> W: ...
    def backbone(self, section: Tree) -> BackboneSpec: ...

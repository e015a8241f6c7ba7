"""The line between expanding a study, which imports no torch, and the machine that plans it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from semibench.study.layers import Tree
from semibench.study.plan import AlgorithmPart
from semibench.study.settings.backbone import BackboneSpec, Weights
from semibench.study.settings.dataset import DatasetSpec, Modality


class Resolver(Protocol):
    """What expansion must ask of the code that trains and of the files on this machine."""

    locations: dict[str, str]

    def load_plugins(self, locations: Sequence[str]) -> dict[str, str]:
        """Make the plug-ins' names known, and return their locations by digest."""

    def check_settings(self, settings: Mapping[str, Tree]) -> None:
        """Refuse any mistake in `per_algorithm`."""

    def algorithm(
        self, name: str, settings: Mapping[str, Tree], modality: Modality
    ) -> tuple[AlgorithmPart, ...]:
        """The named algorithm's parts, each with all its settings."""

    def algorithm_names(self) -> Sequence[str]: ...

    def trains(self, name: str) -> bool: ...

    def improved_by(self, name: str) -> str | None:
        """For a remedy against imbalance or outliers: the algorithm that it builds on."""

    def setting_names(self) -> set[str]:
        """The settings of all algorithms."""

    def uses_all_labels(self, name: str) -> bool: ...

    def uses_pool(self, name: str) -> bool: ...

    def dataset(self, spec: DatasetSpec) -> DatasetSpec:
        """The dataset, with a local path replaced by the digest of its content."""

    def weights[W: Weights](self, weights: W) -> W:
        """Likewise."""

    def backbone(self, section: Tree) -> BackboneSpec:
        """Likewise, and checked."""

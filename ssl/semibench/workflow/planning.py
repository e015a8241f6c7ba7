"""Planning a study on this machine, with its algorithms and its local files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from semibench.algorithms.registry import Registry
from semibench.common.errors import UserError, look_up
from semibench.common.files import file_digests, read_json, value_digest
from semibench.data.sources.readers import content_digest, read
from semibench.study import catalogue, plugins
from semibench.study.expand import expand
from semibench.study.layers import Tree
from semibench.study.plan import AlgorithmPart, Plan
from semibench.study.settings.backbone import BackboneSpec, TimmSpec, Weights
from semibench.study.settings.dataset import READERS, DatasetSpec, Modality

TIMM_NAMES = ("architecture", "weights")


def make_plan(study: str, overrides: Sequence[str] = ()) -> Plan:
    """Expand a study's name or file. Every mistake in it is raised here, as a `UserError`."""
    return expand(catalogue.study_file(study), overrides, LocalResolver())


class LocalResolver:
    def __init__(self) -> None:
        self.locations: dict[str, str] = {}
        self._datasets: dict[str, DatasetSpec] = {}
        self._weights: dict[str, str] = {}
        self._registry = Registry()
        self._from_plugins: dict[str, str] = {}

    def load_plugins(self, locations: Sequence[str]) -> dict[str, str]:
        by_digest = {plugins.load(location): location for location in locations}
        self._registry, self._from_plugins = Registry(by_digest), plugins.defined(by_digest)
        return by_digest

    def check_settings(self, settings: Mapping[str, Tree]) -> None:
        self._registry.check(settings)

    def algorithm(
        self, name: str, settings: Mapping[str, Tree], modality: Modality
    ) -> tuple[AlgorithmPart, ...]:
        return self._registry.resolve(name, settings, modality)

    def algorithm_names(self) -> Sequence[str]:
        """All of them, the baselines first."""
        return sorted(self._registry.names, key=lambda name: not name.endswith("supervised"))

    def setting_names(self) -> set[str]:
        return {
            name for kind in self._registry.parts.values() for name in kind.Settings.model_fields
        }

    def trains(self, name: str) -> bool:
        return self._registry.base(name).trains

    def improved_by(self, name: str) -> str | None:
        return self._registry.improved_by(name)

    def uses_all_labels(self, name: str) -> bool:
        return self._registry.base(name).uses_all_labels

    def uses_pool(self, name: str) -> bool:
        return self._registry.uses_pool(name)

    def dataset(self, spec: DatasetSpec) -> DatasetSpec:
        readers = dict.fromkeys(READERS) | self._from_plugins
        spec = spec.replace(plugin=look_up("reader", spec.reader, readers))
        if spec.downloads or not (spec.path or spec.plugin):
            return spec
        if spec.id not in self._datasets:
            content = content_digest(read(spec, Path(spec.path or "")))
            self.locations[content] = spec.path or ""
            self._datasets[spec.id] = spec.replace(path=None, content=content)
        return self._datasets[spec.id]

    def weights[W: Weights](self, weights: W) -> W:
        if weights.path is None:
            return weights
        if weights.path not in self._weights:
            if not Path(weights.path, "config.json").is_file():
                raise UserError(f"{weights.path} is not a model's folder: it has no config.json")
            if not read_json(Path(weights.path, "config.json")).keys() & {
                "model_type",
                "architecture",
            }:
                raise UserError(f"{weights.path} is a model of neither transformers nor timm")
            self._weights[weights.path] = value_digest(file_digests(Path(weights.path)))
            self.locations[self._weights[weights.path]] = weights.path
        return weights.replace(path=None, content=self._weights[weights.path])

    def backbone(self, section: Tree) -> BackboneSpec:
        spec = catalogue.backbone(section, self._from_plugins)
        # timm takes seconds to import, and the catalogue's names are right.
        entry = catalogue.entries("backbones").get(spec.name, {})
        if isinstance(spec, TimmSpec) and not (entry and section.keys().isdisjoint(TIMM_NAMES)):
            from semibench.models.timm_encoder import check_name

            check_name(spec)
        return spec.replace(weights=self.weights(spec.weights)) if spec.weights else spec

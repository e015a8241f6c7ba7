"""Planning a study on this machine, with its algorithms and its local files."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from semibench.algorithms.registry import Registry
from semibench.common.errors import UserError, look_up
from semibench.common.files import folder_digest, read_json
from semibench.data.sources.readers import content_digest
from semibench.study import catalogue, plugins
from semibench.study.expand import expand
from semibench.study.layers import Tree
from semibench.study.plan import Plan
from semibench.study.settings.backbone import BackboneSpec, TimmSpec, Weights
from semibench.study.settings.dataset import READERS, DatasetSpec
from semibench.study.study_file import read_study

TIMM_NAMES = ("architecture", "weights")


def make_plan(study: str, overrides: Sequence[str] = ()) -> Plan:
    """Expand a study's name or file. Every mistake in it is raised here, as a `UserError`."""
    parsed = read_study(catalogue.study_file(study), overrides)
    resolver = LocalResolver(parsed.plugins)
    return expand(parsed, Registry(resolver.plugins), resolver)


class LocalResolver:
    """Checks datasets and backbones, and replaces each local path by the digest of its content.

    Run ids hash the digest, so they stay the same when the files move.
    """

    def __init__(self, plugin_locations: Sequence[str] = ()) -> None:
        # By digest: each plug-in's file or module, and the path of each local dataset or model.
        self.plugins = {plugins.load(location): location for location in plugin_locations}
        self.locations: dict[str, str] = {}
        self._from_plugins = plugins.defined(self.plugins)
        self._datasets: dict[str, DatasetSpec] = {}
        self._model_digest = cache(_model_digest)

    def dataset(self, spec: DatasetSpec) -> DatasetSpec:
        readers = dict.fromkeys(READERS) | self._from_plugins
        spec = spec.replace(plugin=look_up("reader", spec.reader, readers))
        if spec.downloads or not (spec.path or spec.plugin):
            return spec
        if spec.id not in self._datasets:
            content = content_digest(spec, Path(spec.path or ""))
            self.locations[content] = spec.path or ""
            self._datasets[spec.id] = spec.replace(path=None, content=content)
        return self._datasets[spec.id]

    def weights[W: Weights](self, weights: W) -> W:
        if weights.path is None:
            return weights
        content = self._model_digest(weights.path)
        self.locations[content] = weights.path
        return weights.replace(path=None, content=content)

    def backbone(self, section: Tree) -> BackboneSpec:
        spec = catalogue.backbone(section, self._from_plugins)
        # timm takes seconds to import, so the names that the catalogue gives are not checked.
        entry = catalogue.entries("backbones").get(spec.name, {})
        if isinstance(spec, TimmSpec) and not (entry and section.keys().isdisjoint(TIMM_NAMES)):
            from semibench.models.timm_encoder import check_name

            check_name(spec)
        return spec.replace(weights=self.weights(spec.weights)) if spec.weights else spec


def _model_digest(folder: str) -> str:
    config = Path(folder, "config.json")
    if not config.is_file():
        raise UserError(f"{folder} is not a model's folder: it has no config.json")
    if not read_json(config).keys() & {"model_type", "architecture"}:
        raise UserError(f"{folder} is a model of neither transformers nor timm")
    return folder_digest(Path(folder))

"""Which settings override which: the order of a task's layers, from its protocol up."""

from collections.abc import Sequence

from semibench.study import catalogue
from semibench.study.layers import Layer, Tree, merge
from semibench.study.plan import AlgorithmPart


def ordered_layers(study_layers: Sequence[Tree]) -> list[Tree]:
    """All layers of a task, each followed by its `per_modality` and `per_dataset` sections."""
    chosen = Layer.parse(merge(study_layers))
    name = catalogue.name_in(chosen.dataset, "dataset")
    modality = str(catalogue.dataset(chosen.dataset).get("modality"))

    def with_sections(layer: Tree) -> list[Tree]:
        general = {k: v for k, v in layer.items() if k not in ("per_modality", "per_dataset")}
        for_modality = layer.get("per_modality", {}).get(modality, {})
        return [general, for_modality, layer.get("per_dataset", {}).get(name, {})]

    # Where a later layer names another dataset, drop the study's earlier `dataset` sections.
    names = [layer.get("dataset", {}).get("name") for layer in study_layers]
    others = [position for position, each in enumerate(names) if each not in (None, name)]
    start = names.index(name, others[-1]) if others else 0
    study_layers = [
        *(layer | {"dataset": {}} for layer in study_layers[:start]),
        *study_layers[start:],
    ]
    protocol = with_sections(catalogue.protocol(chosen.protocol))
    # The dataset's own defaults come just before the protocol's `per_dataset` section.
    protocol.insert(2, catalogue.dataset_defaults(chosen.dataset))
    return [*protocol, *(each for layer in study_layers for each in with_sections(layer))]


def training_for(parts: Sequence[AlgorithmPart], layers: list[Tree]) -> Tree:
    """Each layer's `training`, followed by that layer's `per_algorithm.NAME.training`."""
    sections = []
    for layer in layers:
        sections.append(layer.get("training") or {})
        for part in parts:
            sections.append(layer.get("per_algorithm", {}).get(part.name, {}).get("training", {}))
    return merge(sections)

"""Putting a task's layers in order, from its protocol up."""

from collections.abc import Sequence

from semibench.study import catalogue
from semibench.study.layers import Layer, Tree, merge
from semibench.study.plan import AlgorithmPart


def dataset_name(layers: Sequence[Tree]) -> str:
    return catalogue.name_in(merge(layers).get("dataset", {}), "dataset")


def ordered_layers(study_layers: Sequence[Tree]) -> list[Tree]:
    """All layers of a task, each followed by what it says for this modality and this dataset."""
    chosen = Layer.parse(merge(study_layers))
    name = catalogue.name_in(chosen.dataset, "dataset")
    modality = str(catalogue.dataset(chosen.dataset).get("modality"))

    def unfolded(layer: Tree) -> list[Tree]:
        general = {k: v for k, v in layer.items() if k not in ("per_modality", "per_dataset")}
        for_modality = layer.get("per_modality", {}).get(modality, {})
        return [general, for_modality, layer.get("per_dataset", {}).get(name, {})]

    # What was said of another dataset goes, but not what the protocol says of this one.
    names = [layer.get("dataset", {}).get("name") for layer in study_layers]
    others = [position for position, each in enumerate(names) if each not in (None, name)]
    start = names.index(name, others[-1]) if others else 0
    study_layers = [
        *(layer | {"dataset": {}} for layer in study_layers[:start]),
        *study_layers[start:],
    ]
    protocol = unfolded(catalogue.protocol(chosen.protocol))
    protocol.insert(2, catalogue.dataset_defaults(chosen.dataset))
    return [*protocol, *(each for layer in study_layers for each in unfolded(layer))]


def training_for(parts: Sequence[AlgorithmPart], layers: list[Tree]) -> Tree:
    """Each layer's `training`, followed by what that layer says for this algorithm alone."""
    sections = []
    for layer in layers:
        sections.append(layer.get("training") or {})
        for part in parts:
            sections.append(layer.get("per_algorithm", {}).get(part.name, {}).get("training", {}))
    return merge(sections)

"""Loading the model that a study's run has trained."""

import dataclasses
import os
from pathlib import Path

import torch
from safetensors.torch import load_file

from semibench.algorithms.base import Task
from semibench.algorithms.registry import Registry, build_algorithm
from semibench.common.errors import UserError
from semibench.common.files import file_digest, folder_digest, read_json
from semibench.data.sources.schema import Schema
from semibench.data.sources.study_tables import stated_schema
from semibench.data.store import Manifest
from semibench.inference.model import Model
from semibench.models.adapters import add_adapters
from semibench.models.fetch import fetch_to_user_cache
from semibench.models.frozen import Standardiser
from semibench.models.network import Network
from semibench.models.pretrained_weights import load_strictly
from semibench.study import plugins
from semibench.study.plan import RunSpec
from semibench.study.run_folder import Predictions, RunFolder
from semibench.study.settings.backbone import PluginSpec, Weights
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.training import Execution
from semibench.study.workspace import Workspace
from semibench.training.assembly import study_extractor, study_network
from semibench.training.hardware import Hardware, choose_device
from semibench.training.inputs import BackboneFiles, kept_weights
from semibench.training.run import model_card


def load_run(folder: RunFolder) -> tuple[Model, Schema]:
    """It decodes and preprocesses new examples as the run's test examples were."""
    saved, digests = load_file(kept_weights(folder)), folder.result().digests
    spec = RunSpec.parse(read_json(folder.spec_file), str(folder.spec_file))
    # Not resolved, since `results` is often a link to another disk.
    above = Path(os.path.abspath(folder.path)).parents  # noqa: PTH100
    workspace = Workspace(
        next((each for each in above if (each / "data/prepared").is_dir()), Path())
    )
    predictions = Predictions.read(folder.predictions_file)
    if folder.card_file.exists():
        card = Manifest.read(folder.card_file)
    else:  # a run of the first release
        card = model_card(spec, workspace, predictions.task_classes)
    if isinstance(spec.backbone, PluginSpec):
        plugins.load_used(spec.backbone.plugin)

    hardware = Hardware.of(choose_device(Execution()), spec.training.precision, spec.backbone.small)
    extractor = study_extractor(spec, card, _backbone_files(spec, workspace, digests), hardware)
    decoder = dataclasses.replace(extractor.decoder, substitute=spec.dataset.substitute)
    depth, encoder = spec.training.depth, extractor.encoder
    if depth == "lora":
        add_adapters(encoder, spec.training.lora_rank)
    elif depth == "frozen":
        encoder = Standardiser(torch.zeros(encoder.width))
    network = study_network(spec, encoder, len(card.classes))
    _attach_algorithm(spec, network, torch.from_numpy(predictions.label_counts))
    load_strictly(network, saved, folder.path, missing=["heads.*"], unused=["heads.*"])

    centre = saved["encoder.centre"].numpy() if depth == "frozen" else None
    extractor = dataclasses.replace(extractor, decoder=decoder)
    model = Model(
        card.classes, spec.algorithm_name, depth, extractor, network.classifier.eval(), centre
    )
    return model, card.columns or _schema(spec.dataset)


def _attach_algorithm(spec: RunSpec, network: Network, label_counts: torch.Tensor) -> None:
    """An algorithm may replace the classifier. Its version is not checked: nothing is trained."""
    digests = [part.plugin for part in spec.algorithm if part.plugin]
    for digest in digests:
        plugins.load_used(digest)
    settings = {part.name: part.settings for part in spec.algorithm}
    modality = "features" if spec.training.depth == "frozen" else spec.dataset.modality
    parts = Registry(digests).resolve(spec.algorithm_name, settings, modality)
    labels, encoder = torch.repeat_interleave(label_counts), network.encoder
    widths = encoder.width, encoder.width * encoder.map_area
    build_algorithm(
        parts, Task(len(label_counts), labels, len(labels), *widths, spec.training)
    ).attach(network)


def _backbone_files(spec: RunSpec, workspace: Workspace, digests: dict[str, str]) -> BackboneFiles:
    """Only a frozen run needs its pretraining, since others have saved their whole encoder."""
    is_frozen = spec.training.depth == "frozen"
    files = BackboneFiles(
        _weights(spec.backbone.weights, workspace) if spec.backbone.weights else None,
        workspace.derived(spec.whitening) if spec.whitening else None,
        workspace.run(spec.pretraining).weights_file if spec.pretraining and is_frozen else None,
    )
    for name, path in files._asdict().items():
        if path and _digest(path) != digests[name]:
            raise UserError(
                f"the run needs {path} as it was in training, and that is missing or changed"
            )
    return files


def _weights(weights: Weights, workspace: Workspace) -> Path:
    if not weights.content:
        folder = workspace.weights(weights)
        return folder if folder.exists() else fetch_to_user_cache(weights)
    for file in workspace.last_plans():  # a run's record holds no local path
        if location := read_json(file)["locations"].get(weights.content):
            return Path(location)
    raise UserError(
        "the run started from weights in a local folder, and its place is not known; "
        "run its study again here, which skips finished runs"
    )


def _digest(path: Path) -> str | None:
    if path.is_dir():
        return folder_digest(path)
    return file_digest(path) if path.exists() else None


def _schema(dataset: DatasetSpec) -> Schema:
    """A user's new table is not expected to have the columns of a catalogue dataset."""
    if dataset.table and not dataset.downloads:
        return stated_schema(dataset.table[0], dataset.modality)
    return Schema(
        modality=dataset.modality, cells="arrays" if dataset.modality == "features" else "values"
    )

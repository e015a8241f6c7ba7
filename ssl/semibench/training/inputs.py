"""The files that a run reads, each checked against the digest that it was made with."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semibench.algorithms.base import Recruits
from semibench.common.errors import Diverged, UserError
from semibench.common.files import (
    file_digest,
    folder_digest,
    sealed_digest,
    verified_digest,
)
from semibench.data.splits import Split
from semibench.data.store import Floats, Store
from semibench.study.plan import Embedding, Plan, RunSpec
from semibench.study.run_folder import EARLIER, RunFolder
from semibench.study.settings.backbone import Weights
from semibench.study.workspace import Workspace

# In an embedding's folder: [N, 1 + views, D], and the digests of what they were made from.
FEATURES, ORIGIN = "features.npy", "origin.json"


class BackboneFiles(NamedTuple):
    weights: Path | None
    whitening: Path | None
    # The weights of the run that did the pretraining.
    pretraining: Path | None


@dataclass(frozen=True)
class BackboneInputs:
    store: Store
    files: BackboneFiles
    digests: dict[str, str]


@dataclass(frozen=True)
class RunInputs:
    split: Split
    # At the frozen depth, the backbone's features in place of its inputs.
    inputs: BackboneInputs | Floats
    digests: dict[str, str]
    recruits: Recruits | None = None


def gather_run_inputs(plan: Plan, spec: RunSpec, workspace: Workspace) -> RunInputs:
    inputs: BackboneInputs | Floats
    if spec.embedding:
        folder = workspace.derived(spec.embedding)
        digests = {"embedding": verified_digest(folder)} | json.loads(
            (folder / ORIGIN).read_bytes()
        )
        for name, origin in workspace.remakeable(spec).items():
            if origin.exists() and sealed_digest(origin) != digests[name]:
                raise UserError(f"{folder} is of other {name}; delete it to make it again")
        inputs = np.load(folder / FEATURES, mmap_mode="r")
    else:
        inputs = gather_backbone_inputs(plan, spec, workspace)
        digests = inputs.digests
    split = Split.read(workspace.split(spec.split), digests["data"])
    if not spec.previous:
        return RunInputs(split, inputs, digests)
    previous = workspace.run(spec.previous)
    if not previous.finished:
        cause = (previous.failure() or f"{spec.previous} must be trained first").removeprefix(
            f"{EARLIER}: "
        )
        raise (Diverged if previous.diverged else UserError)(f"{EARLIER}: {cause}")
    if previous.result().digests["data"] != digests["data"]:
        raise UserError(f"{previous.path} was trained on other data; delete it to train it again")
    digests = digests | {"recruits": file_digest(previous.recruits_file)}
    return RunInputs(split, inputs, digests, Recruits(*np.load(previous.recruits_file)))


def gather_backbone_inputs(
    plan: Plan, spec: RunSpec | Embedding, workspace: Workspace
) -> BackboneInputs:
    store = workspace.store(spec.dataset)
    derived = {"whitening": spec.whitening, "translation": spec.translation}
    folders = {name: workspace.derived(each) for name, each in derived.items() if each}
    digests = {name: verified_digest(each) for name, each in ({"data": store} | folders).items()}
    weights = parent = None
    if spec.backbone.weights:
        weights, digests["weights"] = verified_weights(spec.backbone.weights, plan, workspace)
    if spec.pretraining:
        parent = kept_weights(workspace.run(spec.pretraining))
        digests["pretraining"] = file_digest(parent)
    opened = Store.open(store, folders.get("translation"))
    return BackboneInputs(opened, BackboneFiles(weights, folders.get("whitening"), parent), digests)


def verified_weights(weights: Weights, plan: Plan, workspace: Workspace) -> tuple[Path, str]:
    """A model's folder and its digest."""
    if weights.content is None:
        return workspace.weights(weights), verified_digest(workspace.weights(weights))
    folder = Path(plan.locations[weights.content])
    if folder_digest(folder) != weights.content:
        raise UserError(f"{folder} changed after the study was planned; run it again")
    return folder, weights.content


def kept_weights(folder: RunFolder) -> Path:
    if not folder.finished:
        raise UserError(f"{folder.path.name} must be trained first")
    if not folder.weights_file.exists():
        raise UserError(
            f"{folder.path} kept no weights; delete it, and train it with execution.keep_weights"
        )
    return folder.weights_file

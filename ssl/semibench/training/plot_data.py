"""Looking into a finished run's network, for the figures that predictions alone cannot give."""

import dataclasses
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from semibench.common.errors import UserError
from semibench.common.files import atomic
from semibench.data.batches import Inputs, send
from semibench.data.store import Rows
from semibench.study.plan import Plan, RunSpec
from semibench.study.run_folder import RunFolder
from semibench.study.workspace import Workspace
from semibench.training.assembly import build_trainer
from semibench.training.hardware import Hardware
from semibench.training.inputs import gather_run_inputs, kept_weights
from semibench.training.trainer import Trainer

MOST_POINTS = 2000
PLANE_SIDE = 100
PLANE_MARGIN = 0.15

Arrays = dict[str, NDArray[Any]]


def write_plot_data(
    product: str, plan: Plan, spec: RunSpec, folder: RunFolder, workspace: Workspace
) -> None:
    with Hardware.choose(spec, plan.execution).reserved(workspace.scratch) as hardware:
        run_inputs = dataclasses.replace(gather_run_inputs(plan, spec, workspace), recruits=None)
        trainer = build_trainer(spec, run_inputs, hardware)
        trainer.evaluated.load_state_dict(safetensors.torch.load_file(kept_weights(folder)))
        arrays = _tsne(trainer) if product == "tsne" else _plane(trainer)
    with atomic(folder.plot_data_file(product)) as stream:
        np.savez_compressed(stream, allow_pickle=False, **arrays)


def _some(rows: Rows) -> Rows:
    return np.random.default_rng(0).permutation(rows)[:MOST_POINTS]


def _tsne(trainer: Trainer) -> Arrays:
    """Two maps: of the labelled examples followed by unlabelled ones, and of test examples."""
    from sklearn.manifold import TSNE  # slow to import

    def mapped(rows: Rows) -> NDArray[np.float32]:
        features = trainer.evaluate(rows, lambda output: output.features).cpu().numpy()
        perplexity = min(30, (len(rows) - 1) / 3)
        return np.asarray(
            TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(features)
        )

    split = trainer.context.split
    labelled, test = _some(split.labelled), _some(split.test)
    training = np.concatenate([labelled, _some(np.setdiff1d(split.unlabelled, split.labelled))])
    return {
        "labelled": labelled,
        "training_map": mapped(training),
        "test": test,
        "test_map": mapped(test),
    }


@torch.no_grad()
def _plane(trainer: Trainer) -> Arrays:
    """Class probabilities [y, x, C] on a grid that covers the training examples."""
    split, network = trainer.context.split, trainer.evaluated.eval()
    labelled, unlabelled = (
        trainer.context.views.plain(rows).values.cpu().numpy()
        for rows in (split.labelled, _some(split.unlabelled))
    )
    if labelled.shape[1:] != (2,):
        raise UserError("boundaries and confidence can be drawn only for two features")
    margin = PLANE_MARGIN * np.ptp(unlabelled, axis=0)
    x, y = np.linspace(unlabelled.min(0) - margin, unlabelled.max(0) + margin, PLANE_SIDE).T
    grid = np.stack(np.meshgrid(x, y), -1).astype(np.float32)
    inputs = Inputs(send(grid.reshape(-1, 2), trainer.context.hardware.device))
    probabilities = network(network.encoder.embed(inputs)).probabilities.cpu().numpy()
    return {
        "x": x,
        "y": y,
        "probabilities": probabilities.reshape(PLANE_SIDE, PLANE_SIDE, -1),
        "labelled": labelled,
        "labels": split.labels,
        "unlabelled": unlabelled,
    }

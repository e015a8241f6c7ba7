"""Running a plan's frozen backbone over a whole dataset."""

from pathlib import Path

import numpy as np
import torch

from semibench.common.files import build_sealed, write_json
from semibench.common.progress import progress_bar
from semibench.common.randomness import Randomness
from semibench.data.examples import training_rows
from semibench.data.store import read_truth
from semibench.study import plugins
from semibench.study.plan import Embedding, Plan
from semibench.study.workspace import Workspace
from semibench.training.assembly import study_extractor
from semibench.training.hardware import (
    LONG_PASS_EXAMPLES,
    Hardware,
    choose_device,
    keep_freed_memory,
)
from semibench.training.inputs import FEATURES, ORIGIN, gather_backbone_inputs

ROWS_PER_BLOCK = 1024


def write_embedding(spec: Embedding, plan: Plan, workspace: Workspace) -> None:
    def fill(folder: Path) -> None:
        plugins.load_planned(plan.plugins)
        torch.set_num_threads(plan.execution.threads)
        keep_freed_memory()
        views = len(read_truth(workspace.store(spec.dataset)).parts) * (1 + spec.cached_views)
        device = choose_device(plan.execution, is_long=views > LONG_PASS_EXAMPLES)
        chosen = Hardware.of(device, spec.precision, spec.backbone.small)
        with chosen.reserved(workspace.scratch) as hardware:
            _embed_store(spec, plan, workspace, hardware, folder)

    build_sealed(workspace.derived(spec), fill)


def _embed_store(
    spec: Embedding, plan: Plan, workspace: Workspace, hardware: Hardware, folder: Path
) -> None:
    Randomness(0).seed_globals("initialisation", hardware.device)
    inputs = gather_backbone_inputs(plan, spec, workspace)
    write_json(folder / ORIGIN, inputs.digests)
    extractor = study_extractor(spec, inputs.store.manifest, inputs.files, hardware)
    views = extractor.views(inputs.store)
    parts = read_truth(workspace.store(spec.dataset)).parts
    trained_on = training_rows(parts)
    shape = (len(parts), 1 + spec.cached_views, extractor.encoder.width)
    features = np.lib.format.open_memmap(folder / FEATURES, "w+", np.float32, shape)
    total = len(parts) + spec.cached_views * len(trained_on)
    with progress_bar(f"embedding {spec.dataset.name}", total, " views") as bar:
        for slot, draw in enumerate([None, *range(spec.cached_views)]):
            rows = np.arange(len(parts)) if draw is None else trained_on
            for block in np.array_split(rows, 1 + len(rows) // ROWS_PER_BLOCK):
                features[block, slot] = extractor.embed(views, block, draw)
                bar.update(len(block))
    features.flush()

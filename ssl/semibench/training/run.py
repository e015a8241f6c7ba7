"""Training one run of a plan into its folder."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from importlib import metadata

import numpy as np
import safetensors.torch
import torch
from filelock import Timeout

from semibench.common.environment import in_slurm_job
from semibench.common.errors import Diverged, Stopped, UserError
from semibench.common.files import atomic, lock, remove_partial_files, write_json
from semibench.common.installation import ROOT
from semibench.data.store import Manifest, Rows, read_manifest
from semibench.study import plugins
from semibench.study.plan import Plan, RunSpec
from semibench.study.run_folder import Result, RunFolder
from semibench.study.settings.remote_file import FOR_SHARING
from semibench.study.tuning import best_trial
from semibench.study.workspace import Workspace
from semibench.training.assembly import build_trainer
from semibench.training.compiling import compile_training_passes
from semibench.training.cuda_graphs import can_replay, replaying
from semibench.training.distributed import SINGLE_PROCESS, ProcessGroup
from semibench.training.fast_paths import FastPaths
from semibench.training.hardware import Hardware, keep_freed_memory
from semibench.training.inputs import gather_run_inputs
from semibench.training.loop import run_loop
from semibench.training.plot_data import write_plot_data
from semibench.training.run_log import evaluated_weights

# How long a job on a cluster waits for another that has its run, before it gives its GPU back.
IDLE_SECONDS = 60
# A small network keeps a GPU waiting for Python, and needs little of its memory.
SMALL_RUNS_PER_GPU = 4
RECORDED_PACKAGES = ("semibench", "torch", "timm", "transformers", "numpy")


def train(
    plan: Plan,
    key: str,
    workspace: Workspace,
    should_stop: Callable[[], bool] = lambda: False,
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> bool:
    """Train the run, and say whether that was needed. If another job is training it, wait."""
    folder = workspace.run(key)
    plugins.load_planned(plan.plugins)
    torch.set_num_threads(plan.execution.threads)
    keep_freed_memory()
    with _claimed(folder, should_stop, process_group):
        needed = process_group.any(process_group.is_main and not folder.finished)
        if needed:
            if process_group.any(should_stop()):
                raise Stopped("stopped before it began", stalled=True)
            with _recorded(plan.runs[key], folder) if process_group.is_main else nullcontext():
                _train(plan, key, workspace, should_stop, process_group)
        if process_group.is_main:
            folder.tidy()
            for product in plan.plot_data.get(key, ()):
                if not folder.plot_data_file(product).exists():
                    spec = plan.as_trained(key, folder.result().trial)
                    write_plot_data(product, plan, spec, folder, workspace)
    return needed


@contextmanager
def _claimed(
    folder: RunFolder, should_stop: Callable[[], bool], process_group: ProcessGroup
) -> Iterator[None]:
    claim, deadline = lock(folder.result_file), time.monotonic() + IDLE_SECONDS
    try:
        while True:
            if process_group.is_main:
                with suppress(Timeout):
                    claim.acquire(timeout=1)
            if process_group.any(claim.is_locked):
                break
            impatient = process_group.size == 1 and in_slurm_job() and time.monotonic() > deadline
            if process_group.any(should_stop()) or impatient:
                raise Stopped("another job is training it", busy=True)
        yield
    finally:
        claim.release()


@contextmanager
def _recorded(spec: RunSpec, folder: RunFolder) -> Iterator[None]:
    """Note that the run has begun, and why it failed if it does."""
    try:
        folder.failure_file.unlink(missing_ok=True)
        remove_partial_files(folder.path)
        write_json(folder.spec_file, spec.model_dump(mode="json", context=FOR_SHARING))
        earlier = folder.last_heartbeat()
        folder.heartbeat(
            **earlier.model_dump(include={"step", "steps", "seconds"}) if earlier else {}
        )
        yield
    except Stopped:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else plugins.described(error)
        with suppress(OSError):  # the disk may be full
            folder.record_failure(cause, diverged=isinstance(error, Diverged))
        raise


def _train(
    plan: Plan,
    key: str,
    workspace: Workspace,
    should_stop: Callable[[], bool],
    process_group: ProcessGroup,
) -> None:
    folder = workspace.run(key)
    execution, commit = plan.execution, _commit()
    trial = best_trial(plan.runs[key], workspace) if plan.runs[key].trials else None
    spec = plan.as_trained(key, trial)
    chosen = Hardware.choose(spec, execution, process_group)
    run_inputs = gather_run_inputs(plan, spec, workspace)

    sources, save_every = [*run_inputs.digests.values(), trial], 60 * execution.checkpoint_minutes
    sharing = execution.runs_per_gpu or (SMALL_RUNS_PER_GPU if spec.small else 1)
    with chosen.reserved(workspace.scratch, sharing) as hardware:
        trainer, paths = build_trainer(spec, run_inputs, hardware), FastPaths()
        if execution.compile:
            compile_training_passes(trainer.network.encoder, paths)
        replays = execution.cuda_graphs and can_replay(trainer)
        with replaying(trainer, paths) if replays else nullcontext():
            run_log = run_loop(trainer, folder, sources, save_every, should_stop)
        recruits = trainer.algorithm.recruit(trainer.scan())
    if not process_group.is_main:
        return

    if recruits:
        with atomic(folder.recruits_file) as stream:
            np.save(stream, np.stack(recruits))
    run_log.predictions(trainer).write(folder.predictions_file)
    assert run_log.selected_probabilities is not None
    with atomic(folder.probabilities_file) as stream:
        np.save(stream, run_log.selected_probabilities.numpy())
    if plan.keeps_weights(key):
        with atomic(folder.weights_file) as stream:
            selected = run_log.selected_weights or evaluated_weights(trainer)
            stream.write(safetensors.torch.save(selected))
        card = model_card(spec, workspace, run_inputs.split.classes)
        write_json(folder.card_file, card.model_dump(mode="json"))
    result = Result(
        selected_step=run_log.selected_step,
        validation_error=run_log.selected_error,
        trial=trial,
        strong_view=trainer.context.views.strong_view,
        digests=run_inputs.digests,
        seconds=run_log.seconds,
        device=hardware.name,
        precision=hardware.precision,
        fast_paths=paths.in_use,
        threads=execution.threads,
        processes=process_group.size,
        commit=commit,
        versions={name: _version(name) for name in RECORDED_PACKAGES},
    )
    write_json(folder.result_file, result.model_dump(mode="json"))


def model_card(spec: RunSpec, workspace: Workspace, classes: Rows) -> Manifest:
    """What predicting needs to know of the data: its form, and the names of the run's classes."""
    manifest = read_manifest(workspace.store(spec.dataset))
    return manifest.replace(classes=[manifest.classes[each] for each in classes])


_version = cache(metadata.version)


@cache
def _commit() -> str | None:
    """The commit of a checkout, marked if it has changes. An installed wheel has none."""
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or None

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

from semibench import plugins
from semibench.errors import Diverged, UserError
from semibench.files import atomic, lock, remove_partial_files, write_json
from semibench.interrupts import Stopped, in_slurm_job
from semibench.resources import ROOT
from semibench.study.downloads import FOR_SHARING
from semibench.study.plan import Plan, RunSpec
from semibench.study.records import Result, RunFolder
from semibench.study.tuning import best_trial
from semibench.study.workspace import Workspace
from semibench.training.assembly import build_trainer
from semibench.training.compiling import compile_training_passes
from semibench.training.fast_paths import FastPaths
from semibench.training.hardware import Hardware, keep_freed_memory
from semibench.training.loop import run_loop
from semibench.training.materials import gather_materials
from semibench.training.probes import write_probe
from semibench.training.progress import evaluated_weights
from semibench.training.replaying import can_replay, replaying
from semibench.training.team import ALONE, Team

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
    team: Team = ALONE,
) -> bool:
    """Train the run, and say whether that was needed. If another job is training it, wait."""
    folder = workspace.run(key)
    plugins.load_planned(plan.plugins)
    torch.set_num_threads(plan.execution.threads)
    keep_freed_memory()
    with _claimed(folder, should_stop, team):
        needed = team.anyone(team.leads and not folder.finished)
        if needed:
            if team.anyone(should_stop()):
                raise Stopped("stopped before it began", stalled=True)
            with _recorded(plan.runs[key], folder) if team.leads else nullcontext():
                _train(plan, key, workspace, should_stop, team)
        if team.leads:
            folder.tidy()
            for product in plan.probes.get(key, ()):
                if not folder.probe_file(product).exists():
                    spec = plan.as_trained(key, folder.result().trial)
                    write_probe(product, plan, spec, folder, workspace)
    return needed


@contextmanager
def _claimed(folder: RunFolder, should_stop: Callable[[], bool], team: Team) -> Iterator[None]:
    claim, deadline = lock(folder.result_file), time.monotonic() + IDLE_SECONDS
    try:
        while True:
            if team.leads:
                with suppress(Timeout):
                    claim.acquire(timeout=1)
            if team.anyone(claim.is_locked):
                break
            impatient = team.size == 1 and in_slurm_job() and time.monotonic() > deadline
            if team.anyone(should_stop()) or impatient:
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
        earlier = folder.last_pulse()
        folder.pulse(**earlier.model_dump(include={"step", "steps", "seconds"}) if earlier else {})
        yield
    except Stopped:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else plugins.described(error)
        with suppress(OSError):  # the disk may be full
            folder.record_failure(cause, diverged=isinstance(error, Diverged))
        raise


def _train(
    plan: Plan, key: str, workspace: Workspace, should_stop: Callable[[], bool], team: Team
) -> None:
    folder = workspace.run(key)
    execution, commit = plan.execution, _commit()
    trial = best_trial(plan.runs[key], workspace) if plan.runs[key].trials else None
    spec = plan.as_trained(key, trial)
    chosen = Hardware.choose(spec, execution, team)
    materials = gather_materials(plan, spec, workspace)

    sources, save_every = [*materials.digests.values(), trial], 60 * execution.checkpoint_minutes
    sharing = execution.runs_per_gpu or (SMALL_RUNS_PER_GPU if spec.small else 1)
    with chosen.reserved(workspace.scratch, sharing) as hardware:
        trainer, paths = build_trainer(spec, materials, hardware), FastPaths()
        if execution.compile:
            compile_training_passes(trainer.network.encoder, paths)
        replays = execution.cuda_graphs and can_replay(trainer)
        with replaying(trainer, paths) if replays else nullcontext():
            progress = run_loop(trainer, folder, sources, save_every, should_stop)
        recruits = trainer.algorithm.recruit(trainer.scan())
    if not team.leads:
        return

    if recruits:
        with atomic(folder.recruits_file) as stream:
            np.save(stream, np.stack(recruits))
    progress.predictions(trainer).write(folder.predictions_file)
    assert progress.selected_probabilities is not None
    with atomic(folder.probabilities_file) as stream:
        np.save(stream, progress.selected_probabilities.numpy())
    if plan.keeps_weights(key):
        with atomic(folder.weights_file) as stream:
            selected = progress.selected_weights or evaluated_weights(trainer)
            stream.write(safetensors.torch.save(selected))
    result = Result(
        selected_step=progress.selected_step,
        validation_error=progress.selected_error,
        trial=trial,
        strong_view=trainer.stage.views.strong_view,
        digests=materials.digests,
        seconds=progress.seconds,
        device=hardware.name,
        precision=hardware.precision,
        fast_paths=paths.in_use,
        threads=execution.threads,
        processes=team.size,
        commit=commit,
        versions={name: _version(name) for name in RECORDED_PACKAGES},
    )
    write_json(folder.result_file, result.model_dump(mode="json"))


_version = cache(metadata.version)


@cache
def _commit() -> str | None:
    """The commit of a checkout, marked if it has changes. An installed wheel has none."""
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or None

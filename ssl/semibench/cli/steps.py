"""The commands that the workflow's rules run. They use the current folder and can be repeated."""

import csv
import os
import time
from collections.abc import Mapping
from typing import Annotated

import typer

from semibench.cli.arguments import Overrides, StudyArgument, load_plan
from semibench.common.environment import in_slurm_job
from semibench.common.errors import WARNING_PREFIX, Stopped, UserError, look_up
from semibench.common.job_logs import MISSING_RUNS
from semibench.workflow.interrupts import Interruption
lazy from semibench.analysis.report import write_report
lazy from semibench.cli.terminal import training_progress
lazy from semibench.data.prepare import prepare_planned
lazy from semibench.data.sources.download import download as download_dataset
lazy from semibench.data.splits import write_splits
lazy from semibench.data.store import COPIES, read_manifest
lazy from semibench.data.whitening import fit_whitening
lazy from semibench.models.fetch import fetch as fetch_weights
lazy from semibench.study.workspace import Workspace
lazy from semibench.workflow.steps.embed import write_embedding
lazy from semibench.workflow.steps.pin import pin_data, pin_runs
lazy from semibench.workflow.steps.pin import restore as restore_pinned
lazy from semibench.workflow.steps.track import sync
lazy from semibench.workflow.steps.train import run_job
lazy from semibench.workflow.steps.translate import translate as back_translate

Keys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY]...", help="The keys to process; by default all."),
]


def download(study: StudyArgument, keys: Keys = None, overrides: Overrides = None) -> None:
    """Download and unpack datasets into data/raw."""
    plan = load_plan(study, overrides)
    for dataset in _chosen("dataset", keys, plan.datasets):
        if dataset.downloads:
            download_dataset(dataset, Workspace(), plan.execution.mirror)


def prepare(
    study: StudyArgument,
    keys: Keys = None,
    overrides: Overrides = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Cores to decode on; by default all.")
    ] = None,
) -> None:
    """Decode datasets into data/prepared."""
    plan, workspace = load_plan(study, overrides), Workspace()
    for dataset in _chosen("dataset", keys, plan.datasets):
        store = prepare_planned(dataset, plan, workspace, threads or os.process_cpu_count() or 1)
        if copies := read_manifest(store).test_copies:
            typer.echo(
                f"{WARNING_PREFIX}{dataset.name}: {copies:,} test examples are in the training "
                f"data too; see {store / COPIES}"
            )


def split(study: StudyArgument, keys: Keys = None, overrides: Overrides = None) -> None:
    """Choose which examples are labelled, and save that in data/splits."""
    plan = load_plan(study, overrides)
    for dataset in _chosen("dataset", keys, plan.datasets):
        write_splits(plan.splits(dataset.key), Workspace())


def fetch(study: StudyArgument, keys: Keys = None, overrides: Overrides = None) -> None:
    """Download pretrained weights into data/backbones."""
    plan = load_plan(study, overrides)
    for weights in _chosen("model", keys, plan.remote_weights):
        fetch_weights(weights, Workspace(), plan.execution.mirror)


def whiten(study: StudyArgument, keys: Keys = None, overrides: Overrides = None) -> None:
    """Fit ZCA whitening, and save it in data/derived."""
    workspace = Workspace()
    for spec in _chosen("whitening", keys, load_plan(study, overrides).whitenings):
        fit_whitening(spec, workspace.store(spec.dataset), workspace.derived(spec))


def translate(
    study: StudyArgument,
    keys: Keys = None,
    overrides: Overrides = None,
    shard: Annotated[int | None, typer.Option(min=0, help="Do only this shard, from 0.")] = None,
    shards: Annotated[int, typer.Option(min=1, help="The number of shards.")] = 1,
) -> None:
    """Back-translate training texts into data/derived. It continues where it was stopped."""
    plan = load_plan(study, overrides)
    share = None if shard is None else (shard, shards)
    # Outside SLURM a signal may end it at once, which loses one block of texts at most.
    stop = Interruption() if in_slurm_job() else None
    try:
        for spec in _chosen("translation", keys, plan.translations):
            back_translate(spec, plan, Workspace(), share, stop)
    except Stopped as stopped:
        assert stop
        typer.echo(stopped)
        raise typer.Exit(stop.leave(stopped.stalled)) from None


def embed(study: StudyArgument, keys: Keys = None, overrides: Overrides = None) -> None:
    """Compute frozen backbones' features into data/derived."""
    plan = load_plan(study, overrides)
    for spec in _chosen("embedding", keys, plan.embeddings):
        write_embedding(spec, plan, Workspace())


def train(study: StudyArgument, keys: Keys = None, overrides: Overrides = None) -> None:
    """Train runs into results/runs. One that fails does not stop the others."""
    stop = Interruption()  # first, because SLURM sends its time-limit warning only once
    plan, workspace = load_plan(study, overrides), Workspace()
    runs = {run.key: run for run in _chosen("run", keys, plan.runs)}
    with training_progress(runs, workspace):
        status = run_job(plan, list(runs), workspace, stop)
    raise typer.Exit(status)


def report(study: StudyArgument, overrides: Overrides = None) -> None:
    """Score the runs, and write the tables, figures and report.html. Fails if a run is missing."""
    page = write_report(load_plan(study, overrides), Workspace())
    typer.echo(page)
    with page.with_name("runs.csv").open(encoding="utf-8", newline="") as stream:
        missing = {row["run"]: row for row in csv.DictReader(stream) if row["status"] != "done"}
    if missing:
        first = next(iter(missing.values()))
        raise UserError(f"{len(missing)} {MISSING_RUNS}, such as {first['run']}: {first['cause']}")


def track(
    study: StudyArgument,
    overrides: Overrides = None,
    follow: Annotated[
        int | None, typer.Option(metavar="PID", help="Repeat until this parent process ends.")
    ] = None,
) -> None:
    """Copy the runs to MLflow: mlflow.db, or MLFLOW_TRACKING_URI if that is set."""
    plan, workspace = load_plan(study, overrides), Workspace()

    def send(keys: list[str]) -> bool:
        try:
            typer.echo(f"{sync(plan, workspace, keys)} runs sent to MLflow")
        except Exception as error:  # MLflow's stores and transports share no base class
            reason = str(error).partition("\n")[0]
            typer.echo(f"{WARNING_PREFIX}MLflow was not updated, and will catch up later: {reason}")
            return False
        return True

    if follow is None:
        send(list(plan.runs))
    sent: dict[str, str | None] = {}
    while follow and _sleep_while_alive(follow, 60 * plan.execution.sync_minutes):
        outcomes = {key: workspace.run(key).outcome for key in plan.runs if sent.get(key) != "done"}
        changed = {key: each for key, each in outcomes.items() if each and each != sent.get(key)}
        if changed and send(list(changed)):
            sent |= changed


def pin(
    study: StudyArgument,
    overrides: Overrides = None,
    data: Annotated[bool, typer.Option("--data", help="Copy its data, not its runs.")] = False,
) -> None:
    """Copy a study's runs to results/pinned, or its data to data/pinned, for DVC."""
    (pin_data if data else pin_runs)(load_plan(study, overrides), Workspace())


def restore(study: StudyArgument, overrides: Overrides = None) -> None:
    """After `dvc pull`, copy back the pinned data and runs that are missing here."""
    typer.echo(f"{restore_pinned(load_plan(study, overrides), Workspace())} runs restored")


def _sleep_while_alive(parent: int, seconds: float) -> bool:
    """Sleep, but stop if the parent process ends. Returns whether it is still there."""
    deadline = time.monotonic() + seconds
    while os.getppid() == parent and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, 1))
    return os.getppid() == parent


PREPARATION_STEPS = (download, prepare, split, fetch, whiten, translate, embed)
STEPS = (*PREPARATION_STEPS, train, report, track, pin, restore)


def _chosen[T](kind: str, keys: list[str] | None, entries: Mapping[str, T]) -> list[T]:
    return [look_up(kind, key, entries) for key in keys or entries]

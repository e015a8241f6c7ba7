"""The commands `run`, `plan`, `status`, `rank` and `list`."""

import contextlib
import json
import os
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from semibench.cli.arguments import AsJson, Directory, Overrides, StudyArgument, load_plan
from semibench.common.errors import look_up
from semibench.common.job_logs import notices
lazy from semibench.algorithms.registry import Registry
lazy from semibench.analysis.rank_file import GROUPS, rank_file
lazy from semibench.cli import terminal
lazy from semibench.cli.study_output import show_plan, show_ranks, show_status
lazy from semibench.cli.terminal import errors
lazy from semibench.study import catalogue
lazy from semibench.study.plan import Plan
lazy from semibench.study.status import RunState, StudyStatus
lazy from semibench.study.workspace import Workspace
lazy from semibench.workflow.invocations import run_snakemake
lazy from semibench.workflow.pending import pending_runs


def run(
    study: StudyArgument,
    directory: Directory = Path(),
    overrides: Overrides = None,
    only_runs: Annotated[
        list[str] | None,
        typer.Option("--run", metavar="RUN", help="Train only this run, as `status` names it."),
    ] = None,
    cores: Annotated[
        int | None, typer.Option("--cores", "-c", min=1, help="Cores to use; by default all.")
    ] = None,
    profile: Annotated[
        str | None, typer.Option(help="A Snakemake profile: `slurm`, or a folder.")
    ] = None,
    tracking_uri: Annotated[
        str | None, typer.Option(help="An MLflow address; by default mlflow.db in the directory.")
    ] = None,
) -> None:
    """Run a study from raw files to its report. Finished runs are not trained again."""
    planned, workspace = load_plan(study, overrides), Workspace()
    planned = planned.replace(
        chosen=[look_up("run", key, planned.runs).key for key in only_runs or ()]
    )
    cores = cores or os.process_cpu_count() or 1
    if tracking_uri:
        os.environ["MLFLOW_TRACKING_URI"] = tracking_uri
    if profile and Path(profile).exists():
        profile = str(Path(profile).absolute())
    directory.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(directory):
        invocation = terminal.Invocation(planned, workspace)
        pending = pending_runs(planned, workspace)
        with terminal.training_progress(pending, workspace, workspace.logs(planned.name)):
            status = run_snakemake(planned, workspace, cores, profile)
        complete = invocation.show(failed=status != 0, shown_root=directory)
    raise typer.Exit(0 if complete else 1)


def plan(
    study: StudyArgument,
    directory: Directory = Path(),
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show a study's runs, which are done, and what the rest will cost."""
    planned = load_plan(study, overrides)
    states = _states(planned, directory)
    if as_json:
        rows = [cell.model_dump() | states[cell.run].model_dump() for cell in planned.cells]
        typer.echo(json.dumps(rows, indent=2))
    else:
        show_plan(planned, states)


def status(
    study: StudyArgument,
    directory: Directory = Path(),
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show which runs are done, running and failed, with causes, logs and the time left."""
    planned = load_plan(study, overrides)
    states = list(_states(planned, directory).values())
    if as_json:
        typer.echo(json.dumps([each.model_dump() for each in states], indent=2))
        return
    place = ["-d", str(directory)] if directory != Path() else []
    changes = [word for each in overrides or () for word in ("--set", each)]
    show_status(states, ["semibench", "run", study, *place, *changes])
    for line in notices(Workspace(directory).logs(planned.name).glob("sbatch.log")):
        errors.print(line, soft_wrap=True)
    last = Workspace(directory).last_plan(planned.name)
    if last.exists() and json.loads(last.read_bytes())["runs"].keys() != planned.runs.keys():
        command = shlex.join(["semibench", "status", str(last), *place])
        errors.print(
            f"This study last ran with other settings. For those runs: {command}", soft_wrap=True
        )


def _states(planned: Plan, directory: Path) -> dict[str, RunState]:
    """The state of each reported run, and of each parent run that is finished or still needed."""
    workspace = Workspace(directory)
    wanted = planned.reported | pending_runs(planned, workspace).keys()
    state = StudyStatus(planned, workspace).state
    return {key: state(key) for key in planned.runs if key in wanted or workspace.run(key).finished}


def rank(
    table: Annotated[
        Path, typer.Argument(help="A CSV file with the columns dataset, labels, algorithm, mean.")
    ],
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="The means are accuracies, not errors.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Rank the algorithms in a CSV table of results, and test whether they differ."""
    rows = rank_file(table, higher_is_better)
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
    else:
        show_ranks(rows, GROUPS)


class Kind(StrEnum):
    algorithms = "algorithms"
    datasets = "datasets"
    backbones = "backbones"
    protocols = "protocols"
    studies = "studies"


def list_catalogue(kind: Kind, as_json: AsJson = False) -> None:
    """List the built-in algorithms, datasets, backbones, protocols or studies."""
    if kind is Kind.algorithms:
        entries = Registry().describe()
    else:
        entries = [{"name": name, **entry} for name, entry in catalogue.entries(kind).items()]
    if as_json:
        typer.echo(json.dumps(entries, indent=2))
    else:
        # An algorithm that wraps others gets one line, as in BASE_crest.
        names = (f"BASE_{e['parts'][1]}" if e.get("parts", ())[1:] else e["name"] for e in entries)
        lines = dict(zip(names, (e["description"] for e in entries), strict=True))
        ordered = sorted(lines.items(), key=lambda line: line[0].startswith("BASE_"))
        terminal.show_table(["name", "description"], ordered)

"""The arguments that several commands share, and loading the plan that they name."""

from pathlib import Path
from typing import Annotated

import typer

from semibench.common.errors import UserError
lazy from semibench.common.files import read_json
lazy from semibench.study.plan import RUN_VERSION, Plan
lazy from semibench.workflow.planning import make_plan

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A name from `list studies`, or a YAML file.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in training.steps=100."),
]
Directory = Annotated[
    Path, typer.Option("--directory", "-d", file_okay=False, help="Where data and results go.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def load_plan(study: str, overrides: list[str] | None) -> Plan:
    """Plan a study, or read the plan that the workflow has already made."""
    if Path(study).name == "plan.json":
        if overrides:
            raise UserError("`--set` cannot change a plan.json; give the study instead")
        plan = Plan.parse(read_json(Path(study)), study)
        if any(run.version != RUN_VERSION for run in plan.runs.values()):
            raise UserError("semibench has changed since the study was planned; run it again")
        return plan
    return make_plan(study, overrides or ())

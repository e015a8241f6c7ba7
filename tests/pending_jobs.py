"""Running the workflow's pending jobs in the test's own process, without Snakemake."""

import contextlib
import graphlib
import signal
from unittest import mock

import typer

from semibench.cli import app
from semibench.study.workspace import Workspace
from semibench.workflow import invocations

COMMAND = typer.main.get_command(app)


def worked_off(plan, workspace):
    """Run the commands that the workflow's rules would, up to the report. Returns the plan."""
    workspace.root.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(workspace.root), mock.patch.object(signal, "signal"):
        folder = invocations.begin(plan, Workspace(), cores=1)
        jobs = invocations.read_pending_jobs(folder).jobs
        needs = {(rule, name): job.needs for rule in jobs for name, job in jobs[rule].items()}
        for rule, name in graphlib.TopologicalSorter(needs).static_order():
            words = [rule.removesuffix("_shard"), str(folder / invocations.PLAN)]
            words += [*jobs[rule][name].arguments, *["--threads=1"] * (rule == "prepare")]
            assert not COMMAND.main(words, standalone_mode=False), (rule, name)
    return plan

"""Working off the workflow's jobs without Snakemake."""

import contextlib
import graphlib
import signal
from unittest import mock

from semibench.cli import app
from semibench.study.workspace import Workspace
from semibench.workflow.jobs import Jobs


def worked_off(plan, workspace):
    """Run the workflow's jobs in this process, by the commands that its rules call."""
    workspace.root.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(workspace.root), mock.patch.object(signal, "signal"):
        jobs = Jobs.create(plan, Workspace(), cores=1)
        pending_jobs = {
            (r, n): job for r, each in jobs.pending_jobs.jobs.items() for n, job in each.items()
        }
        order = graphlib.TopologicalSorter({name: job.needs for name, job in pending_jobs.items()})
        for rule, name in order.static_order():
            words = [rule.removesuffix("_shard"), str(jobs.folder / "plan.json")]
            words += [*pending_jobs[rule, name].arguments, *["--threads=1"] * (rule == "prepare")]
            assert not app(words, standalone_mode=False), (rule, name)
    return plan

"""One invocation of the Snakemake workflow, as its rules see it.

Jobs declare markers in a folder of their own invocation, never the products: Snakemake deletes
the outputs of a job that fails, and reruns a job whose code or input times changed. So nothing it
does can lose or repeat a finished run.
"""

import atexit
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from semibench.common.environment import LOG_VARIABLE, SUBMITTED_VARIABLE
from semibench.common.errors import UserError
from semibench.common.files import write_text
from semibench.common.job_logs import ATTEMPT, notices
from semibench.study.plan import Plan
from semibench.study.report_folder import check_own, report_folder
from semibench.study.settings import Settings
from semibench.study.workspace import Workspace
from semibench.workflow import invocations, resources, slurm_wrappers
from semibench.workflow.interrupts import WARNING_VARIABLE
from semibench.workflow.pending import Job, PendingJobs, find_pending_jobs
from semibench.workflow.signal_forwarding import forward_signals
from semibench.workflow.slurm_queue import comment_of
lazy from semibench.workflow.planning import (
    make_plan,  # imports torch, which a cluster job need not
)

# Names the invocation's folder, so that the cluster's jobs follow the plan as it was first made.
FOLDER_VARIABLE = "SEMIBENCH_JOBS"
# The process of `semibench run`, which its Snakemake must not outlive.
LAUNCHER_VARIABLE = "SEMIBENCH_LAUNCHER"


class WorkflowConfig(Settings):
    """What `snakemake --config` accepts."""

    study: str = "quickstart"
    set: str = ""


class Jobs:
    def __init__(self, folder: Path, workspace: Workspace) -> None:
        self.folder = folder
        self.pending_jobs = PendingJobs.model_validate_json(
            (folder / invocations.PENDING_JOBS).read_bytes()
        )
        self.logs = workspace.logs(self.pending_jobs.study)

    @classmethod
    def create(cls, plan: Plan, workspace: Workspace, cores: int, submits: bool = False) -> Self:
        """If it `submits` jobs to a cluster, it adopts those that earlier calls have there."""
        _check_place(plan, workspace)
        # First, so that a job which ends meanwhile is either adopted or has left its product.
        queue = invocations.earlier_jobs(workspace) if submits else []
        pending_jobs = find_pending_jobs(
            plan, workspace, max(1, cores // plan.execution.threads), queue
        )
        folder = invocations.begin(workspace)
        written = plan.model_dump_json()
        for file in (folder / "plan.json", workspace.last_plan(plan.name)):
            write_text(file, written)
        write_text(folder / invocations.PENDING_JOBS, pending_jobs.model_dump_json())
        return cls(folder, workspace)

    @classmethod
    def for_snakefile(cls, config: Mapping[str, Any], workflow: Any) -> Self:
        """Also sets up the Snakemake whose `workflow` this is."""
        # Those that a cluster starts for one job are `remote_exec`.
        submitted, submits = workflow.remote_exec, workflow.nodes is not None
        os.environ[SUBMITTED_VARIABLE] = "1" if submitted else ""
        if FOLDER_VARIABLE in os.environ:
            jobs = cls(Path(os.environ[FOLDER_VARIABLE]), Workspace())
        else:
            cores = min(workflow.resource_settings.cores or 1, os.process_cpu_count() or 1)
            jobs = cls.create(_planned(config), Workspace(), cores, submits)
            os.environ[FOLDER_VARIABLE] = str(jobs.folder)
        cluster = jobs.pending_jobs.cluster
        if submitted:
            os.environ[WARNING_VARIABLE] = str(cluster.warning_seconds)
            slurm_wrappers.install_in_job(jobs.folder)
            forward_signals()
            return jobs
        if submits:
            workflow.register_resource("_nodes", min(workflow.nodes, cluster.max_jobs))
            jobs._wrap_slurm()
        launcher = int(os.environ.pop(LAUNCHER_VARIABLE, 0))
        forward_signals(jobs.folder / slurm_wrappers.STOPPING, invocations.end_all, launcher)
        return jobs

    def _wrap_slurm(self) -> None:
        adopted = {
            comment_of(rule, name): slurm_wrappers.Adopted(
                id=job.queued.slurm_id,
                name=job.queued.slurm_name,
                marker=job.queued.marker,
                own_marker=self.marker(rule, name),
            )
            for rule, jobs in self.pending_jobs.jobs.items()
            for name, job in jobs.items()
            if job.queued
        }
        slurm_wrappers.install(self.folder, self.logs / "sbatch.log", adopted)

    def command(self, step: str) -> str:
        """Runs a step on this plan, in the shell's place so that signals reach it."""
        return "exec " + _literal(shlex.join(self._words(step)))

    def shell(self, rule: str, step: str = "", options: str = "") -> str:
        """The command of a rule's jobs.

        It appends to the job's log. Snakemake would delete a declared `log` before each attempt.
        """
        log = _literal(shlex.quote(str(self.logs / rule))) + "/{wildcards.job:q}.log"
        return (
            f'export {LOG_VARIABLE}={log}; mkdir -p "$(dirname "${LOG_VARIABLE}")"; '
            f'exec >> "${LOG_VARIABLE}" 2>&1; echo; echo {ATTEMPT} "$(date)" on "$(uname -n)"; '
            f"{self.command(step or rule)} {{params.arguments:q}} {options}"
        )

    def attempt(self, step: str, log: Path) -> None:
        """Run a step outside any job. Its failure shows only in its log."""
        with suppress(OSError), log.open("w") as stream:  # the disk may be full
            subprocess.run(self._words(step), stdout=stream, stderr=stream)

    def follow(self) -> None:
        """Keep MLflow up to date from another process, for as long as this one lives."""
        self.logs.mkdir(parents=True, exist_ok=True)
        (self.logs / "sbatch.log").unlink(missing_ok=True)
        with (self.logs / "follow.txt").open("w") as log:
            words = [*self._words("track"), f"--follow={os.getpid()}"]
            atexit.register(subprocess.Popen(words, stdout=log, stderr=log).kill)

    def show_notices(self) -> None:
        """Snakemake only says which logs to look at."""
        began = (self.folder / invocations.PENDING_JOBS).stat().st_mtime
        logs = sorted(log for log in self.logs.rglob("*.log") if log.stat().st_mtime >= began)
        print(*notices(logs), sep="\n", file=sys.stderr)

    def _words(self, step: str) -> list[str]:
        return [sys.executable, "-m", "semibench", step, str(self.folder / "plan.json")]

    def resources(self, rule: str) -> dict[str, Any]:
        cluster = self.pending_jobs.cluster

        # Snakemake puts off a function that takes `input` until those jobs have made the files.
        def memory(wildcards: Any, input: Any, attempt: int) -> int:
            return resources.megabytes(self._job(rule, wildcards), cluster, attempt)

        asked: dict[str, Any] = resources.placement(rule, self.pending_jobs) | {
            "mem_mb": memory,
            "runtime": lambda wildcards, attempt: resources.minutes(
                self._job(rule, wildcards), cluster, attempt
            ),
        }
        if resources.needs_gpu(rule, self.pending_jobs):
            asked["gpu"] = lambda wildcards: resources.gpus(self._job(rule, wildcards), cluster)
        return asked

    def marker(self, rule: str, job: str = "{job}") -> str:
        return str(self.folder / rule / job)

    def priority(self, rule: str) -> Callable[[Any], int]:
        """Adopted jobs come first, because they count towards `max_jobs` already."""
        return lambda wildcards: int(bool(self._job(rule, wildcards).queued))

    def needs(self, rule: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: [self.marker(*each) for each in self._job(rule, wildcards).needs]

    def arguments(self, rule: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: list(self._job(rule, wildcards).arguments)

    def markers(self, *rules: str) -> list[str]:
        """Those of all jobs of the rules, or of every rule."""
        jobs = self.pending_jobs.jobs
        return [self.marker(rule, job) for rule in rules or jobs for job in jobs.get(rule, ())]

    def _job(self, rule: str, wildcards: Any) -> Job:
        return self.pending_jobs.jobs[rule][wildcards.job]


def _planned(config: Mapping[str, Any]) -> Plan:
    chosen = WorkflowConfig.parse(config, "--config")
    try:
        overrides = shlex.split(chosen.set)
    except ValueError as error:
        raise UserError(f"--config set: {error}; quote its words as in a shell") from None
    return make_plan(chosen.study, overrides)


def _literal(text: str) -> str:
    """Snakemake fills in what stands in braces."""
    return text.replace("{", "{{").replace("}", "}}")


def _check_place(plan: Plan, workspace: Workspace) -> None:
    check_own(report_folder(plan, workspace))
    for dataset in plan.datasets.values():
        path = plan.locations.get(dataset.content or "") if dataset.reader == "folder" else None
        if path and workspace.root.resolve().is_relative_to(Path(path).resolve()):
            raise UserError(
                f"the results would lie inside {path}, and be read as examples next time; "
                "run the study in another folder, or give --directory"
            )

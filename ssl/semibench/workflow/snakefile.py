"""What the Snakefile calls: each rule's inputs, outputs, resources and shell command.

A job's declared output is an empty marker file in the invocation's folder, never its real result.
Snakemake deletes the outputs of a job that fails, and reruns a job when code or file times change.
With markers, neither can lose or repeat a finished run.
"""

import atexit
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from semibench.common.environment import LOG_VARIABLE, SUBMITTED_VARIABLE
from semibench.common.errors import UserError
from semibench.common.job_logs import ATTEMPT, notices
from semibench.study.plan import Plan
from semibench.study.settings import Settings
from semibench.study.workspace import Workspace
from semibench.workflow import invocations, resources, slurm_wrappers
from semibench.workflow.interrupts import WARNING_VARIABLE
from semibench.workflow.invocations import FOLDER_VARIABLE, LAUNCHER_VARIABLE
from semibench.workflow.pending import Job
from semibench.workflow.signal_forwarding import forward_signals
from semibench.workflow.slurm_queue import comment_of
lazy from semibench.workflow.planning import make_plan  # slow: it imports torch


class WorkflowConfig(Settings):
    """What `snakemake --config` accepts."""

    study: str = "quickstart"
    set: str = ""

    def plan(self) -> Plan:
        try:
            overrides = shlex.split(self.set)
        except ValueError as error:
            raise UserError(f"--config set: {error}; quote its words as in a shell") from None
        return make_plan(self.study, overrides)


class Jobs:
    """The pending jobs of one invocation. In a rule, the wildcard `job` is a job's name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pending = invocations.read_pending_jobs(folder)
        self.logs = Workspace().logs(self.pending.study)

    @classmethod
    def for_snakefile(cls, config: Mapping[str, Any], workflow: Any) -> Self:
        """Begin or join an invocation, and set up this Snakemake process for signals and SLURM."""
        # On a cluster, one Snakemake submits the jobs, and another runs inside each job.
        in_job, submits = workflow.remote_exec, workflow.nodes is not None
        os.environ[SUBMITTED_VARIABLE] = "1" if in_job else ""
        if FOLDER_VARIABLE not in os.environ:
            plan = WorkflowConfig.parse(config, "--config").plan()
            cores = min(workflow.resource_settings.cores or 1, os.process_cpu_count() or 1)
            os.environ[FOLDER_VARIABLE] = str(invocations.begin(plan, Workspace(), cores, submits))
        jobs = cls(Path(os.environ[FOLDER_VARIABLE]))
        cluster = jobs.pending.cluster
        if in_job:
            os.environ[WARNING_VARIABLE] = str(cluster.warning_seconds)
            slurm_wrappers.install_in_job(jobs.folder)
            forward_signals()
            return jobs
        if submits:
            workflow.register_resource("_nodes", min(workflow.nodes, cluster.max_jobs))
            slurm_wrappers.install(jobs.folder, jobs.logs / "sbatch.log", jobs.pending.adopted)
        launcher = int(os.environ.pop(LAUNCHER_VARIABLE, 0))
        forward_signals(jobs.folder / slurm_wrappers.STOPPING, invocations.end_all, launcher)
        return jobs

    def marker(self, rule: str, job: str = "{job}") -> str:
        return str(self.folder / rule / job)

    def markers(self, *rules: str) -> list[str]:
        """The markers of all jobs of these rules; by default, of every rule."""
        jobs = self.pending.jobs
        return [self.marker(rule, job) for rule in rules or jobs for job in jobs.get(rule, ())]

    def needs(self, rule: str) -> Callable[[Any], list[str]]:
        """The markers of the jobs that a job waits for."""
        return lambda wildcards: [self.marker(*each) for each in self._job(rule, wildcards).needs]

    def arguments(self, rule: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: list(self._job(rule, wildcards).arguments)

    def priority(self, rule: str) -> Callable[[Any], int]:
        """Adopted jobs come first, because they count towards `max_jobs` already."""
        return lambda wildcards: int(comment_of(rule, wildcards.job) in self.pending.adopted)

    def resources(self, rule: str) -> dict[str, Any]:
        cluster, job = self.pending.cluster, partial(self._job, rule)

        # Snakemake calls a function that takes `input` only once the job's inputs exist.
        def memory(wildcards: Any, input: Any, attempt: int) -> int:
            return resources.megabytes(job(wildcards), cluster, attempt)

        def runtime(wildcards: Any, attempt: int) -> int:
            return resources.minutes(job(wildcards), cluster, attempt)

        asked: dict[str, Any] = {"mem_mb": memory, "runtime": runtime}
        if resources.needs_gpu(rule, self.pending):
            asked["gpu"] = lambda wildcards: resources.gpus(job(wildcards), cluster)
        return asked | resources.placement(rule, self.pending)

    def command(self, step: str) -> str:
        """The shell command for a step. It replaces the shell, so that signals reach the step."""
        return "exec " + _escape_braces(shlex.join(self._argv(step)))

    def shell(self, rule: str, step: str = "", options: str = "") -> str:
        """The shell command for a rule's jobs, with their output appended to their logs.

        The rule declares no `log`, since Snakemake would delete it before each retry.
        """
        log = _escape_braces(shlex.quote(str(self.logs / rule))) + "/{wildcards.job:q}.log"
        return (
            f'export {LOG_VARIABLE}={log}; mkdir -p "$(dirname "${LOG_VARIABLE}")"; '
            f'exec >> "${LOG_VARIABLE}" 2>&1; echo; echo {ATTEMPT} "$(date)" on "$(uname -n)"; '
            f"{self.command(step or rule)} {{params.arguments:q}} {options}"
        )

    def start_tracking(self) -> None:
        """Start a process that sends finished runs to MLflow for as long as this one lives."""
        self.logs.mkdir(parents=True, exist_ok=True)
        (self.logs / "sbatch.log").unlink(missing_ok=True)
        with (self.logs / "follow.txt").open("w") as log:
            argv = [*self._argv("track"), f"--follow={os.getpid()}"]
            atexit.register(subprocess.Popen(argv, stdout=log, stderr=log).kill)

    def finish_after_failure(self, *steps: str) -> None:
        """Run the last steps although a job has failed. Then print the errors from the logs."""
        for step in steps:
            # The disk may be full.
            with suppress(OSError), (self.logs / f"{step}.log").open("w") as log:
                subprocess.run(self._argv(step), stdout=log, stderr=log)
        began = (self.folder / invocations.PENDING_JOBS).stat().st_mtime
        logs = sorted(log for log in self.logs.rglob("*.log") if log.stat().st_mtime >= began)
        print(*notices(logs), sep="\n", file=sys.stderr)

    def _argv(self, step: str) -> list[str]:
        return [sys.executable, "-m", "semibench", step, str(self.folder / invocations.PLAN)]

    def _job(self, rule: str, wildcards: Any) -> Job:
        return self.pending.jobs[rule][wildcards.job]


def _escape_braces(text: str) -> str:
    """Snakemake treats a shell command as a format string."""
    return text.replace("{", "{{").replace("}", "}}")

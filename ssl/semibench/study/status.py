"""Which runs of a plan are done, running or failed, and how long the rest will take."""

from collections import defaultdict
from functools import cache, cached_property, partial
from statistics import fmean
from typing import Any, Literal

from semibench.common.job_logs import last_error
from semibench.study.missing_inputs import MissingInputs
from semibench.study.plan import Plan, RunSpec
from semibench.study.run_folder import EARLIER
from semibench.study.settings import Settings
from semibench.study.workspace import Workspace

Status = Literal["done", "running", "failed", "pending"]

KILLED = "its job was killed; it may have run out of memory or time, or lost its node"


class RunState(Settings):
    run: str
    status: Status
    cause: str = ""
    log: str | None = None
    step: int
    steps: int
    gpus: int
    # The whole run's time and its folder's size: measured if it is done, and otherwise estimated.
    seconds: float | None
    seconds_left: float | None
    megabytes: float | None


class StudyStatus:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        self.inputs = MissingInputs(plan, workspace)
        self._last_error = cache(last_error)
        self._status_of_parent = cache(self.unfinished_status)

    def state(self, key: str) -> RunState:
        spec = self._plan.runs[key]
        step, steps = 0, spec.training.steps
        state = partial(RunState, run=key, steps=steps, gpus=self._plan.gpus.get(key, 1))
        if key in self._measured:
            seconds, size = self._measured[key]
            return state(status="done", step=steps, seconds=seconds, seconds_left=0, megabytes=size)
        status, cause, log = self.unfinished_status(key)
        total, megabytes = self._estimate(spec)
        left, heartbeat = total, self._workspace.run(key).last_heartbeat()
        if heartbeat and heartbeat.step:
            step, steps = heartbeat.step, heartbeat.steps
            total = heartbeat.seconds * steps / step
            left = total - heartbeat.seconds
        costs: dict[str, Any] = {"seconds": total, "seconds_left": left, "megabytes": megabytes}
        return state(status=status, cause=cause, log=log, step=step, steps=steps, **costs)

    def unfinished_status(self, key: str) -> tuple[Status, str, str | None]:
        """An unfinished run's status, the reason for it, and the log that says more."""
        folder = self._workspace.run(key)
        heartbeat = folder.last_heartbeat()
        log = str(self._workspace.root / heartbeat.log) if heartbeat and heartbeat.log else None
        if heartbeat and folder.in_training:
            return "running", f"on {heartbeat.host}", log
        if cause := folder.failure():
            return "failed", cause, log
        if heartbeat and heartbeat.stopped:
            return "pending", "stopped; it will continue", log
        if heartbeat:
            return "failed", KILLED, log
        return self._status_before_start(self._plan.runs[key])

    def _status_before_start(self, spec: RunSpec) -> tuple[Status, str, str | None]:
        """A run counts as failed if a job or a run that it needs has failed."""
        for rule, name in self.inputs.with_dependencies(self.inputs.of_run(spec)):
            file = self._workspace.log(self._plan.name, rule, name)
            if cause := self._last_error(file):
                return "failed", f"{rule}: {cause}", str(file)
        for parent in spec.parents:
            folder = self._workspace.run(parent)
            if folder.finished or (parent in self._plan.trials and folder.diverged):
                continue
            status, cause, log = self._status_of_parent(parent)
            if status == "failed":
                roles = {spec.pretraining: "pretraining", spec.previous: EARLIER}
                role = roles.get(parent, "a tuning trial")
                return status, f"{role}: {cause.removeprefix(f'{role}: ')}", log
        return "pending", "", None

    @cached_property
    def _measured(self) -> dict[str, tuple[float, float]]:
        """The seconds and megabytes of each finished run."""
        folders = ((key, self._workspace.run(key)) for key in self._plan.runs)
        return {key: (f.result().seconds, f.size() / 1e6) for key, f in folders if f.finished}

    @cached_property
    def _mean_costs(self) -> dict[tuple[str, ...], list[float]]:
        """For each cost group with a finished run: seconds per example, and megabytes."""
        costs = defaultdict(list)
        for key, (seconds, size) in self._measured.items():
            spec = self._plan.runs[key]
            for group in _cost_groups(spec):
                costs[group].append((seconds / max(1, spec.examples), size))
        return {group: list(map(fmean, zip(*each, strict=True))) for group, each in costs.items()}

    def _estimate(self, spec: RunSpec) -> tuple[float | None, float | None]:
        """Seconds and megabytes, from the most similar finished runs."""
        for group in _cost_groups(spec):
            if found := self._mean_costs.get(group):
                return found[0] * spec.examples, found[1]
        return None, None


def _cost_groups(run: RunSpec) -> list[tuple[str, ...]]:
    """Keys that runs of similar cost share, the most specific first. Seeds hardly matter."""
    key = (run.backbone.id, run.training.depth, run.dataset.id, run.algorithm_name)
    return [key, key[:3], key[:2]]

"""The state of a plan's runs, and what the unfinished ones will cost."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Literal

from semibench.common.job_logs import last_error
from semibench.study.plan import Plan, RunSpec
from semibench.study.run_folder import EARLIER
from semibench.study.settings import Settings
from semibench.study.workspace import Workspace

Status = Literal["done", "running", "failed", "pending"]
# An unfinished run's status, the reason for it, and the log that says more.
Standing = tuple[Status, str, str | None]

KILLED = "its job was killed; it may have run out of memory or time, or lost its node"


class RunState(Settings):
    run: str
    status: Status
    cause: str = ""
    log: str | None = None
    step: int
    steps: int
    gpus: int
    # Of the whole run and of its folder: measured if it is done, or else estimated if possible.
    seconds: float | None
    seconds_left: float | None
    megabytes: float | None


class StudyStatus:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        self._last_error = cache(last_error)
        self._standing_of_parent = cache(self.standing)

    def state(self, key: str) -> RunState:
        spec, folder = self._plan.runs[key], self._workspace.run(key)
        known = {"run": key, "steps": spec.training.steps, "gpus": self._plan.gpus.get(key, 1)}
        if key in self._measured:
            seconds, size = self._measured[key]
            spent = {"seconds": seconds, "seconds_left": 0, "megabytes": size}
            return RunState.parse(known | spent | {"status": "done", "step": spec.training.steps})
        status, cause, log = self.standing(key)
        heartbeat, (whole, megabytes) = folder.last_heartbeat(), self._estimate(spec)
        step, left = 0, whole
        if heartbeat and heartbeat.step:
            step, whole = heartbeat.step, heartbeat.seconds * heartbeat.steps / heartbeat.step
            left, known["steps"] = whole - heartbeat.seconds, heartbeat.steps
        found = {"status": status, "cause": cause, "log": log, "step": step}
        return RunState.parse(
            known | found | {"seconds": whole, "seconds_left": left, "megabytes": megabytes}
        )

    def standing(self, key: str) -> Standing:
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
        return self._blocked(self._plan.runs[key]) or ("pending", "", None)

    def _blocked(self, spec: RunSpec) -> Standing | None:
        """The failure of something that the run needs."""
        for rule, name in self._missing_inputs(spec):
            file = self._workspace.log(self._plan.name, rule, name)
            if cause := self._last_error(file):
                return "failed", f"{rule}: {cause}", str(file)
        for parent in spec.parents:
            folder = self._workspace.run(parent)
            if folder.finished or (parent in self._plan.trials and folder.diverged):
                continue
            status, cause, log = self._standing_of_parent(parent)
            if status == "failed":
                roles = {spec.pretraining: "pretraining", spec.previous: EARLIER}
                role = roles.get(parent, "a tuning trial")
                return status, f"{role}: {cause.removeprefix(f'{role}: ')}", log
        return None

    def _missing_inputs(self, spec: RunSpec) -> Iterable[tuple[str, str]]:
        """The jobs that make what the run lacks, each as its rule and its name."""
        workspace, dataset = self._workspace, spec.dataset
        if not workspace.store(dataset).exists():
            yield from (("download", dataset.key), ("prepare", dataset.key))
        if not workspace.split(spec.split).exists():
            yield "split", dataset.key
        translators = spec.translation.weights if spec.translation else []
        for weights in [spec.backbone.weights, *translators]:
            if weights and not workspace.weights(weights).exists():
                yield "fetch", weights.key
        if spec.whitening and not workspace.derived(spec.whitening).exists():
            yield "whiten", spec.whitening.key
        if spec.translation and not workspace.derived(spec.translation).exists():
            shards = range(self._plan.execution.translation_shards)
            yield from (("translate_shard", f"{spec.translation.key}.{each}") for each in shards)
            yield "translate", spec.translation.key
        if spec.embedding and not workspace.derived(spec.embedding).exists():
            yield "embed", spec.embedding.key

    @cached_property
    def _measured(self) -> dict[str, tuple[float, float]]:
        """The seconds and megabytes of each finished run."""
        folders = ((key, self._workspace.run(key)) for key in self._plan.runs)
        return {key: (f.result().seconds, f.size() / 1e6) for key, f in folders if f.finished}

    @cached_property
    def _means(self) -> dict[tuple[object, ...], tuple[float, float]]:
        """For each kind of run that has been measured: seconds per example, and megabytes."""
        alike = defaultdict(list)
        for key, (seconds, size) in self._measured.items():
            spec = self._plan.runs[key]
            for kind in LIKENESS:
                alike[kind(spec)].append((seconds / max(1, spec.examples), size))
        return {
            kind: (statistics.fmean(s for s, _ in each), statistics.fmean(m for _, m in each))
            for kind, each in alike.items()
        }

    def _estimate(self, spec: RunSpec) -> tuple[float | None, float | None]:
        for kind in LIKENESS:
            if found := self._means.get(kind(spec)):
                return found[0] * spec.examples, found[1]
        return None, None


# Ways in which runs cost alike, the closest first. The seed and the labels hardly matter.
LIKENESS: tuple[Callable[[RunSpec], tuple[object, ...]], ...] = (
    lambda run: (run.backbone.id, run.training.depth, run.dataset.id, run.algorithm_name),
    lambda run: (run.backbone.id, run.training.depth, run.dataset.id),
    lambda run: (
        run.backbone.id,
        run.training.depth,
    ),
)

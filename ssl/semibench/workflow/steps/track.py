"""Copying runs to MLflow. The run folders remain the original, so this can always be repeated."""

import getpass
import logging
import os
import re
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from semibench.common.errors import UserError
from semibench.common.files import atomic, lock, value_digest
from semibench.study.plan import Plan, RunSpec
from semibench.study.settings import ID_LENGTH
from semibench.study.workspace import Workspace
lazy from semibench.analysis.scores import Score, Scorer  # slow, and only needed for new runs

# Studies share runs, so there is one experiment, and a tag for each study that uses a run.
EXPERIMENT = "semibench"
# Identifies the result that was copied. It is set last, so it also marks the copy as complete.
RECORD_TAG = "semibench.record"
# Which user's folder a copy came from. On a shared server, others may have trained the same run.
ORIGIN_TAG = "semibench.origin"
MAX_SEARCHES = 30
# These settings are not sent, because a URL can contain a token.
PRIVATE = ("downloads", "download")

# The MLflow runs that are copies of one run: the tags of each, by its MLflow id.
type Copies = dict[str, dict[str, str]]


def sync(plan: Plan, workspace: Workspace, keys: Iterable[str] | None = None) -> int:
    """Bring MLflow up to date with the finished and failed runs. Returns how many were sent."""
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    # By default MLflow spends many minutes on each request to a server that is down or hangs.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    keys = [key for key in keys or plan.runs if workspace.run(key).outcome]
    with lock(workspace.scratch / "mlflow"):
        tracker = _Tracker(plan, workspace)
        copies = tracker.find_copies(keys)
        return sum(tracker.update(key, copies[key]) for key in keys)


class _Tracker:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        runs = workspace.run("").path.resolve()
        self._origin = value_digest([getpass.getuser(), str(runs)])[:ID_LENGTH]
        self._client, self._experiment = _connect(workspace, self._origin)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._plan, self._workspace)

    def find_copies(self, keys: list[str]) -> dict[str, Copies]:
        """By run key. A few keys are searched one by one; for many, listing all runs is faster."""
        filters = [f"run_name = '{key}'" for key in keys] if len(keys) <= MAX_SEARCHES else [""]
        found: dict[str, Copies] = defaultdict(dict)
        for condition in filters:
            token = None
            while True:
                page = self._client.search_runs([self._experiment], condition, page_token=token)
                for run in page:
                    found[run.info.run_name][run.info.run_id] = run.data.tags
                if not (token := page.token):
                    break
        return found

    def update(self, key: str, copies: Copies) -> bool:
        """Leave MLflow with exactly one complete copy of a run. Returns whether it was sent."""
        folder = self._workspace.run(key)
        record = folder.result().id if folder.finished else f"failed in {self._origin}"
        copies = {
            run_id: tags
            for run_id, tags in copies.items()
            if tags.get(ORIGIN_TAG) == self._origin or tags.get(RECORD_TAG) == record
        }
        studies = {name for tags in copies.values() for name in tags if name.startswith("study.")}
        studies.add(f"study.{_valid_key(self._plan.name)}")
        current = next((each for each in copies if copies[each].get(RECORD_TAG) == record), None)
        score = None if current else self._scorer.score(key)
        if score and not (score.result or score.status == folder.outcome == "failed"):
            return False  # its files are damaged, or it is being trained again
        # The others are incomplete, from an earlier attempt, or from a repeated request.
        for run_id in copies.keys() - {current}:
            self._client.delete_run(run_id)
        if score:
            run_id = self._send(key, score, dict.fromkeys(studies, "true"))
            self._client.set_tag(run_id, RECORD_TAG, record)
        elif current:
            for name in studies - copies[current].keys():
                self._client.set_tag(current, name, "true")
        return bool(score)

    def _send(self, key: str, score: Score, tags: dict[str, str]) -> str:
        """Create an MLflow run, and return its id."""
        plan, client, folder = self._plan, self._client, self._workspace.run(key)
        result = score.result
        spec = plan.as_trained(key, result.trial if result else None)
        ended = int(1000 * (folder.result_file if result else folder.path).stat().st_mtime)
        began = ended - int(1000 * result.seconds) if result else ended
        # Test scores are left out where they would tempt someone to choose by them.
        show_scores = result and key not in plan.trials and key not in plan.superseded
        curves = self._scorer.curves(key) if show_scores else {}
        points = [{k: v for k, v in each.items() if k not in curves} for each in folder.history()]
        for name, curve in curves.items():
            points += [{"step": step, name: value} for step, value in curve.items()]
        if result:
            if show_scores:
                points.append({"step": result.selected_step, **score.metrics})
            tags |= _flattened(result.model_dump(exclude={"format"}, exclude_none=True))
            if score.flags:
                tags["flags"] = "; ".join(score.flags)
            if result.commit:
                tags["mlflow.source.git.commit"] = result.commit
        else:
            tags["cause"] = score.cause[:1000]

        run = client.create_run(self._experiment, began, {ORIGIN_TAG: self._origin}, key)
        run_id: str = run.info.run_id
        client.log_batch(
            run_id,
            metrics=[
                Metric(name, value, ended, int(point["step"]))
                for point in points
                for name, value in point.items()
                if name != "step"
            ],
            params=[Param(name, value) for name, value in _flattened(_parameters(spec))],
            tags=[RunTag(name, value) for name, value in tags.items()],
        )
        files = (folder.spec_file, folder.result_file, folder.history_file, folder.predictions_file)
        for file in filter(Path.exists, files):
            client.log_artifact(run_id, str(file))
        client.set_terminated(run_id, "FINISHED" if result else "FAILED", ended)
        return run_id


def _connect(workspace: Workspace, origin: str) -> tuple[MlflowClient, str]:
    """A client and the experiment's id. Creates mlflow.db and the experiment if need be."""
    uri, artifacts = os.environ.get("MLFLOW_TRACKING_URI"), None
    if not uri:
        database = (workspace.root / "mlflow.db").absolute()
        if not database.exists():
            _create_database(database)
        # A relative path, because a URI would end at a question mark in a folder's name.
        uri = f"sqlite:///{os.path.relpath(database)}"
        artifacts = database.with_name("mlruns").as_uri()
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(EXPERIMENT)
    if experiment and experiment.lifecycle_stage == "deleted":
        raise UserError(f"its experiment {EXPERIMENT} is deleted; restore it, or run `mlflow gc`")
    if experiment:
        earlier = experiment.artifact_location
        if artifacts and earlier != artifacts and earlier.endswith("/mlruns"):
            _update_paths(database, earlier, artifacts, origin)
        return client, experiment.experiment_id
    # Without this tag, the interface opens on its pages for language-model traces.
    tags = {"mlflow.experimentKind": "custom_model_development"}
    return client, client.create_experiment(EXPERIMENT, artifacts, tags)


def _update_paths(database: Path, earlier: str, artifacts: str, origin: str) -> None:
    """After the folder has moved. MLflow stores absolute paths, and has no API to change them."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": earlier, "new": artifacts},
            )
        connection.execute("UPDATE tags SET value = ? WHERE key = ?", (origin, ORIGIN_TAG))


def _create_database(database: Path) -> None:
    """Set it up in memory, then write it out whole.

    On disk, each of MLflow's migrations waits for the disk, and an interruption ruins the file.
    """
    name = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(name, uri=True)) as memory:
        MlflowClient(f"sqlite:///{name}&uri=true").search_experiments()
        with atomic(database) as stream:
            stream.write(memory.serialize())


def _parameters(spec: RunSpec) -> dict[str, Any]:
    """A run's settings, under the names that a study file uses."""
    dumped = spec.model_dump(mode="json", exclude_none=True)
    return {
        "algorithm": spec.algorithm_name,
        "labels": spec.split.labels,
        "seed": spec.seed,
        "dataset": dumped["split"]["dataset"],
        "split": dumped["split"]["options"],
        "backbone": dumped["backbone"],
        "training": dumped["training"],
        dumped["views"].pop("modality"): dumped["views"],
        "pretraining": spec.pretraining,
        "generation": spec.generation,
        "per_algorithm": {_valid_key(part.name): part.settings for part in spec.algorithm},
    }


def _valid_key(name: str) -> str:
    """MLflow allows no plus sign in a key."""
    return name.replace("+", "_")


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in tree.items():
        if value is None or name in PRIVATE:
            continue
        # Keys that MLflow would refuse, such as a dataset's text replacements, stay in the value.
        if isinstance(value, Mapping) and all(re.fullmatch(r"[\w-]+", key) for key in value):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", str(value)

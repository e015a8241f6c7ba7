"""Copying run records to MLflow. The files stay the record, so a sync can always be repeated."""

import dataclasses
import getpass
import logging
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from semibench.analysis.diagnostics import Curve
from semibench.analysis.scores import Score, Scorer
from semibench.common.errors import UserError
from semibench.common.files import lock, value_digest
from semibench.study.plan import Plan, RunSpec
from semibench.study.run_folder import RunFolder
from semibench.study.settings import ID_LENGTH
from semibench.study.workspace import Workspace

# Studies share runs, so there is one experiment, and a tag for each study that uses a run.
EXPERIMENT = "semibench"
RECORD_TAG = "semibench.record"
# Which user's folder a copy came from. On a shared server, others may have trained the same run.
ORIGIN_TAG = "semibench.origin"
MOST_SEARCHES = 30
# An address can hold a token.
PRIVATE = ("downloads", "download")


class Copy(NamedTuple):
    run_id: str
    tags: dict[str, str]


def sync(plan: Plan, workspace: Workspace, keys: Iterable[str] | None = None) -> int:
    """Bring MLflow up to date with the finished and failed runs. Returns how many were sent."""
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    # By default MLflow spends many minutes on each request to a server that is down or hangs.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    keys = [key for key in keys or plan.runs if workspace.run(key).outcome]
    scorer = Scorer(plan, workspace)
    with lock(workspace.scratch / "mlflow"):
        client, experiment = _connect(workspace)
        tracked = _tracked(client, experiment, keys)
        return sum(
            _update(client, experiment, plan, key, workspace.run(key), scorer, tracked[key])
            for key in keys
        )


def _update(
    client: MlflowClient,
    experiment: str,
    plan: Plan,
    key: str,
    folder: RunFolder,
    scorer: Scorer,
    copies: list[Copy],
) -> bool:
    """Leave MLflow with exactly one complete copy of this record, and say whether it was sent."""
    origin = _origin(folder.path.parent)
    state = folder.result().id if folder.finished else f"failed in {origin}"
    copies = [
        c for c in copies if c.tags.get(ORIGIN_TAG) == origin or c.tags.get(RECORD_TAG) == state
    ]
    tags = {f"study.{_plain(plan.name)}": "true"}
    tags |= {k: v for copy in copies for k, v in copy.tags.items() if k.startswith("study.")}
    current = next((copy for copy in copies if copy.tags.get(RECORD_TAG) == state), None)
    score = None if current else scorer.score(key)
    if score and not (score.result or (score.status == "failed" and folder.outcome == "failed")):
        return False
    for copy in copies:  # interrupted, from an earlier attempt, or made twice by a repeated request
        if copy is not current:
            client.delete_run(copy.run_id)
    if current:
        for name in tags.keys() - current.tags.keys():
            client.set_tag(current.run_id, name, "true")
    if score:
        curves = scorer.curves(key) if score.result else {}
        if key in plan.trials or key in plan.superseded:  # test errors would invite choosing
            score, curves = dataclasses.replace(score, metrics={}), {}
        run_id = _send(client, experiment, plan, key, folder, score, curves, tags, origin)
        client.set_tag(run_id, RECORD_TAG, state)  # last, so it marks a complete copy
    return bool(score)


def _origin(runs: Path) -> str:
    return value_digest([getpass.getuser(), str(runs.resolve())])[:ID_LENGTH]


def _connect(workspace: Workspace) -> tuple[MlflowClient, str]:
    uri, artifacts = os.environ.get("MLFLOW_TRACKING_URI"), None
    if not uri:
        database = (workspace.root / "mlflow.db").absolute()
        if not database.exists():
            _create_database(database)
        uri, artifacts = _address(database), database.with_name("mlruns").as_uri()
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(EXPERIMENT)
    if experiment and experiment.lifecycle_stage == "deleted":
        raise UserError(f"its experiment {EXPERIMENT} is deleted; restore it, or run `mlflow gc`")
    if experiment:
        earlier = experiment.artifact_location
        if artifacts and earlier != artifacts and earlier.endswith("/mlruns"):
            _follow_move(database, earlier, artifacts, _origin(workspace.run("").path))
        return client, experiment.experiment_id
    # Without this tag, the interface opens on its pages for language-model traces.
    tags = {"mlflow.experimentKind": "custom_model_development"}
    return client, client.create_experiment(EXPERIMENT, artifacts, tags)


def _address(database: Path) -> str:
    """Relative, since an address cannot hold every folder's name: it ends at a question mark."""
    return f"sqlite:///{os.path.relpath(database)}"


def _follow_move(database: Path, earlier: str, artifacts: str, origin: str) -> None:
    """MLflow stores absolute paths, and has no call that changes them."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": earlier, "new": artifacts},
            )
        connection.execute("UPDATE tags SET value = ? WHERE key = ?", (origin, ORIGIN_TAG))


def _create_database(database: Path) -> None:
    """Under another name first, because a database whose set-up was cut short is unusable."""
    partial = database.with_name(f"{database.name}.{os.getpid()}.partial")
    MlflowClient(_address(partial)).search_experiments()
    partial.replace(database)


def _tracked(client: MlflowClient, experiment: str, keys: list[str]) -> dict[str, list[Copy]]:
    """MLflow's runs by name. A few are asked for one by one, and many are picked from them all."""
    filters = [f"run_name = '{key}'" for key in keys] if len(keys) <= MOST_SEARCHES else [""]
    found = defaultdict(list)
    for condition in filters:
        token = None
        while True:
            page = client.search_runs([experiment], condition, page_token=token)
            for run in page:
                own = {
                    k: v for k, v in run.data.tags.items() if k.startswith(("study.", "semibench."))
                }
                found[run.info.run_name].append(Copy(run.info.run_id, own))
            if not (token := page.token):
                break
    return found


def _send(
    client: MlflowClient,
    experiment: str,
    plan: Plan,
    key: str,
    folder: RunFolder,
    score: Score,
    curves: Mapping[str, Curve],
    tags: dict[str, Any],
    origin: str,
) -> str:
    result = score.result
    spec = plan.as_trained(key, result.trial if result else None)
    ended = int(1000 * (folder.result_file if result else folder.path).stat().st_mtime)
    began = ended - int(1000 * result.seconds) if result else ended
    points = [{k: v for k, v in each.items() if k not in curves} for each in folder.history()]
    for name, curve in curves.items():
        points += [{"step": step, name: value} for step, value in curve.items()]
    if result:
        points.append({"step": result.selected_step, **score.metrics})
        tags = tags | dict(_flattened(result.model_dump(exclude={"format"}, exclude_none=True)))
        if score.flags:
            tags["flags"] = "; ".join(score.flags)
        if result.commit:
            tags["mlflow.source.git.commit"] = result.commit
    else:
        tags = tags | {"cause": score.cause[:1000]}

    run_id: str = client.create_run(experiment, began, {ORIGIN_TAG: origin}, key).info.run_id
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
    for file in (
        folder.spec_file,
        folder.result_file,
        folder.history_file,
        folder.predictions_file,
    ):
        if file.exists():
            client.log_artifact(run_id, str(file))
    client.set_terminated(run_id, "FINISHED" if result else "FAILED", ended)
    return run_id


def _parameters(spec: RunSpec) -> dict[str, Any]:
    """The spec under the names that a study file uses."""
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
        "per_algorithm": {_plain(part.name): part.settings for part in spec.algorithm},
    }


def _plain(name: str) -> str:
    """MLflow takes no plus sign in a key."""
    return name.replace("+", "_")


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in tree.items():
        if value is None or name in PRIVATE:
            continue
        # MLflow refuses odd keys, such as the texts that a dataset substitutes.
        if isinstance(value, Mapping) and all(re.fullmatch(r"[\w-]+", key) for key in value):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", str(value)

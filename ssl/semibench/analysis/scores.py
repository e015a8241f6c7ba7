"""Scoring runs' saved predictions. No other module compares them with the true labels."""

import base64
import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from semibench.analysis import diagnostics
from semibench.analysis.metrics import METRIC_TITLES, auroc, classification_metrics, recall_by_size
from semibench.common.errors import NewerFormat, UserError
from semibench.common.files import sealed_digest, verified_digest
from semibench.data.store import MANIFEST, TRUTH, Rows, read_truth, renumbered
from semibench.study.plan import Plan, RunSpec
from semibench.study.run_folder import Predictions, Result
from semibench.study.status import StudyStatus
from semibench.study.workspace import Workspace

ScoreStatus = Literal["done", "failed", "pending", "stale"]

# Raise it when metrics or flags change, so that cached scores are computed again.
VERSION = 2
METRICS = ["error", "best_checkpoint_error", *list(METRIC_TITLES)[1:]]


@dataclass(frozen=True)
class Score:
    status: ScoreStatus
    cause: str = ""
    result: Result | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    test_size: int | None = None
    # Which test examples are wrong, eight to a byte.
    packed_mistakes: bytes = b""

    @property
    def mistakes(self) -> NDArray[np.bool_]:
        packed = np.frombuffer(self.packed_mistakes, np.uint8)
        return np.unpackbits(packed, count=self.test_size).view(np.bool_)


class Scorer:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        self._status = StudyStatus(plan, workspace)
        self._verified, self._sealed = cache(_verified), cache(_sealed)
        self._task_labels = lru_cache(maxsize=8)(_task_labels)

    def score(self, key: str) -> Score:
        spec, folder = self._plan.runs[key], self._workspace.run(key)
        if not folder.finished:
            status, cause, _ = self._status.unfinished_status(key)
            return Score("failed" if status == "failed" else "pending", cause or "not trained yet")
        try:
            return self._finished(key, spec, folder.result())
        except NewerFormat as error:
            return Score("pending", str(error))
        except (OSError, ValueError, KeyError, zipfile.BadZipFile, zlib.error):
            return Score("stale", f"its files are damaged; delete results/runs/{key}")

    def _finished(self, key: str, spec: RunSpec, result: Result) -> Score:
        digest, fault = self._verified(self._workspace.store(spec.dataset))
        if fault:
            return Score("pending", fault)
        if result.digests["data"] != digest or self._inputs_differ(spec, result):
            return Score("stale", f"trained on other data or weights; delete results/runs/{key}")
        # Scores are cached: reading a run's predictions takes 20 ms, and a study can have 20,000.
        file, stamp = self._workspace.scratch / "scores" / f"{key}.json", [VERSION, result.id]
        try:
            cached = json.loads(file.read_bytes())
        except (FileNotFoundError, ValueError):
            cached = {"stamp": None}
        if cached["stamp"] != stamp:
            cached = self._measure(key, result) | {"stamp": stamp}
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(cached))
        packed = base64.b64decode(cached["mistakes"])
        return Score(
            "done", "", result, cached["metrics"], cached["flags"], cached["test_size"], packed
        )

    def _measure(self, key: str, result: Result) -> dict[str, Any]:
        predictions, labels = self.load(key)
        truth = labels[predictions.rows]
        predicted = predictions.classes[predictions.steps.tolist().index(result.selected_step)]
        best = 100 * float((predictions.classes != truth).mean(axis=1).min())
        metrics = classification_metrics(truth, predicted) | {"best_checkpoint_error": best}
        metrics |= recall_by_size(truth, predicted, predictions.label_counts)
        if len(predictions.novelty):
            metrics["auroc"] = auroc(*np.split(predictions.novelty, [len(truth)]))
        return {
            "metrics": metrics,
            "flags": diagnostics.flags(truth, predicted, self._workspace.run(key).history()),
            "test_size": len(truth),
            "mistakes": base64.b64encode(np.packbits(predicted != truth).tobytes()).decode(),
        }

    def load(self, key: str) -> tuple[Predictions, Rows]:
        """A finished run's predictions, and the whole store's labels in the run's numbering."""
        predictions = Predictions.read(self._workspace.run(key).predictions_file)
        store = self._workspace.store(self._plan.runs[key].dataset)
        return predictions, self._task_labels(store, tuple(predictions.task_classes.tolist()))

    def curves(self, key: str) -> dict[str, diagnostics.Curve]:
        predictions, labels = self.load(key)
        return diagnostics.curves(predictions, self._workspace.run(key).history(), labels)

    def _inputs_differ(self, spec: RunSpec, result: Result) -> bool:
        """Whether weights or translations have been made again since the run, and differ."""
        folders = self._workspace.remakeable(spec)
        return any(self._sealed(at) not in (None, result.digests[k]) for k, at in folders.items())


def _task_labels(store: Path, classes: tuple[int, ...]) -> Rows:
    return renumbered(read_truth(store).labels, np.array(classes))


def _verified(store: Path) -> tuple[str | None, str]:
    """A store's digest, or else why it cannot be used."""
    if not store.exists():
        return None, "its dataset is not prepared, so it cannot be scored"
    try:
        return verified_digest(store, only=[TRUTH, MANIFEST]), ""
    except UserError:
        return None, f"data/prepared/{store.name} has changed since it was made; delete it"


def _sealed(folder: Path) -> str | None:
    return sealed_digest(folder) if folder.exists() else None

"""A run's folder: the plain files that are its record."""

import json
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from semibench.common.environment import LOG_VARIABLE
from semibench.common.files import atomic, is_locked, write_json, write_text
from semibench.study.settings import Settings, Stored

# Goes before the cause of a failure that a run has from the one before it in its chain.
EARLIER = "an earlier generation"

Point = dict[str, float]
# By the names of their settings in `execution`.
FastPath = Literal["compile", "cuda_graphs"]


class Result(Stored):
    """What a finished run observed. It holds no test score, because training cannot know one."""

    selected_step: int
    validation_error: float | None
    # The tuning trial whose settings it took.
    trial: str | None
    strong_view: str
    # Of what it read: `data`, and any `weights`, `pretraining`, `whitening`, `translation`,
    # `embedding` or `recruits`.
    digests: dict[str, str]
    seconds: float
    device: str
    precision: str
    # Those in use at its last step. A record with none is as earlier versions wrote and read it.
    fast_paths: tuple[FastPath, ...] = Field((), exclude_if=lambda paths: not paths)
    threads: int
    processes: int
    commit: str | None
    versions: dict[str, str]


class Heartbeat(Settings):
    """Where an unfinished run was last seen."""

    host: str
    log: str | None
    step: int = 0
    steps: int = 0
    seconds: float = 0
    # Whether it then stopped in good order.
    stopped: bool = False


@dataclass(frozen=True)
class Predictions:
    """Predicted classes for N test examples, at E evaluations, and some pseudo-labels."""

    rows: NDArray[np.int64]  # [N] rows of the prepared store
    steps: NDArray[np.int64]  # [E]
    classes: NDArray[np.int32]  # [E, N]
    # [4, M]: step, row, target class and whether it counted, for a sample at each log point.
    pseudo_labels: NDArray[np.int32]
    task_classes: NDArray[np.int64]  # [C] the store's numbers of the classes
    validation_rows: NDArray[np.int64]  # [V]
    validation_classes: NDArray[np.int32]  # [V] from the selected checkpoint
    label_counts: NDArray[np.int64]  # [C] in the labelled set
    # If the task leaves classes out, from the selected checkpoint: a score for each of the N test
    # examples, and then for each test example of those classes.
    novelty: NDArray[np.float32]

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    def write(self, path: Path) -> None:
        with atomic(path) as stream:
            np.savez_compressed(stream, **vars(self))


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.spec_file = path / "spec.json"
        self.history_file = path / "metrics.jsonl"
        self.checkpoint_files = (path / "checkpoint.pt", path / "previous-checkpoint.pt")
        self.heartbeat_file = path / "pulse.json"
        self.predictions_file = path / "predictions.npz"
        self.probabilities_file = path / "probabilities.npy"
        self.weights_file = path / "model.safetensors"
        self.card_file = path / "model.json"
        self.recruits_file = path / "recruits.npy"
        self.failure_file = path / "failure.json"
        # Written last, so a run is finished exactly when this file exists.
        self.result_file = path / "result.json"

    @property
    def finished(self) -> bool:
        return self.result_file.exists()

    @property
    def outcome(self) -> Literal["done", "failed"] | None:
        if self.finished:
            return "done"
        return "failed" if self.failure_file.exists() or self.killed else None

    def result(self) -> Result:
        return Result.read(self.result_file)

    @property
    def in_training(self) -> bool:
        return is_locked(self.result_file)

    @property
    def killed(self) -> bool:
        """Whether its last job ended without a word."""
        heartbeat = self.last_heartbeat()
        return bool(
            heartbeat and not heartbeat.stopped and not self.in_training and not self.finished
        )

    def size(self) -> int:
        with os.scandir(self.path) as files:
            return sum(file.stat().st_size for file in files)

    def heartbeat(self, **progress: float) -> None:
        own = {"host": socket.gethostname(), "log": os.environ.get(LOG_VARIABLE)}
        write_text(self.heartbeat_file, Heartbeat.parse(own | progress).model_dump_json())

    def last_heartbeat(self) -> Heartbeat | None:
        try:
            return Heartbeat.model_validate_json(self.heartbeat_file.read_bytes())
        except FileNotFoundError:
            return None

    def tidy(self) -> None:
        """Remove what only an unfinished run needs, the optimiser's state above all."""
        for file in (*self.checkpoint_files, self.heartbeat_file):
            file.unlink(missing_ok=True)

    def failure(self) -> str | None:
        if not self.failure_file.exists():
            return None
        return str(json.loads(self.failure_file.read_bytes())["cause"])

    @property
    def diverged(self) -> bool:
        """Whether it failed through its settings, so that another try would fail too."""
        return self.failure_file.exists() and json.loads(self.failure_file.read_bytes())["diverged"]

    def record_failure(self, cause: str, diverged: bool = False) -> None:
        write_json(self.failure_file, {"cause": cause, "diverged": diverged})

    def plot_data_file(self, product: str) -> Path:
        return self.path / f"{product}.npz"

    def history(self) -> list[Point]:
        """The log points so far, each with its `step`."""
        if not self.history_file.exists():
            return []
        # What follows the last line break is empty, or a line that is still being written.
        return [json.loads(line) for line in self.history_file.read_bytes().split(b"\n")[:-1]]

    def steps_logged(self) -> int:
        return int(max((point["step"] for point in self.history()), default=0))

    def restart_history(self, points: Sequence[Point]) -> None:
        write_text(self.history_file, "".join(json.dumps(point) + "\n" for point in points))

    def append_history(self, point: Point) -> None:
        with self.history_file.open("a") as stream:
            stream.write(json.dumps(point) + "\n")

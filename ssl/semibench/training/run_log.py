"""A run's results so far: its curves, its predictions and its best checkpoint."""

import math
from dataclasses import dataclass, field
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semibench.common.errors import Diverged
from semibench.study.run_folder import Point, Predictions
from semibench.training.trainer import StepRecord, Trainer

PSEUDO_LABELS_PER_POINT = 256


def _diverged(what: str, step: int) -> Diverged:
    return Diverged(f"{what} not finite at step {step}; try a lower training.learning_rate")


@dataclass
class RunLog:
    """Its fields are saved in checkpoints. They hold only plain data, so loading runs no code."""

    seconds: float = 0.0
    history: list[Point] = field(default_factory=list)
    # Each step's scalars since the last log point, still on the device.
    unlogged: list[dict[str, Tensor]] = field(default_factory=list)
    latest_pseudo_labels: list[Tensor] = field(default_factory=list)
    pseudo_labels: dict[int, Tensor] = field(default_factory=dict)
    evaluated_steps: list[int] = field(default_factory=list)
    test_classes: list[Tensor] = field(default_factory=list)
    selected_step: int = 0
    selected_error: float | None = None
    selected_probabilities: Tensor | None = None
    selected_validation: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int32))
    selected_novelty: Tensor = field(default_factory=lambda: torch.zeros(0))
    selected_weights: dict[str, Tensor] = field(default_factory=dict)

    def add(self, record: StepRecord) -> None:
        self.unlogged.append(record.scalars)
        if record.pseudo_labels is not None:
            batches = math.ceil(PSEUDO_LABELS_PER_POINT / record.pseudo_labels.shape[1])
            self.latest_pseudo_labels.append(record.pseudo_labels)
            del self.latest_pseudo_labels[:-batches]

    def to(self, device: torch.device) -> Self:
        self.unlogged = [{k: v.to(device) for k, v in step.items()} for step in self.unlogged]
        self.latest_pseudo_labels = [each.to(device) for each in self.latest_pseudo_labels]
        return self

    def check_finite(self, steps_done: int) -> None:
        if self.unlogged:
            finite = torch.stack([step["loss"] for step in self.unlogged]).isfinite().tolist()
            if not all(finite):
                raise _diverged("the loss is", steps_done - len(finite) + finite.index(False) + 1)

    def log(self, steps_done: int) -> Point:
        """Start a log point with each scalar's mean since the last one."""
        self.check_finite(steps_done)
        point: Point = {"step": steps_done}
        for name in dict.fromkeys(name for step in self.unlogged for name in step):
            values = [step[name] for step in self.unlogged if name in step]
            point[name] = torch.stack(values).mean().item()
        if self.latest_pseudo_labels:
            self.pseudo_labels[steps_done] = torch.cat(self.latest_pseudo_labels, 1).int().cpu()
        self.unlogged, self.latest_pseudo_labels = [], []
        self.history.append(point)
        return point

    def evaluate(self, trainer: Trainer) -> Point:
        """Store test predictions, and select this step if its validation error is the lowest yet.

        Without a validation set, the last step is selected.
        """
        split, step = trainer.context.split, trainer.steps_done
        probabilities, novelty = (each.cpu() for each in trainer.predict_with_novelty(split.test))
        if not probabilities.isfinite().all():
            raise _diverged("predictions are", step)
        self.evaluated_steps.append(step)
        self.test_classes.append(probabilities.argmax(1).int())
        if not len(split.validation):
            if step == trainer.total_steps:
                self._select(trainer, probabilities, novelty)
            return {}
        predicted = trainer.predict(split.validation).argmax(1).int().cpu()
        error = 100 * float((predicted.numpy() != split.validation_labels).mean())
        if self.selected_error is None or error < self.selected_error:
            self._select(trainer, probabilities, novelty)
            self.selected_error, self.selected_weights = error, evaluated_weights(trainer)
            self.selected_validation = predicted
        return {"validation_error": error}

    def _select(self, trainer: Trainer, probabilities: Tensor, novelty: Tensor) -> None:
        self.selected_step, self.selected_probabilities = trainer.steps_done, probabilities
        if len(unseen := trainer.context.split.unseen):
            _, of_unseen = trainer.predict_with_novelty(unseen)
            self.selected_novelty = torch.cat([novelty, of_unseen.cpu()])

    def predictions(self, trainer: Trainer) -> Predictions:
        split = trainer.context.split
        samples = [F.pad(each, (0, 0, 1, 0), value=k) for k, each in self.pseudo_labels.items()]
        return Predictions(
            pseudo_labels=torch.cat([torch.zeros(4, 0, dtype=torch.int32), *samples], 1).numpy(),
            task_classes=split.classes,
            validation_rows=split.validation,
            validation_classes=self.selected_validation.numpy(),
            label_counts=trainer.algorithm.task.label_counts.long().numpy(),
            novelty=self.selected_novelty.numpy(),
            rows=split.test,
            steps=torch.tensor(self.evaluated_steps).numpy(),
            classes=torch.stack(self.test_classes).numpy(),
        )


def evaluated_weights(trainer: Trainer) -> dict[str, Tensor]:
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in trainer.evaluated.state_dict().items()
    }

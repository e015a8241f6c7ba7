"""Grouping a study's scores into experiments: one algorithm on one task, over all seeds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semibench.analysis.ranks import BASELINE, SUPERVISED_ONLY
from semibench.analysis.scores import Score
from semibench.study.plan import Cell, task_title

# The fields of a cell that identify its task.
TASK = ["part", "protocol", "dataset", "labels", "backbone", "variant"]


@dataclass(eq=False)
class Experiment:
    # One of each for every seed.
    cells: list[Cell]
    scores: list[Score]
    # On the same task: `supervised`, and for a remedy the algorithm that it builds on.
    baseline: "Experiment | None" = None
    base: "Experiment | None" = None

    @property
    def cell(self) -> Cell:
        return self.cells[0]

    @property
    def algorithm(self) -> str:
        return self.cell.algorithm

    @property
    def task(self) -> tuple[Any, ...]:
        return tuple(getattr(self.cell, name) for name in TASK)

    @property
    def title(self) -> str:
        return task_title(*map(str, self.task[2:]))

    @property
    def done(self) -> int:
        return sum(score.status == "done" for score in self.scores)

    @property
    def complete(self) -> bool:
        return self.done == len(self.scores)

    @property
    def progress(self) -> str:
        """What a table shows in place of the mean while runs are missing."""
        return "" if self.complete else f"{self.done} of {len(self.scores)} runs"

    def values(self, metric: str = "error") -> list[float]:
        return [score.metrics.get(metric, math.nan) for score in self.scores]

    def mean(self, metric: str = "error") -> float:
        """NaN if a seed is unfinished: runs rarely fail at random, so the rest would be biased."""
        return math.fsum(self.values(metric)) / len(self.scores)

    def std(self, metric: str = "error") -> float:
        return float(np.std(self.values(metric), ddof=1)) if len(self.scores) > 1 else math.nan


def experiments_of(cells: Iterable[Cell], scores: Mapping[str, Score]) -> list[Experiment]:
    """Task by task, each linked to the experiments that it is compared with."""
    tasks: dict[tuple[Any, ...], dict[str, Experiment]] = defaultdict(dict)
    for cell in cells:
        task = tasks[tuple(getattr(cell, name) for name in TASK)]
        experiment = task.setdefault(cell.algorithm, Experiment([], []))
        experiment.cells.append(cell)
        experiment.scores.append(scores[cell.run])
    for task in tasks.values():
        for each in task.values():
            if each.algorithm not in SUPERVISED_ONLY:
                each.baseline, each.base = task.get(BASELINE), task.get(each.cell.base or "")
    return [each for task in tasks.values() for each in task.values()]


def grouped(
    experiments: Iterable[Experiment], *fields: str
) -> dict[tuple[Any, ...], list[Experiment]]:
    """By fields of their cells, in order of first appearance."""
    groups = defaultdict(list)
    for each in experiments:
        groups[tuple(getattr(each.cell, name) for name in fields)].append(each)
    return dict(groups)


def mean_over_datasets(experiments: Iterable[Experiment], metric: str = "error") -> float:
    """Each dataset has the same weight, however many tasks it has."""
    datasets = grouped(experiments, "dataset").values()
    return float(np.mean([np.mean([each.mean(metric) for each in own]) for own in datasets]))


def measured(metrics: Iterable[str], experiments: Sequence[Experiment]) -> list[str]:
    """The metrics for which any of the experiments has a mean."""
    return [each for each in metrics if not all(math.isnan(e.mean(each)) for e in experiments)]


def flag_counts(experiments: Iterable[Experiment]) -> str:
    scores = [score for each in experiments for score in each.scores]
    counts = Counter(flag for score in scores for flag in score.flags)
    return "; ".join(f"{flag} in {count} of {len(scores)}" for flag, count in counts.items())


def missing_runs_note(experiments: Iterable[Experiment]) -> list[str]:
    names = dict.fromkeys(each.algorithm for each in experiments if not each.complete)
    return [f"Left out where runs are missing: {', '.join(names)}."] if names else []

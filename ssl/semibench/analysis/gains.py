"""Every gain that a report shows, with verdicts that allow for the number of comparisons."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semibench.analysis.experiments import (
    TASK,
    Experiment,
    flag_counts,
    grouped,
    mean_over_datasets,
)
from semibench.analysis.ranks import SUPERVISED_ONLY
from semibench.analysis.scores import METRICS
from semibench.analysis.statistics import GainEstimate, holm, verdict

GAIN_COLUMNS = ["gain", "gain_low", "gain_high", "p_adjusted", "verdict"]
# A row of summary.csv or findings.csv, or its `GAIN_COLUMNS` alone.
GainRow = dict[Any, Any]


class Gains:
    """A report makes up to four families of tests, which share its 5% error rate equally.

    They are gains on single tasks, mean gains over several tasks, gains of remedies over their
    base algorithms, and rank tests. Within a family of gains, Holm's method adjusts the p-values.
    """

    def __init__(self, experiments: Sequence[Experiment], has_rank_tests: bool) -> None:
        self._experiments = experiments
        self._remedies = [dataclasses.replace(e, baseline=e.base) for e in experiments if e.base]
        self._paired = {each: _paired(each) for each in (*experiments, *self._remedies)}
        # The tasks that have something to compare, and their number by part and protocol.
        self._tasks = {each.task for each in experiments if each.baseline}
        self._task_counts = Counter(task[:2] for task in self._tasks)
        has_means = any(count > 1 for count in self._task_counts.values())
        self.families = 1 + has_means + bool(self._remedies) + has_rank_tests

    @cached_property
    def remedies(self) -> list[tuple[list[Experiment], GainRow]]:
        """Each remedy against its base: over all tasks of a part, and then on each."""
        pools = grouped(self._remedies, "part", "protocol", "algorithm").values()
        groups = [*(each for each in pools if len(each) > 1), *([each] for each in self._remedies)]
        return list(zip(groups, self._test_family(groups), strict=True))

    @cached_property
    def summary(self) -> dict[Experiment, GainRow]:
        """The rows of summary.csv."""
        tested = self._test_family([[each] for each in self._experiments])
        return {
            each: dict(zip(TASK, each.task, strict=True))
            | {"algorithm": each.algorithm, "seeds": len(each.cells), "done": each.done}
            | {"mean": each.mean(), "std": each.std()}
            | columns
            | {"wins": (gain := self._paired[each]) and int((gain.by_seed > 0).sum())}
            | {name: each.mean(name) for name in METRICS[1:]}
            | {"flags": flag_counts([each])}
            for each, columns in zip(self._experiments, tested, strict=True)
        }

    @cached_property
    def findings(self) -> pd.DataFrame:
        """findings.csv: each algorithm's gain on a part's one task, or its mean over several."""
        compared = (each for each in self._experiments if each.task in self._tasks)
        groups = grouped(compared, "part", "protocol", "algorithm")
        pools = {key: own for key, own in groups.items() if self._task_counts[key[:2]] > 1}
        means = dict(zip(pools, self._test_family(list(pools.values())), strict=True))
        rows = []
        for (part, protocol, algorithm), own in groups.items():
            gain = means.get((part, protocol, algorithm), self.summary[own[0]])
            verdicts = Counter(self.summary[each]["verdict"] for each in own)
            scope = scope_of(own[0], self._task_counts[part, protocol])
            rows.append(
                [part, protocol, scope, algorithm, len(own), mean_over_datasets(own)]
                + [gain[name] for name in GAIN_COLUMNS]
                + [verdicts["helps"], verdicts["hurts"], flag_counts(own)]
            )
        columns = ["part", "protocol", "scope", "algorithm", "tasks", "mean", *GAIN_COLUMNS]
        return pd.DataFrame(rows, columns=[*columns, "helps_in", "hurts_in", "flags"])

    def _test_family(self, groups: Sequence[Sequence[Experiment]]) -> list[GainRow]:
        """The `GAIN_COLUMNS` of each group's mean gain.

        Unfinished comparisons count as tests too, so that finishing them cannot undo a verdict.
        """
        # Parts share runs, and a comparison of the same runs counts once.
        keys = [_runs_compared(group) for group in groups]
        gains = {key: self._pooled(group) for key, group in zip(keys, groups, strict=True) if key}
        adjusted = holm([each.p_value() if each else 1.0 for each in gains.values()])
        p_values = dict(zip(gains, (self.families * adjusted).clip(max=1), strict=True))
        rows = []
        for key, group in zip(keys, groups, strict=True):
            row: GainRow = dict.fromkeys(GAIN_COLUMNS, math.nan)
            if gain := gains.get(key):
                mean, margin = gain.mean, gain.margin()
                row |= {"gain": mean, "gain_low": mean - margin, "gain_high": mean + margin}
                row |= {"p_adjusted": p_values[key], "verdict": verdict(mean, p_values[key])}
            elif not all(each.complete for each in group):
                row["verdict"] = "incomplete"
            else:
                row["verdict"] = "" if group[0].algorithm in SUPERVISED_ONLY else "no baseline"
            rows.append(row)
        return rows

    def _pooled(self, group: Sequence[Experiment]) -> GainEstimate | None:
        datasets = grouped((each for each in group if each.baseline), "dataset").values()
        gains: list[list[Any]] = [[self._paired[each] for each in own] for own in datasets]
        return GainEstimate.pooled(gains) if all(map(all, gains)) else None


def scope_of(first: Experiment, tasks: int) -> str:
    return f"mean over {tasks} settings" if tasks > 1 else first.title


def _paired(experiment: Experiment) -> GainEstimate | None:
    baseline = experiment.baseline
    if not (baseline and baseline.complete and experiment.complete):
        return None
    mistakes = (np.stack([s.mistakes for s in each.scores]) for each in (baseline, experiment))
    return GainEstimate.paired(*mistakes)


def _runs_compared(group: Sequence[Experiment]) -> tuple[str, ...]:
    return tuple(c.run for each in group if each.baseline for c in each.baseline.cells + each.cells)

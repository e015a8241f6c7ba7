"""What `plan`, `status` and `rank` print."""

import itertools
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from semibench.cli.terminal import MOST_TASKS_SHOWN, console, show_table
from semibench.study.plan import Plan, task_title
from semibench.study.status import RunState

MAX_RUNS_PER_CAUSE = 3
RANK_COLUMNS = {
    "friedman_rank": ".2f",
    "final_rank": "g",
    "mean_error": ".2f",
    "mean_accuracy": ".2f",
    "worse_than_supervised": "g",
}


def show_plan(plan: Plan, states: Mapping[str, RunState]) -> None:
    titles = [task_title(c.dataset, str(c.labels), c.backbone, c.variant) for c in plan.cells]
    by_algorithm = len(set(titles)) <= MOST_TASKS_SHOWN and len(plan.chapters) == 1
    tables: dict[str, dict[str, list[RunState]]] = defaultdict(lambda: defaultdict(list))
    for cell, title in zip(plan.cells, titles, strict=True):
        heading, line = (title, cell.algorithm) if by_algorithm else (cell.part, title)
        tables[heading][line].append(states[cell.run])
    for heading, table in tables.items():
        lines = [
            (name, len(runs), sum(run.status == "done" for run in runs), f"{runs[0].steps:,}")
            for name, runs in table.items()
        ]
        show_table(
            ["algorithm" if by_algorithm else "task", "runs", "done", "steps"], lines, heading
        )
    left = [run for run in states.values() if run.status != "done"]
    console.print(
        f"\n{len(states):,} runs: {len(states) - len(left):,} done, {len(left):,} to train."
    )
    if parents := states.keys() - plan.reported:
        steps = sum(states[key].steps for key in parents)
        console.print(
            f"{len(parents):,} of them ({steps:,} steps) are pretraining, tuning trials or earlier "
            "generations, which other runs need."
        )
    _show_cost(left)


def _show_cost(left: Sequence[RunState]) -> None:
    timed = [run for run in left if run.seconds_left is not None]
    if timed:
        hours = sum((run.seconds_left or 0) * run.gpus for run in timed) / 3600
        sizes = [run.megabytes for run in left if run.megabytes is not None]
        disk = f", and {len(sizes):,} need {sum(sizes) / 1000:,.2f} GB of disk" if sizes else ""
        console.print(
            f"At the speed measured so far, {len(timed):,} runs need {hours:,.2f} more GPU hours "
            f"(or hours of a CPU job){disk}.",
            soft_wrap=True,
        )
    if untimed := [run.steps for run in left if run.seconds_left is None]:
        console.print(
            f"{len(untimed):,} runs ({sum(untimed):,} steps) have no time estimate, because no "
            "similar run of this study has finished yet."
        )


def show_status(states: Sequence[RunState], command: Sequence[str]) -> None:
    """`command` is the one that runs this study."""
    counts = Counter(run.status for run in states)
    console.print(", ".join(f"{counts[k]:,} {k}" for k in ("done", "running", "failed", "pending")))
    running = [run for run in states if run.status == "running"]
    if running:
        console.print("\nRunning", style="bold")
    for run in running:
        left = f", {timedelta(seconds=round(run.seconds_left))} left" if run.seconds_left else ""
        console.print(
            f"{run.run}: step {run.step:,} of {run.steps:,}{left}, {run.cause}", soft_wrap=True
        )
        if run.log:
            console.print(f"  log: {run.log}", soft_wrap=True)
    causes = defaultdict(list)
    for run in states:
        if run.status == "failed":
            causes[run.cause].append(run)
    for cause, runs in causes.items():
        console.print(f"\nFailed: {cause}", style="bold", soft_wrap=True)
        for run in runs[:MAX_RUNS_PER_CAUSE]:
            console.print(run.run + (f"\n  log: {run.log}" if run.log else ""), soft_wrap=True)
        if rest := runs[MAX_RUNS_PER_CAUSE:]:
            console.print(f"and {len(rest):,} more; --json lists them all")
    if causes:
        first = next(iter(causes.values()))[0].run
        again = shlex.join([*command, "--run", first])
        console.print(f"\nTo retry one run (omit --run to retry all): {again}", soft_wrap=True)
    console.print()
    _show_cost([run for run in states if run.status != "done"])


def show_ranks(rows: Sequence[Mapping[str, Any]], groups: Sequence[str]) -> None:
    def title(row: Mapping[str, Any]) -> str:
        return ", ".join(f"{name} {row[name]}" for name in groups if row.get(name))

    for name, group in itertools.groupby(rows, title):
        own = list(group)
        columns = {name: style for name, style in RANK_COLUMNS.items() if name in own[0]}
        lines = [
            [
                row["algorithm"],
                *("" if row[k] is None else format(row[k], s) for k, s in columns.items()),
            ]
            for row in own
            if not row["missing"]
        ]
        show_table(["algorithm", *(each.replace("_", " ") for each in columns)], lines, name)
        if (first := own[0])["friedman_p"] is not None:
            console.print(
                f"Friedman's test, {first['settings']} settings: p = {first['friedman_p']:.2g}. "
                f"Nemenyi's critical difference: {first['critical_difference']:.2f}."
            )
        for row in own:
            if row["missing"]:
                console.print(
                    f"{row['algorithm']} is not ranked; it lacks {', '.join(row['missing'])}."
                )

"""Writing results/STUDY: the CSV files, the page, and the tables and figures of `exhibits/`."""

import dataclasses
from collections import defaultdict
from pathlib import Path

import pandas as pd

from semibench.analysis.exhibits import IN_EVERY_REPORT, KINDS, Item
from semibench.analysis.exhibits.findings import findings, remedies
from semibench.analysis.exhibits.per_task import MOST_TASK_FIGURES, task_sections
from semibench.analysis.experiments import TASK
from semibench.analysis.figures import style
from semibench.analysis.pages import render
from semibench.analysis.results import Results
from semibench.analysis.scores import METRICS
from semibench.analysis.text_tables import TextTable, write_frame
from semibench.common.files import lock, write_json, write_text
from semibench.study.plan import Plan
from semibench.study.report_folder import INVENTORY, claim_report_folder, options_of
from semibench.study.settings.exhibit import Benchmark
from semibench.study.workspace import Workspace

# Columns of runs.csv, each with the field of a run's `Result` that it shows.
RESULT_COLUMNS = {
    "validation_error": "validation_error",
    "selected_step": "selected_step",
    "strong_view": "strong_view",
    "arithmetic": "precision",
}


def write_report(plan: Plan, workspace: Workspace) -> Path:
    """Write the tables, figures and page, whatever state the runs are in. Returns the page."""
    with lock(workspace.results(plan.name)), style():
        folder, results = claim_report_folder(plan, workspace), Results(plan, workspace)
        _write_runs(results, folder / "runs.csv")
        _write_summaries(results, folder)
        headlines, tasks = list(findings(results)), list(task_sections(results))
        chapters = {
            name: [item for exhibit in exhibits for item in KINDS[exhibit.kind](exhibit, results)]
            for name, exhibits in results.exhibits.items()
        }
        over_bases = list(remedies(results))
        closing = [item for make in IN_EVERY_REPORT for item in make(results)]
        items: list[Item] = [*over_bases, *closing]
        items += [item for _, own in (*headlines, *tasks, *chapters.items()) for item in own]
        if not results.benchmarks:  # still write the table that a paper needs
            table = {"name": "errors", "title": plan.name, "of": results.parts, "ranks": False}
            items += KINDS["benchmark"](Benchmark.parse(table | {"kind": "benchmark"}), results)
        _write_items(items, folder, options_of(plan))
        page = render(
            "study",
            plan=plan,
            findings=headlines,
            remedies=over_bases,
            chapters=chapters,
            tasks=tasks,
            closing=closing,
            scores=results.scores,
            unfinished={k: score for k, score in results.scores.items() if score.status != "done"},
            has_published=any(each.published for each in results.benchmarks),
            expanded=len(tasks) <= MOST_TASK_FIGURES,
        )
        write_text(folder / "report.html", page)
    return folder / "report.html"


def _write_runs(results: Results, file: Path) -> None:
    rows = []
    for cell in results.plan.cells:
        score = results.scores[cell.run]
        rows.append(
            {name: getattr(cell, name) for name in ("dataset", "labels", "algorithm", "seed")}
            | {"status": score.status}
            | {name: score.metrics.get(name) for name in METRICS}
            | {name: getattr(cell, name) for name in TASK}
            | {"test_size": score.test_size}
            | {column: getattr(score.result, name, None) for column, name in RESULT_COLUMNS.items()}
            | {"flags": "; ".join(score.flags), "run": cell.run, "cause": score.cause}
        )
    write_frame(pd.DataFrame(rows, dtype=object), file)


def _write_summaries(results: Results, folder: Path) -> None:
    summary, found = results.gains.summary, results.gains.findings
    write_frame(pd.DataFrame(list(summary.values()), dtype=object), folder / "summary.csv")
    names = found["part"] + ": " + found["algorithm"]
    write_frame(found.assign(name=names), folder / "findings.csv")
    metrics: dict[str, dict[str, float]] = defaultdict(dict)
    for each in results.experiments:
        if each.complete:
            metrics[results.task_title(each)][each.algorithm] = round(each.mean(), 4)
    write_json(folder / "metrics.json", metrics)


def _write_items(items: list[Item], folder: Path, options: str) -> None:
    """Replace the tables and figures of the last report, and leave other files alone."""
    for name in (folder / INVENTORY).read_text().splitlines():
        for suffix in ("csv", "md", "tex") if name.startswith("tables/") else ("png", "pdf"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    write_text(folder / INVENTORY, "".join(f"{item.subfolder}/{item.name}\n" for item in items))
    (folder / "figures").mkdir(exist_ok=True)
    for item in items:
        if options and isinstance(item, TextTable):  # it may be pasted without the page
            item = dataclasses.replace(item, notes=[*item.notes, f"Made with {options}."])
        item.write(folder / item.subfolder)

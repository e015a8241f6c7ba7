"""Writing a study's results folder."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from semibench.analysis.exhibits import KINDS, provenance
from semibench.analysis.exhibits.cost import cost_by_algorithm
from semibench.analysis.exhibits.curves import task_picture
from semibench.analysis.exhibits.findings import JUDGEMENT, findings, judgement
from semibench.analysis.exhibits.remedies import remedies
from semibench.analysis.figures import SavedFigure, style
from semibench.analysis.metrics import TITLES
from semibench.analysis.pages import render
from semibench.analysis.results import Results
from semibench.analysis.tables import TASK, Entry, grouped, measured, runs_table
from semibench.analysis.text_tables import TextTable, number, with_spread, write_frame
from semibench.common.files import lock, write_json, write_text
from semibench.study.plan import Plan
from semibench.study.report_folder import (
    INVENTORY,
    OPTIONS_FILE,
    check_own,
    options_of,
    report_folder,
)
from semibench.study.settings.exhibit import Benchmark
from semibench.study.workspace import Workspace

# Each takes a second to draw, and a large study has its own exhibits.
MOST_TASK_PICTURES = 8
# Recall is balanced accuracy by another name.
SHOWN_METRICS = [each for each in TITLES if each not in ("error", "recall")]


@dataclass(frozen=True)
class TaskSection:
    entries: list[Entry]
    sheet: TextTable
    picture: SavedFigure | None


def write_report(plan: Plan, workspace: Workspace) -> Path:
    """Write the tables, figures and page, whatever state the runs are in. Returns the page."""
    with lock(workspace.results(plan.name)), style():
        folder, options = report_folder(plan, workspace), options_of(plan)
        check_own(folder)
        folder.mkdir(exist_ok=True)
        (folder / INVENTORY).touch()
        results = Results(plan, workspace)
        if options:
            write_text(folder / OPTIONS_FILE, f"{options}\n")
        else:
            (folder / OPTIONS_FILE).unlink(missing_ok=True)
        _write_numbers(results, folder)
        headlines, tasks = list(findings(results)), list(_tasks(results))
        over_bases = list(remedies(results))
        chapters = {
            name: [item for exhibit in exhibits for item in KINDS[exhibit.kind](exhibit, results)]
            for name, exhibits in results.exhibits.items()
        }
        closing = [
            provenance.tuning(results),
            cost_by_algorithm(results),
            provenance.datasets(results),
        ]
        items = [item for each in headlines for item in (each.sheet, each.picture)]
        items += [item for each in tasks for item in (each.sheet, each.picture)]
        items += [
            *_plain_errors(results),
            *over_bases,
            *closing,
            *(item for each in chapters.values() for item in each),
        ]
        _write_items([_marked(item, options) for item in items if item], folder / INVENTORY)
        page = render(
            "study",
            plan=plan,
            findings=headlines,
            remedies=over_bases,
            chapters=chapters,
            tasks=tasks,
            closing=filter(None, closing),
            scores=results.scores,
            unfinished={k: score for k, score in results.scores.items() if score.status != "done"},
            has_published=any(each.published for each in results.benchmarks),
            unfolded=len(tasks) <= MOST_TASK_PICTURES,
        )
        write_text(folder / "report.html", page)
    return folder / "report.html"


def _write_numbers(results: Results, folder: Path) -> None:
    comparisons = results.comparisons
    write_frame(runs_table(results.plan, results.scores), folder / "runs.csv")
    write_frame(comparisons.summary, folder / "summary.csv")
    found = comparisons.findings
    write_frame(
        found.assign(name=found["part"] + ": " + found["algorithm"]), folder / "findings.csv"
    )
    metrics: dict[str, dict[str, float]] = {}
    for entry in results.entries:
        if entry.complete:
            metrics.setdefault(_title(entry, results), {})[entry.cell.algorithm] = round(
                entry.mean(), 4
            )
    write_json(folder / "metrics.json", metrics)


def _title(entry: Entry, results: Results) -> str:
    return f"{entry.cell.part}: {entry.title}" if len(results.plan.chapters) > 1 else entry.title


def _tasks(results: Results) -> Iterator[TaskSection]:
    summary = iter(results.comparisons.summary.to_dict("records"))
    for position, entries in enumerate(grouped(results.entries, *TASK).values(), start=1):
        name, rows = f"task{position}-{entries[0].cell.dataset}-{entries[0].cell.labels}", []
        shown = measured(SHOWN_METRICS, entries)
        header = ["Algorithm", TITLES["error"], "Each seed", *JUDGEMENT]
        header += [*(TITLES[each] for each in shown), "Flags"]
        for entry, row in zip(entries, summary, strict=False):
            seeds = [
                number(each.metrics.get("error"), ".1f") or each.status for each in entry.scores
            ]
            cells = [row["algorithm"], with_spread(row["mean"], row["std"]), ", ".join(seeds)]
            metrics = [number(row[each], ".1f") for each in shown]
            rows.append([*cells, *judgement(row), *metrics, row["flags"]])
        drawn = position <= MOST_TASK_PICTURES and any(entry.done for entry in entries)
        picture = task_picture(name, entries, results) if drawn else None
        yield TaskSection(
            entries, TextTable(name, _title(entries[0], results), header, rows), picture
        )


def _plain_errors(results: Results) -> Iterable[TextTable | SavedFigure]:
    """The table that a paper needs, of algorithms by settings, unless the study has its own."""
    parts = tuple({cell.part: None for cell in results.plan.cells})
    table = Benchmark(
        kind="benchmark", name="errors", title=results.plan.name, of=parts, ranks=False
    )
    return () if results.benchmarks else KINDS[table.kind](table, results)


def _marked(item: TextTable | SavedFigure, options: str) -> TextTable | SavedFigure:
    """A table gets pasted without the page that says how it was made."""
    if options and isinstance(item, TextTable):
        return dataclasses.replace(item, notes=[*item.notes, f"Made with {options}."])
    return item


def _write_items(items: list[TextTable | SavedFigure], inventory: Path) -> None:
    """In place of those that the last report wrote, and of no other files."""
    folder = inventory.parent
    for name in inventory.read_text().splitlines():
        for suffix in ("csv", "md", "tex") if name.startswith("tables/") else ("png", "pdf"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    places = [folder / ("tables" if isinstance(item, TextTable) else "figures") for item in items]
    write_text(
        inventory, "".join(f"{at.name}/{i.name}\n" for at, i in zip(places, items, strict=True))
    )
    (folder / "figures").mkdir(exist_ok=True)
    for place, item in zip(places, items, strict=True):
        item.write(place)

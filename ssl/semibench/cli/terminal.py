"""What the commands show. Names and causes are printed as text, never read as markup."""

import csv
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from semibench.common.errors import ERROR_PREFIX, WARNING_PREFIX, warn_once
from semibench.common.job_logs import notices
from semibench.common.progress import bar_in_log, progress_bar
from semibench.study.plan import Plan, RunSpec, task_title
from semibench.study.report_folder import report_folder
from semibench.study.workspace import Workspace
from semibench.workflow.pending import pending_runs

POLL_SECONDS = 1
MOST_TASKS_SHOWN = 6
# Then even the logs may lack the cause.
NEARLY_FULL_BYTES = 2**20

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    if title:
        console.print(f"\n{title}", style="bold", soft_wrap=True)
    table = Table(
        *(Column(name, overflow="fold", no_wrap=name == "algorithm") for name in headers),
        box=box.SIMPLE_HEAD,
    )
    table.show_edge = False
    for row in rows:
        table.add_row(*map(str, row))
    console.print(table)


def say(lines: Iterable[str]) -> list[str]:
    said = list(lines)
    for line in said:
        console.print(line, soft_wrap=True)
    return said


@contextmanager
def training_progress(
    runs: Mapping[str, RunSpec], workspace: Workspace, logs: Path | None = None
) -> Iterator[None]:
    """A progress bar that follows the run folders, in whichever process or node they train.

    While another step is at work, the bar from its log is shown in place of this one.
    """
    left = {key: run.training.steps for key, run in runs.items() if not workspace.run(key).finished}
    if not left or not errors.is_terminal:
        yield
        return
    count, total = len(left), sum(left.values())
    began, finished = time.time(), threading.Event()

    def follow() -> None:
        with progress_bar("", total, " steps") as bar:
            bar.miniters, bar.smoothing = 0, 0.01  # runs log their steps in bursts
            while not finished.wait(POLL_SECONDS):
                for key in [key for key in left if workspace.run(key).finished]:
                    del left[key]
                to_do = sum(max(0, n - workspace.run(k).steps_logged()) for k, n in left.items())
                others = (
                    bar_in_log(log)
                    for log in (logs.glob("*/*.log") if logs else ())
                    if log.parent.name != "train" and log.stat().st_mtime > began
                )
                other = next(filter(None, others), None)
                bar.bar_format = other and "{desc}"
                bar.desc = other or f"{count - len(left)} of {count} runs"
                bar.update(total - to_do - bar.n)

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()


class Invocation:
    """What one invocation of the workflow wrote. Create it before the workflow starts."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._logs, self._results = workspace.logs(plan.name), report_folder(plan, workspace)
        self._before = self._modified()
        left = sum(not workspace.run(key).finished for key in pending_runs(plan, workspace))
        console.print(f"{plan.name}: {len(plan.runs)} runs, {left} to train")

    def show(self, failed: bool, shown_root: Path) -> bool:
        """Print the summary and any errors. Returns whether every run has a score."""
        written = [
            path for path, when in self._modified().items() if self._before.get(path) != when
        ]
        report = self._results / "report.html"
        complete = report in written and _show_summary(self._results)
        for line in notices(log for log in written if log.suffix == ".log"):
            if line.startswith(WARNING_PREFIX):  # planning may have given it already
                warn_once(line.removeprefix(WARNING_PREFIX))
            else:
                errors.print(line, soft_wrap=True)
        if failed and shutil.disk_usage(self._logs).free < NEARLY_FULL_BYTES:
            errors.print(
                f"{ERROR_PREFIX}the disk is full; make room, and run the same command again"
            )
        if failed or not complete:
            errors.print(
                f"The study is incomplete; see `semibench status`. Logs: {shown_root / self._logs}",
                soft_wrap=True,
            )
        if report in written:
            tables = shown_root / report.with_name("tables")
            say(["", f"Report: {shown_root / report}", f"CSV, Markdown and LaTeX: {tables}"])
        return complete and not failed

    def _modified(self) -> dict[Path, int]:
        paths = [*sorted(self._logs.rglob("*.log")), *self._results.glob("report.html")]
        return {path: path.stat().st_mtime_ns for path in paths}


def _show_summary(results: Path) -> bool:
    """Each task, or each part's finding if there are many. Returns whether no run is missing."""

    def read(name: str) -> list[dict[str, str]]:
        with (results / name).open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream))

    def numbers(row: dict[str, str], style: str, joint: str, *names: str) -> str:
        return joint.join(format(float(row[name]), style) for name in names if row.get(name))

    summary, tables = read("summary.csv"), defaultdict(list)
    for row in summary:
        title = task_title(row["dataset"], row["labels"], row["backbone"], row["variant"])
        tables[row["part"], title].append(row)
    if len(tables) > MOST_TASKS_SHOWN:
        tables.clear()
        for row in read("findings.csv"):
            tables[row["part"], f"{row['part']} ({row['protocol']}): {row['scope']}"].append(row)
    for (_, title), rows in tables.items():
        lines = [
            (
                row["algorithm"],
                numbers(row, ".2f", " ± ", "mean", "std"),
                numbers(row, "+.2f", "", "gain"),
                numbers(row, "+.1f", " to ", "gain_low", "gain_high"),
                "; ".join(filter(None, [row["verdict"], row["flags"]])),
            )
            for row in rows
        ]
        show_table(["algorithm", "test error (%)", "gain", "95% interval", "verdict"], lines, title)
    if any(
        row["verdict"] == "cannot tell"
        and float(row["gain_low"] or 0) * float(row["gain_high"] or 0) > 0
        for rows in tables.values()
        for row in rows
    ):
        console.print("\nEach interval stands alone; verdicts allow for the number of comparisons.")
    return all(row["done"] == row["seeds"] for row in summary)

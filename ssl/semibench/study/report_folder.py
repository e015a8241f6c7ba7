"""Which folder a study's report goes to, and whether it may be written there."""

import csv
import shlex
from pathlib import Path

from semibench.common.errors import UserError
from semibench.common.files import write_text
from semibench.study.plan import Plan
from semibench.study.workspace import Workspace

# Holds the `--set` options that a report was made with.
OPTIONS_FILE = "made-with.txt"
PARTIAL = "partial"
# Lists the tables and figures of the last report, and marks its folder as ours.
INVENTORY = ".written"
# The columns of runs.csv that identify a run's row.
ROW_KEY = ("part", "dataset", "labels", "backbone", "variant", "algorithm", "seed")


def options_of(plan: Plan) -> str:
    return shlex.join(word for each in plan.options for word in ("--set", each))


def report_folder(plan: Plan, workspace: Workspace) -> Path:
    """results/STUDY, or its `partial` folder if `--set` would drop rows of the report there."""
    folder = workspace.results(plan.name)
    if not (plan.options and (folder / INVENTORY).exists() and (folder / "runs.csv").exists()):
        return folder
    marker = folder / OPTIONS_FILE
    earlier = marker.read_text("utf-8").strip() if marker.exists() else ""
    if earlier == options_of(plan):
        return folder
    with (folder / "runs.csv").open(encoding="utf-8", newline="") as stream:
        shown = {_row_key(row) for row in csv.DictReader(stream)}
    wanted = {_row_key(cell.model_dump()) for cell in plan.cells}
    # Another `--set` may replace the tables of the last one, but not those of the study as written.
    is_narrower = wanted < shown if earlier else not wanted >= shown
    return folder / PARTIAL if is_narrower else folder


def claim_report_folder(plan: Plan, workspace: Workspace) -> Path:
    """Create the report's folder, and mark it as ours and as made with the plan's options."""
    folder = report_folder(plan, workspace)
    check_own(folder)
    folder.mkdir(exist_ok=True)
    (folder / INVENTORY).touch()
    if plan.options:
        write_text(folder / OPTIONS_FILE, f"{options_of(plan)}\n")
    else:
        (folder / OPTIONS_FILE).unlink(missing_ok=True)
    return folder


def check_own(folder: Path) -> None:
    """Refuse to overwrite files that semibench did not write."""
    for file in (folder / each for each in ("report.html", "runs.csv", "summary.csv")):
        if file.exists() and not (folder / INVENTORY).exists():
            raise UserError(
                f"{file} is not from semibench; move it, or give the study another `name`"
            )


def _row_key(row: dict[str, object]) -> tuple[str, ...]:
    """`write_csv` puts an apostrophe before text that looks like a spreadsheet formula."""
    return tuple(str(row.get(name)).removeprefix("'") for name in ROW_KEY)

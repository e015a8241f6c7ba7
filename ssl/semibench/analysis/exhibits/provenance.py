"""Tables of what a study ran on, and of what its tuning chose."""

import numpy as np

from semibench.analysis.results import Results
from semibench.analysis.tables import grouped
from semibench.analysis.text_tables import TextTable, number
from semibench.common.errors import UserError
from semibench.common.files import sealed_digest
from semibench.data.splits import Split
from semibench.data.store import read_manifest
from semibench.study import catalogue
from semibench.study.plan import RunSpec
from semibench.study.workspace import Workspace

SIZES = ["Classes", "Training", "Validation", "Test", "Test copies", "Digest"]


def datasets(results: Results) -> TextTable:
    """USB's Table 3, for any study."""
    rows: dict[tuple[str, ...], dict[str, None]] = {}
    for (dataset, protocol, _), own in grouped(
        results.entries, "dataset", "protocol", "part"
    ).items():
        run = results.plan.runs[own[-1].cell.run]
        known = catalogue.entries("datasets").get(dataset, {})
        origin = "USB's bundle" if run.dataset.reader == "usb" else "local files"
        if not run.dataset.content:
            origin = "original source" if run.dataset.downloads else "packaged"
        licence = (
            known.get("licence", "") if run.dataset.reader in (known.get("reader"), "usb") else ""
        )
        row = (dataset, protocol, *_sizes(run, results.workspace), origin, licence)
        rows.setdefault(row, {}).update(dict.fromkeys(str(each.cell.labels) for each in own))
    note = (
        "Counted in the prepared data; where a study sweeps the pool, at its last point. "
        "Test copies are the test examples that the dataset's own training part has too."
    )
    return TextTable(
        "datasets",
        "Data",
        ["Dataset", "Protocol", "Labels", *SIZES, "From", "Licence"],
        [[*row[:2], ", ".join(labels), *row[2:]] for row, labels in rows.items()],
        [note],
    )


def _sizes(run: RunSpec, workspace: Workspace) -> list[str]:
    store = workspace.store(run.dataset)
    try:
        digest = sealed_digest(store)
        split = Split.read(workspace.split(run.split), digest)
    except (FileNotFoundError, UserError):
        return ["not prepared"] + [""] * (len(SIZES) - 1)
    training = np.union1d(split.labelled, split.unlabelled)
    sizes = [*map(len, (split.classes, training, split.validation, split.test))]
    return [*(f"{size:,}" for size in (*sizes, read_manifest(store).test_copies)), digest[:8]]


def tuning(results: Results) -> TextTable | None:
    runs, workspace, rows = results.plan.runs, results.workspace, []
    for entry in results.entries:
        run, result = runs[entry.cell.run], entry.scores[0].result
        if not run.trials:
            continue
        diverged = sum(workspace.run(key).diverged for key in run.trials)
        choice = ["", "not chosen yet"]
        if result and result.trial:
            chosen = workspace.run(result.trial)
            error = chosen.result().validation_error if chosen.finished else None
            choice = [number(error), _changes(run, runs[result.trial])]
        counts = [len(run.trials), diverged, run.split.options.validation]
        rows.append([entry.title, entry.cell.algorithm, *map(str, counts), *choice])
    header = ["Task", "Algorithm", "Trials", "Diverged", "Validation examples"]
    note = "The validation set's labels come on top of the task's labels."
    header += ["Validation error (%)", "Chosen settings"]
    return TextTable("tuning", "Tuning", header, rows, [note]) if rows else None


def _changes(centre: RunSpec, trial: RunSpec) -> str:
    def settings(run: RunSpec) -> list[tuple[str, object]]:
        own = [pair for part in run.algorithm for pair in part.settings.items()]
        return [*run.training.model_dump().items(), *own]

    pairs = zip(settings(centre), settings(trial), strict=True)
    return ", ".join(f"{new[0]}={new[1]}" for old, new in pairs if old != new) or "as given"

"""Tables of a study's datasets, and of the settings that its tuning chose."""

from collections.abc import Iterator

import numpy as np

from semibench.analysis.experiments import grouped
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, number
from semibench.common.errors import UserError
from semibench.common.files import sealed_digest
from semibench.data.splits import Split
from semibench.data.store import read_manifest
from semibench.study import catalogue
from semibench.study.plan import RunSpec
from semibench.study.workspace import Workspace

SIZES = ["Classes", "Training", "Validation", "Test", "Test copies", "Digest"]


def datasets(results: Results) -> Iterator[TextTable]:
    """USB's Table 3, for any study."""
    labels: dict[tuple[str, ...], dict[str, None]] = {}  # by the rest of the row
    groups = grouped(results.experiments, "dataset", "protocol", "part")
    for (dataset, protocol, _), own in groups.items():
        run = results.plan.runs[own[-1].cell.run]
        known, reader = catalogue.entries("datasets").get(dataset, {}), run.dataset.reader
        origin = "USB's bundle" if reader == "usb" else "local files"
        if not run.dataset.content:
            origin = "original source" if run.dataset.downloads else "packaged"
        licence = known.get("licence", "") if reader in (known.get("reader"), "usb") else ""
        row = (dataset, protocol, *_sizes(run, results.workspace), origin, licence)
        labels.setdefault(row, {}).update(dict.fromkeys(str(each.cell.labels) for each in own))
    header = ["Dataset", "Protocol", "Labels", *SIZES, "From", "Licence"]
    rows = [[*row[:2], ", ".join(budgets), *row[2:]] for row, budgets in labels.items()]
    note = (
        "Counts are of the prepared data, at the last value of any sweep. "
        "Test copies are test examples that also occur in the dataset's training part."
    )
    yield TextTable("datasets", "Data", header, rows, [note])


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


def tuning(results: Results) -> Iterator[TextTable]:
    runs, workspace, rows = results.plan.runs, results.workspace, []
    for experiment in results.experiments:
        run, result = runs[experiment.cell.run], experiment.scores[0].result
        if not run.trials:
            continue
        diverged = sum(workspace.run(key).diverged for key in run.trials)
        choice = ["", "not chosen yet"]
        if result and result.trial:
            chosen = workspace.run(result.trial)
            error = chosen.result().validation_error if chosen.finished else None
            choice = [number(error), _changes(run, runs[result.trial])]
        counts = [len(run.trials), diverged, run.split.options.validation]
        rows.append([experiment.title, experiment.algorithm, *map(str, counts), *choice])
    header = ["Task", "Algorithm", "Trials", "Diverged", "Validation examples"]
    header += ["Validation error (%)", "Chosen settings"]
    note = "Tuning uses the validation set's labels in addition to the task's."
    if rows:
        yield TextTable("tuning", "Tuning", header, rows, [note])


def _changes(original: RunSpec, trial: RunSpec) -> str:
    def settings(run: RunSpec) -> list[tuple[str, object]]:
        own = [pair for part in run.algorithm for pair in part.settings.items()]
        return [*run.training.model_dump().items(), *own]

    pairs = zip(settings(original), settings(trial), strict=True)
    return ", ".join(f"{new[0]}={new[1]}" for old, new in pairs if old != new) or "as given"

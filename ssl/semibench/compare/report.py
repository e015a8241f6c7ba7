"""Writing a comparison's page and its lists."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from semibench.analysis.figures import SavedFigure, panels, style
from semibench.analysis.pages import render
from semibench.analysis.statistics import ALPHA
from semibench.analysis.text_tables import TextTable
from semibench.common.files import write_csv, write_json, write_text
from semibench.compare import messages
from semibench.compare.comparison import Comparison
from semibench.compare.user_dataset import UserDataset
from semibench.data.sources.decode import Decoder
from semibench.inference.predict import HEADER, prediction_rows

THUMBNAIL_SIDE, EXCERPT = 96, 200
MOST_COPIES_SHOWN = 20


@dataclass(frozen=True)
class ExamplePreview:
    id: str
    caption: str
    text: str = ""
    jpeg: bytes = b""


def write_results(
    comparison: Comparison, dataset: UserDataset, setting: Sequence[str], folder: Path
) -> None:
    """`setting` is what was found and chosen, in words."""
    examples, classes, verdict = dataset.examples, comparison.model.classes, comparison.verdict

    def listing(name: str, rows: Iterable[int]) -> list[ExamplePreview]:
        rows = list(rows)
        cells = list(
            prediction_rows([examples[r] for r in rows], comparison.probabilities[rows], classes)
        )
        write_csv(folder / name, HEADER, cells)
        return [
            _preview(dataset, r, f"{c[1]}, {float(c[2]):.0%}")
            for r, c in zip(rows, cells, strict=True)
        ]

    everything = prediction_rows(dataset.rows, comparison.probabilities, classes)
    write_csv(folder / "predictions.csv", HEADER, everything)
    copies = [
        (str(number), examples[row].name, examples[row].label or "")
        for number, each in enumerate(comparison.duplicates, start=1)
        for row in each
    ]
    write_csv(folder / "duplicates.csv", ["set", "id", "label"], copies)
    warnings = list(messages.warnings_for(comparison, dataset))
    with style():
        page = render(
            "comparison",
            name=dataset.path.resolve().name,
            verdict=verdict.verdict,
            finding=list(messages.finding(comparison)),
            warnings=warnings,
            setting=setting,
            candidates=candidates_table(comparison),
            picture=_gains(comparison),
            classes=_classes(comparison, dataset),
            to_label=listing("label_next.csv", comparison.to_label),
            outliers=listing("strangers.csv", comparison.outliers.rows),
            copies=TextTable(
                "duplicates", "", ["Set", "Example", "Label"], copies[:MOST_COPIES_SHOWN]
            ),
            comparison=comparison,
        )
    write_text(folder / "report.html", page)
    held_out = comparison.test or comparison.validation
    summary = {
        "format": 1,
        "verdict": verdict.verdict,
        "recommended": str(verdict.recommended),
        "gain": round(verdict.gain, 2),
        "interval": [round(verdict.gain + side * verdict.margin, 2) for side in (-1, 1)],
        "contender": str(verdict.contender),
        "baseline": str(verdict.baseline),
        "more_labels": verdict.more_labels,
        "judged_on": "test" if comparison.test else "cross-validation",
        "errors": {str(each): round(held_out.error(each), 2) for each in held_out.logits},
        "classes": dataset.counts,
        "unlabelled": dataset.unlabelled,
        "warnings": warnings,
    }
    write_json(folder / "verdict.json", summary)


def candidates_table(comparison: Comparison) -> TextTable:
    header = ["Candidate", "Unlabelled data", "Error (%)", "Balanced error (%)"]
    validation, test, rows = comparison.validation, comparison.test, []
    for each in validation.logits:
        errors = [validation.error(each), validation.balanced_error(each)]
        errors += [test.error(each)] if test else []
        name = f"{each} *" if each == comparison.verdict.recommended else str(each)
        rows.append([name, "yes" if each.uses_pool else "no", *(f"{e:.1f}" for e in errors)])
    header += ["Test error (%)"] if test else []
    notes = ["* is recommended. The balanced error gives each class the same weight."]
    return TextTable("candidates", "", header, rows, notes)


def _classes(comparison: Comparison, dataset: UserDataset) -> TextTable:
    held_out, size = comparison.validation, len(dataset.counts)
    mistakes = np.bincount(held_out.labels, held_out.wrong(comparison.verdict.recommended).mean(0))
    predicted = np.bincount(comparison.probabilities[comparison.pool].argmax(1), minlength=size)
    rows = [
        [name, f"{count:,}", f"{100 * wrong / count:.0f}", f"{100 * share:.1f}"]
        for (name, count), wrong, share in zip(
            dataset.counts.items(), mistakes, predicted / predicted.sum(), strict=True
        )
    ]
    return TextTable(
        "classes", "", ["Class", "Labelled", "Error (%)", "Of the unlabelled (%)"], rows
    )


def _gains(comparison: Comparison) -> SavedFigure:
    held_out, baseline = comparison.test or comparison.validation, comparison.verdict.baseline
    others = [each for each in held_out.logits if each != baseline]
    figure, ((axes,),) = panels(1, 1, height=0.9 + 0.3 * len(others))
    for position, each in enumerate(others):
        gain, colour = held_out.gain(each, baseline), "C0" if each.uses_pool else "0.5"
        axes.errorbar(gain.mean, position, xerr=gain.margin(ALPHA), fmt="o", color=colour)
    axes.axvline(0, color="0.2", linewidth=1)
    axes.set_yticks(range(len(others)), list(map(str, others)))
    axes.set(xlabel=f"Points of error saved over {baseline}", ylim=(len(others) - 0.5, -0.5))
    note = "These are 95% intervals for one pair each. The verdict's allows for picking the best."
    return SavedFigure.of(figure, "gains", "Each candidate's gain", [note])


def _preview(dataset: UserDataset, row: int, caption: str) -> ExamplePreview:
    name, source, modality = (
        dataset.examples[row].name,
        dataset.sources[row],
        dataset.schema.modality,
    )
    name = name if dataset.path.is_dir() else f"Row {name}"
    if modality == "image":
        file, pixels = (
            io.BytesIO(),
            np.asarray(Decoder(modality, THUMBNAIL_SIDE, Image.Resampling.BICUBIC)(source)),
        )
        Image.fromarray(pixels.transpose(1, 2, 0)).save(file, "JPEG")
        return ExamplePreview(name, caption, jpeg=file.getvalue())
    text = str(Decoder(modality)(source)) if modality == "text" else ""
    return ExamplePreview(name, caption, text[:EXCERPT] + "…" * (len(text) > EXCERPT))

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
from semibench.compare.comparison import Outcome
from semibench.compare.decoding import decoded
from semibench.compare.predicting import HEADER, prediction_rows
from semibench.compare.user_dataset import Collection

THUMBNAIL_SIDE, EXCERPT = 96, 200
MOST_COPIES_SHOWN = 20


@dataclass(frozen=True)
class Card:
    id: str
    caption: str
    text: str = ""
    jpeg: bytes = b""


def write_results(
    outcome: Outcome, collection: Collection, setting: Sequence[str], folder: Path
) -> None:
    """`setting` is what was found and chosen, in words."""
    items, classes, judgement = collection.items, outcome.model.classes, outcome.judgement

    def listing(name: str, rows: Iterable[int]) -> list[Card]:
        rows = list(rows)
        cells = list(
            prediction_rows([items[r] for r in rows], outcome.probabilities[rows], classes)
        )
        write_csv(folder / name, HEADER, cells)
        return [
            _card(collection, r, f"{c[1]}, {float(c[2]):.0%}")
            for r, c in zip(rows, cells, strict=True)
        ]

    everything = prediction_rows(collection.everything, outcome.probabilities, classes)
    write_csv(folder / "predictions.csv", HEADER, everything)
    copies = [
        (str(number), items[row].id, items[row].label or "")
        for number, each in enumerate(outcome.duplicates, start=1)
        for row in each
    ]
    write_csv(folder / "duplicates.csv", ["set", "id", "label"], copies)
    cautions = list(messages.cautions(outcome, collection))
    with style():
        page = render(
            "comparison",
            name=collection.path.resolve().name,
            verdict=judgement.verdict,
            finding=list(messages.finding(outcome)),
            cautions=cautions,
            setting=setting,
            candidates=candidates_sheet(outcome),
            picture=_gains(outcome),
            classes=_classes(outcome, collection),
            to_label=listing("label_next.csv", outcome.to_label),
            strangers=listing("strangers.csv", outcome.strangers.rows),
            copies=TextTable(
                "duplicates", "", ["Set", "Example", "Label"], copies[:MOST_COPIES_SHOWN]
            ),
            outcome=outcome,
        )
    write_text(folder / "report.html", page)
    trial = outcome.test or outcome.validation
    summary = {
        "format": 1,
        "verdict": judgement.verdict,
        "recommended": str(judgement.recommended),
        "gain": round(judgement.gain, 2),
        "interval": [round(judgement.gain + side * judgement.margin, 2) for side in (-1, 1)],
        "contender": str(judgement.contender),
        "baseline": str(judgement.baseline),
        "more_labels": judgement.more_labels,
        "judged_on": "test" if outcome.test else "cross-validation",
        "errors": {str(each): round(trial.error(each), 2) for each in trial.logits},
        "classes": collection.counts,
        "unlabelled": collection.unlabelled,
        "warnings": cautions,
    }
    write_json(folder / "verdict.json", summary)


def candidates_sheet(outcome: Outcome) -> TextTable:
    header = ["Candidate", "Unlabelled data", "Error (%)", "Balanced error (%)"]
    validation, test, rows = outcome.validation, outcome.test, []
    for each in validation.logits:
        errors = [validation.error(each), validation.balanced_error(each)]
        errors += [test.error(each)] if test else []
        name = f"{each} *" if each == outcome.judgement.recommended else str(each)
        rows.append([name, "yes" if each.uses_pool else "no", *(f"{e:.1f}" for e in errors)])
    header += ["Test error (%)"] if test else []
    notes = ["* is recommended. The balanced error gives each class the same weight."]
    return TextTable("candidates", "", header, rows, notes)


def _classes(outcome: Outcome, collection: Collection) -> TextTable:
    trial, size = outcome.validation, len(collection.counts)
    mistakes = np.bincount(trial.labels, trial.wrong(outcome.judgement.recommended).mean(0))
    predicted = np.bincount(outcome.probabilities[outcome.pool].argmax(1), minlength=size)
    rows = [
        [name, f"{count:,}", f"{100 * wrong / count:.0f}", f"{100 * share:.1f}"]
        for (name, count), wrong, share in zip(
            collection.counts.items(), mistakes, predicted / predicted.sum(), strict=True
        )
    ]
    return TextTable(
        "classes", "", ["Class", "Labelled", "Error (%)", "Of the unlabelled (%)"], rows
    )


def _gains(outcome: Outcome) -> SavedFigure:
    trial, baseline = outcome.test or outcome.validation, outcome.judgement.baseline
    others = [each for each in trial.logits if each != baseline]
    figure, ((axes,),) = panels(1, 1, height=0.9 + 0.3 * len(others))
    for position, each in enumerate(others):
        gain, colour = trial.gain(each, baseline), "C0" if each.uses_pool else "0.5"
        axes.errorbar(gain.mean, position, xerr=gain.margin(ALPHA), fmt="o", color=colour)
    axes.axvline(0, color="0.2", linewidth=1)
    axes.set_yticks(range(len(others)), list(map(str, others)))
    axes.set(xlabel=f"Points of error saved over {baseline}", ylim=(len(others) - 0.5, -0.5))
    note = (
        "Each 95% interval stands alone. The verdict's is wider, since it is of the best of them."
    )
    return SavedFigure.of(figure, "gains", "Each candidate's gain", [note])


def _card(collection: Collection, row: int, caption: str) -> Card:
    name, source, modality = (
        collection.items[row].id,
        collection.sources[row],
        collection.reading.modality,
    )
    name = name if collection.path.is_dir() else f"Row {name}"
    if modality == "image":
        file, pixels = io.BytesIO(), np.asarray(decoded(source, modality, THUMBNAIL_SIDE))
        Image.fromarray(pixels.transpose(1, 2, 0)).save(file, "JPEG")
        return Card(name, caption, jpeg=file.getvalue())
    text = str(decoded(source, modality, 0)) if modality == "text" else ""
    return Card(name, caption, text[:EXCERPT] + "…" * (len(text) > EXCERPT))

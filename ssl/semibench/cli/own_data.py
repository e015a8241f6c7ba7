"""The commands for a user's own data."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from huggingface_hub.utils.tqdm import disable_progress_bars
lazy from PIL import Image

lazy from semibench.cli.terminal import errors, say, show_table, track
lazy from semibench.compare import messages
lazy from semibench.compare.comparison import Inspected
lazy from semibench.compare.comparison import compare as compare_candidates
lazy from semibench.compare.decoding import inspect
lazy from semibench.compare.defaults import choose_preprocessing, prepare_extractor
lazy from semibench.compare.learning import Options
lazy from semibench.compare.model import Model
lazy from semibench.compare.output_folder import MODEL, PRODUCTS, check_free, check_own, staged
lazy from semibench.compare.predicting import predict as write_predictions
lazy from semibench.compare.report import candidates_sheet, write_results
lazy from semibench.compare.user_dataset import Collection
lazy from semibench.data.sources.schema import ReadOptions
lazy from semibench.data.sources.user_data import read_items, survey, survey_like
lazy from semibench.training.hardware import keep_freed_memory

Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="COL", help="A column to learn from; repeat it for several."),
]
Encoding = Annotated[
    str, typer.Option(help="Of a table or texts that are not in UTF-8, such as cp1252.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]


class Depth(StrEnum):
    auto = "auto"
    frozen = "frozen"
    lora = "lora"
    full = "full"


def compare(
    data: Annotated[
        Path,
        typer.Argument(
            help="A folder per class with unlabelled files beside them, a table whose unlabelled "
            "rows have an empty label, or an .npz file."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", file_okay=False, help="For the results."),
    ],
    label: Annotated[str | None, typer.Option(metavar="COL", help="The column of labels.")] = None,
    inputs: Inputs = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="Such as the patient: never trained and tested on at once."
        ),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Labelled data to judge on.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A label that stands for none.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="From `list backbones`, the Hugging Face Hub, or a folder.")
    ] = None,
    depth: Annotated[
        Depth, typer.Option(help="How much of the backbone learns: lora on a GPU, or else frozen.")
    ] = Depth.auto,
    algorithms: Annotated[
        list[str] | None,
        typer.Option("--algorithm", metavar="NAME", help="To train in place of the usual ones."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Of each trained candidate.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    encoding: Encoding = "utf-8-sig",
    overwrite: Overwrite = False,
) -> None:
    """Say whether unlabelled data helps on your own data, and hand back the model to use."""
    sources = [each for each in (data, test, backbone and Path(backbone)) if isinstance(each, Path)]
    check_own(output)
    check_free([output / name for name in reversed(PRODUCTS)], sources, overwrite)
    hints = ReadOptions(
        label=label,
        inputs=tuple(inputs or ()),
        group=group,
        unlabelled=tuple(unlabelled or ()),
        encoding=encoding,
    )
    collection = Collection.read(data, survey(data, hints))
    collection.check()
    setting = say(collection.description())
    collections = [collection]
    if test:
        reading = survey_like(test, hints.replace(inputs=()), collection.reading, with_labels=True)
        collections.append(Collection.read(test, reading))

    _set_up_process()  # imports PyTorch, which a mistake in the data need not wait for
    modality = collection.reading.modality
    chosen: Any = depth.value
    options = Options(chosen, algorithms or (), seed, {"steps": steps} if steps else {})
    own, *tests = (Inspected(each, inspect(each.sources, modality, track)) for each in collections)
    training = [e.source for e in collection.items if e.source is not None and not e.for_testing]
    preprocessing = choose_preprocessing(training, modality, own.inspection, backbone)
    extractor = prepare_extractor(preprocessing, training, backbone)
    setting += say(messages.chosen(extractor, options.candidates(extractor)))
    with staged(output) as folder:
        outcome = compare_candidates(own, next(iter(tests), None), extractor, options, track)
        outcome.model.save(folder / MODEL, collection.reading)
        write_results(outcome, collection, setting, folder)

    sheet = candidates_sheet(outcome)
    say([""])
    show_table(sheet.header, sheet.rows)
    say(["", *messages.finding(outcome)])
    for line in messages.cautions(outcome, collection):
        errors.print(f"warning: {line}", soft_wrap=True)
    say(["", f"Report: {output / 'report.html'}"])


def predict(
    model: Annotated[Path, typer.Argument(help="The `model` folder that `compare` wrote.")],
    data: Annotated[Path, typer.Argument(help="A folder, a table, an array file, or one file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.csv", dir_okay=False)],
    inputs: Inputs = None,
    encoding: Encoding = "utf-8-sig",
    overwrite: Overwrite = False,
) -> None:
    """Label new data with a model from `compare`."""
    check_free([output], [data], overwrite)

    _set_up_process()
    loaded, learnt = Model.load(model)
    hints = ReadOptions(inputs=tuple(inputs or ()), encoding=encoding)
    items = read_items(data, survey_like(data, hints, learnt, with_labels=False), with_labels=False)
    write_predictions(loaded, track(items, "Predicting", None), output)
    say([f"Predictions: {output}"])


def _set_up_process() -> None:
    keep_freed_memory()
    # Pillow warns from half of the size at which it refuses.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    if not errors.is_terminal:
        disable_progress_bars()

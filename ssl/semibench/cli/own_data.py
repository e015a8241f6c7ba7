"""The commands for a user's own data."""

import itertools
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from huggingface_hub.utils.tqdm import disable_progress_bars
lazy from PIL import Image

lazy from semibench.cli.terminal import errors, say, show_table
lazy from semibench.common.progress import progress_bar
lazy from semibench.compare import messages
lazy from semibench.compare.backbone_choice import default_extractor
lazy from semibench.compare.comparison import compare as compare_candidates
lazy from semibench.compare.output_folder import MODEL, OUTPUTS, check_free, check_own, staged
lazy from semibench.compare.report import candidates_table, write_results
lazy from semibench.compare.selection import Options
lazy from semibench.compare.user_dataset import UserDataset
lazy from semibench.data.sources.schema import ReadOptions
lazy from semibench.data.sources.user_data import infer_schema, read_examples, schema_for_new_data
lazy from semibench.inference.exported_model import export
lazy from semibench.inference.predict import load_model, write_predictions
lazy from semibench.study.plugins import load as load_plugin
lazy from semibench.training.hardware import keep_freed_memory

Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="COL", help="A column to learn from; repeat it for several."),
]
Encoding = Annotated[str, typer.Option(help="The encoding of tables and texts, such as cp1252.")]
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
        typer.Option(
            "--output", "-o", metavar="DIR", file_okay=False, help="The folder for the results."
        ),
    ],
    label: Annotated[str | None, typer.Option(metavar="COL", help="The column of labels.")] = None,
    inputs: Inputs = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="A column, such as the patient, whose rows are held out together."
        ),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Labelled data to judge on.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A label that means unlabelled.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="From `list backbones`, the Hugging Face Hub, or a folder.")
    ] = None,
    depth: Annotated[
        Depth, typer.Option(help="How much of the backbone learns: lora on a GPU, or else frozen.")
    ] = Depth.auto,
    algorithms: Annotated[
        list[str] | None,
        typer.Option("--algorithm", metavar="NAME", help="Train this instead of the usual ones."),
    ] = None,
    plugins: Annotated[
        list[str] | None,
        typer.Option("--plugin", metavar="FILE", help="Your own algorithms, which compete too."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps per candidate.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    encoding: Encoding = "utf-8-sig",
    overwrite: Overwrite = False,
) -> None:
    """Say whether unlabelled data helps on your own data, and hand back the model to use."""
    sources = [each for each in (data, test, backbone and Path(backbone)) if isinstance(each, Path)]
    check_own(output)
    check_free([output / name for name in reversed(OUTPUTS)], sources, overwrite)
    stated = ReadOptions(
        label=label,
        inputs=tuple(inputs or ()),
        group=group,
        unlabelled=tuple(unlabelled or ()),
        encoding=encoding,
    )
    dataset, test_set = UserDataset.read(data, infer_schema(data, stated)), None
    dataset.check()
    setting = say(dataset.description())
    if test:
        schema = schema_for_new_data(
            test, stated.replace(inputs=()), dataset.schema, with_labels=True
        )
        test_set = UserDataset.read(test, schema)
    _set_up_process()  # imports PyTorch, which a mistake in the data need not wait for
    chosen: Any = depth.value
    digests = tuple(map(load_plugin, plugins or ()))
    options = Options(chosen, algorithms or (), seed, {"steps": steps} if steps else {}, digests)
    inspection, *_ = [each.inspection for each in (dataset, test_set) if each]
    training = list(itertools.compress(dataset.sources, ~dataset.for_testing))
    extractor = default_extractor(training, dataset.schema.modality, inspection, backbone)
    setting += say(messages.chosen(extractor, options.candidates(extractor)))

    with staged(output) as folder:
        comparison = compare_candidates(dataset, test_set, extractor, options)
        export(comparison.model, dataset.schema, folder / MODEL)
        write_results(comparison, dataset, setting, folder)
    table = candidates_table(comparison)
    say([""])
    show_table(table.header, table.rows)
    say(["", *messages.finding(comparison)])
    for line in messages.warnings_for(comparison, dataset):
        errors.print(f"warning: {line}", soft_wrap=True)
    say(["", f"Report: {output / 'report.html'}"])


def predict(
    model: Annotated[
        Path, typer.Argument(help="The `model` folder from `compare`, or a run in results/runs.")
    ],
    data: Annotated[Path, typer.Argument(help="A folder, a table, an array file, or one file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.csv", dir_okay=False)],
    inputs: Inputs = None,
    encoding: Encoding = "utf-8-sig",
    overwrite: Overwrite = False,
) -> None:
    """Label new data with a model from `compare` or from a study."""
    check_free([output], [data], overwrite)

    _set_up_process()
    loaded, learnt = load_model(model)
    stated = ReadOptions(inputs=tuple(inputs or ()), encoding=encoding)
    schema = schema_for_new_data(data, stated, learnt, with_labels=False)
    examples = read_examples(data, schema, with_labels=False)
    write_predictions(loaded, progress_bar("Predicting", None, " examples", examples), output)
    say([f"Predictions: {output}"])


def _set_up_process() -> None:
    keep_freed_memory()
    # Pillow warns from half of the size at which it refuses.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    if not errors.is_terminal:
        disable_progress_bars()

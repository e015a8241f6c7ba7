"""Where results go: never over the user's data, and over earlier results only if asked."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from semibench.common.errors import UserError
from semibench.inference.model_files import foreign_files, json_or_empty

MODEL = "model"
VERDICT_KEYS = {"verdict", "classes", "recommended"}
# The verdict comes last, so a folder that has one is complete.
OUTPUTS = (
    MODEL,
    "predictions.csv",
    "label_next.csv",
    "strangers.csv",
    "duplicates.csv",
    "report.html",
    "verdict.json",
)


def check_free(targets: list[Path], inputs: list[Path], overwrite: bool) -> None:
    for target in filter(Path.exists, targets):
        for each in inputs:
            if each.resolve().is_relative_to(target.resolve()):
                raise UserError(f"writing {target} would replace {each}; choose another output")
        if not overwrite:
            raise UserError(f"{target} exists; choose another output, or give --overwrite")


def check_own(folder: Path) -> None:
    """Refuse a folder in which an output would replace a file that semibench did not write."""
    has_model = (folder / MODEL).exists()
    foreign = foreign_files(folder / MODEL) if has_model else []
    is_result = has_model or json_or_empty(folder / OUTPUTS[-1]).keys() >= VERDICT_KEYS
    others = [folder / name for name in OUTPUTS if name != MODEL]
    foreign += [each for each in others if each.is_dir() or (each.exists() and not is_result)]
    if foreign:
        raise UserError(
            f"{foreign[0]} is in the way, and semibench did not write it; "
            "move it, or choose another output"
        )


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A folder to write the outputs in. They replace the old ones once all are there."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        try:
            check_own(folder)  # again, since a comparison can take hours
        except UserError as error:
            kept = Path(scratch).rename(folder / Path(scratch).name.replace(".partial", "new"))
            raise UserError(f"{error}. The new results are in {kept}") from None
        (folder / OUTPUTS[-1]).unlink(missing_ok=True)
        if (folder / MODEL).exists():
            (folder / MODEL).rename(Path(scratch, "replaced"))
        for name in OUTPUTS:
            shutil.move(Path(scratch, name), folder / name)

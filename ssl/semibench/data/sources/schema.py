"""What is read from a user's data, and how."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray
from pydantic import Field

from semibench.study.settings import Settings
from semibench.study.settings.dataset import Modality

# A file to decode, a text, an image [C, H, W], or a vector of features.
Source = Path | str | NDArray[Any]


class Item(NamedTuple):
    id: str
    # `None` for a row whose input cells are empty.
    source: Source | None
    label: str | None = None
    group: str = ""
    for_testing: bool = False


class ReadOptions(Settings):
    """What the user said about the data."""

    label: str | None = None
    inputs: tuple[str, ...] = ()
    group: str | None = None
    # Labels that stand for none.
    unlabelled: tuple[str, ...] = ()
    encoding: str = "utf-8-sig"


class Schema(ReadOptions):
    """The hints, with all that they left open decided."""

    modality: Modality
    # What `inputs` name: columns that hold examples, one that names their files, or an array.
    cells: Literal["values", "paths", "arrays"] = "values"
    decimal_mark: Literal[".", ","] = "."
    # The values of each input column that holds no numbers. Each becomes a feature of 0 or 1.
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    sheet: str = ""

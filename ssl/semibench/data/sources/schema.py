"""How a user's data is read: which columns hold what, and in which form."""

from typing import Literal

from pydantic import Field

from semibench.data.examples import UNLABELLED_NAMES
from semibench.study.settings import Settings
from semibench.study.settings.dataset import Modality


class ReadOptions(Settings):
    """What the user said about the data."""

    label: str | None = None
    inputs: tuple[str, ...] = ()
    group: str | None = None
    # Labels that mean that an example has none.
    unlabelled: tuple[str, ...] = ()
    encoding: str = "utf-8-sig"
    # From a study: the column names of a table without a header, and where its paths start.
    header: tuple[str, ...] | None = Field(default=None, exclude_if=lambda names: not names)
    files: str = Field(default=".", exclude_if=lambda folder: folder == ".")

    def label_in(self, cell: str | None) -> str | None:
        is_none = not cell or cell in self.unlabelled or cell.casefold() in UNLABELLED_NAMES
        return None if is_none else cell


class Schema(ReadOptions):
    """The options, with everything that they left open inferred from the data."""

    modality: Modality
    # What `inputs` name: columns that hold examples, one that names their files, or an array.
    cells: Literal["values", "paths", "arrays"] = "values"
    decimal_mark: Literal[".", ","] = "."
    # The values of each input column that holds no numbers. Each becomes a feature of 0 or 1.
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    sheet: str = ""

"""Settings that tell the shared readers where a dataset keeps its examples and labels."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from semibench.common.errors import UserError
from semibench.study.settings import ONE_OR_MANY, Settings, Share

PartName = Literal["train", "validation", "test", "extra", "unlabelled"]


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(f"(?:{pattern})")  # as the reader embeds it
    except re.error as error:
        raise UserError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_regular_expression)]


class TableLayout(Settings):
    """Which columns of a table hold what."""

    # If it is left out, the columns are inferred as `compare` infers them.
    input: Annotated[tuple[str, ...], ONE_OR_MANY] = ()
    label: str = "label"
    unlabelled: Annotated[tuple[str, ...], ONE_OR_MANY] = ()
    split: str | None = None
    # The part that each value of the `split` column stands for, if it is not the part's name.
    parts: dict[str, PartName] = Field(default_factory=dict)
    back_translations: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    files: str = "."
    encoding: str = "utf-8-sig"
    # For a dataset of several tables: this one's name, and the part that it holds.
    file: str | None = None
    part: PartName = "train"


class FileLayout(Settings):
    """Files whose paths say their part and label. The first pattern that fits a path's end wins."""

    skip: Pattern | None = None
    test: Pattern | None = None
    validation: Pattern | None = None
    train: Pattern
    # Text files that name training files which belong elsewhere, one to a line.
    lists: dict[Literal["validation", "test", "skip"], str] = Field(default_factory=dict)
    # Divides each class's training files, sorted as strings, into train, validation and test.
    shares: tuple[Share, Share, Share] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for pattern in filter(None, (self.train, self.validation, self.test)):
            if "label" not in re.compile(pattern).groupindex:
                raise UserError(f"{pattern!r} needs a group (?P<label>...)")
        if self.shares and abs(sum(self.shares) - 1) > 1e-9:
            raise UserError("`shares` must add up to 1")
        return self


class ArrayLayout(Settings):
    """Images that are stored as one array per file."""

    format: Literal["pickle", "npz", "mat", "idx", "bytes"]
    # The stored order of the axes: image, channel, height and width.
    axes: Literal["NCHW", "NCWH", "NHWC", "HWCN", "NHW"]
    side: PositiveInt
    # By part: its images and its labels, each as `file` or `file:key`. `{1..5}` counts files.
    parts: dict[
        PartName, Annotated[tuple[str, ...], ONE_OR_MANY, Field(min_length=1, max_length=2)]
    ]

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        for part, patterns in self.parts.items():
            if (len(patterns) == 1) != (part == "unlabelled"):
                raise UserError(f"{part}: give images and labels, or for `unlabelled` only images")
            if len({len(counted(each)) for each in patterns}) > 1:
                raise UserError(f"{part}: give as many files of labels as of images")
        return self


def counted(pattern: str) -> list[str]:
    """`batch_{1..3}` gives `batch_1`, `batch_2` and `batch_3`."""
    span = re.search(r"\{(\d+)\.\.(\d+)\}", pattern)
    if not span:
        return [pattern]
    return [pattern.replace(span[0], str(n)) for n in range(int(span[1]), int(span[2]) + 1)]

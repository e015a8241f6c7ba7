"""Settings that say how a dataset's rows are divided."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from semibench.common.errors import UserError
from semibench.study.settings import ONE_OR_MANY, Settings, Share
from semibench.study.settings.dataset import DatasetSpec


def _budget(value: Any) -> Any:
    if value != "all" and not (type(value) is int and value > 0):
        raise UserError(f"give a number of labelled examples or `all`, not {value!r}")
    return value


def _ratio(value: float) -> float:
    if abs(value) < 1:
        raise UserError("give the largest class over the smallest, negative to reverse their order")
    return value


Imbalance = Annotated[float, AfterValidator(_ratio)]
Labels = Annotated[int | Literal["all"], BeforeValidator(_budget)]
Positions = Annotated[tuple[Annotated[str, Field(pattern=r"^\d+(-\d+)?$")], ...], ONE_OR_MANY]
TestShare = Annotated[float, Field(gt=0, lt=1)]

POOL_OPTIONS = (
    "labelled_in_pool",
    "unlabelled",
    "pool_imbalance",
    "mismatch",
    "mismatch_mode",
    "mismatch_classes",
)


class SplitOptions(Settings):
    # What is set aside before labels are drawn. `None` takes the dataset's own part.
    test: TestShare | None = None
    validation: NonNegativeInt | None = None
    # Whether training examples stay if the dataset's own test or validation part has them too.
    keep_copies: bool = False
    # Which paper's way of drawing the split to follow.
    recipe: Literal["usb", "oliver"] = "usb"
    shuffle_pool: bool = False
    # The dataset's `extra` part joins the training data, replaces the unlabelled pool, or neither.
    extra: Literal["train", "unlabelled", "unused"] = "train"
    # Classes that the task leaves out, by position: `7`, or `7-24`.
    without: Positions = ()
    # A long tail: the first class has this many times the labels of the last.
    imbalance: Imbalance | None = None

    labelled_in_pool: bool = True
    unlabelled: PositiveInt | None = None
    # The pool's long tail, which otherwise follows `imbalance`.
    pool_imbalance: Imbalance | None = None
    # The share of the pool that comes from the classes left out, or `all` that they have.
    mismatch: Share | Literal["all"] | None = None
    mismatch_mode: Literal["replace", "add"] = "replace"
    # Build the pool from this many whole classes.
    mismatch_classes: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_mismatch(self) -> Self:
        if self.mismatch is not None and not self.without:
            raise UserError("`mismatch` draws on other classes; leave some out with `without`")
        is_refined = self.mismatch_classes or self.mismatch_mode != "replace"
        if is_refined and self.mismatch in (None, "all"):
            raise UserError("`mismatch_classes` and `mismatch_mode` need a `mismatch` from 0 to 1")
        return self

    @property
    def left_out(self) -> set[int]:
        spans = ([int(end) for end in span.split("-")] for span in self.without)
        return {position for span in spans for position in range(min(span), max(span) + 1)}

    def for_labels_alone(self) -> Self:
        """Reset the options of the unlabelled pool, so one baseline serves a sweep over them."""
        defaults = {name: type(self).model_fields[name].default for name in POOL_OPTIONS}
        defaults["pool_imbalance"] = self.imbalance and 1
        return self.replace(**defaults, extra="train" if self.extra == "train" else "unused")


class SplitSpec(Settings):
    version: int = 1  # see `RunSpec.version`
    dataset: DatasetSpec
    options: SplitOptions = SplitOptions()
    labels: Labels
    seed: Annotated[int, Field(ge=0, lt=2**32)]

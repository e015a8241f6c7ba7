"""Settings of what is computed once from a prepared dataset, and shared by its runs."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from semibench.study.settings import Settings
from semibench.study.settings.backbone import Weights
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.split import TestShare


class Derived(Settings):
    version: int = 1  # that of its runs
    dataset: DatasetSpec

    @property
    def key(self) -> str:
        return f"{self.dataset.name}-{self.id}"


class Whitening(Derived):
    """ZCA for images, or a table's column statistics. The `test` share is no part of its fit."""

    test: TestShare | None


class Translator(Weights):
    """A sequence-to-sequence model, and the instruction that goes before each text."""

    prefix: str = ""

    @property
    def weights(self) -> Weights:
        return Weights(**{name: getattr(self, name) for name in Weights.model_fields})


class Translation(Derived):
    """One paraphrase of each training text per route. A route's models run one after another."""

    routes: Annotated[
        tuple[Annotated[tuple[Translator, ...], Field(min_length=1)], ...], Field(min_length=1)
    ]
    temperature: PositiveFloat = 0.9
    max_tokens: PositiveInt = 512
    batch_tokens: PositiveInt = 8192
    seed: NonNegativeInt = 0

    @property
    def weights(self) -> list[Weights]:
        return [leg.weights for route in self.routes for leg in route]

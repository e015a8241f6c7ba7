"""Settings of the tables and figures that a study asks for, beyond those of every report."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from semibench.study.settings import ONE_OR_MANY, Name, Settings

CurveName = Literal["test_error", "pseudo_label_accuracy", "unlabelled_used", "largest_class_share"]


class Exhibit(Settings):
    # The stem of its files.
    name: Name
    title: str
    # The parts whose runs it shows; by default all those of the study that declares it.
    of: Annotated[tuple[str, ...], ONE_OR_MANY] = ()


class Benchmark(Exhibit):
    """Each algorithm's error in each setting, with ranks."""

    kind: Literal["benchmark"]
    # A table of `config/published/results.csv` to show beside ours.
    published: str | None = None
    ranks: bool = True
    # Also show the best test error of any checkpoint, which is what USB's image tables report.
    optimistic: bool = False
    metric: Literal["error", "accuracy"] = "error"
    # With `task`, each named task gets a row, in place of its algorithm.
    rows: Literal["algorithm", "task"] = "algorithm"


class AcrossParts(Exhibit):
    """A row per algorithm and a column per part: its rank, or how often it lost to supervised."""

    kind: Literal["ranks", "losses"]


class Correlation(Exhibit):
    """Each algorithm's mean error in one part against that in another."""

    kind: Literal["correlation"]
    of: tuple[str, str]


class Literature(Exhibit):
    """Our errors beside those of a table of `config/published/literature.csv`."""

    kind: Literal["literature"]
    published: str


class Cost(Exhibit):
    """Measured hours of one algorithm's runs, beside those in `config/published/hours.csv`."""

    kind: Literal["cost"]
    algorithm: str = "fixmatch"


class Curves(Exhibit):
    """Curves of training, with a line per algorithm or per backbone."""

    kind: Literal["curves"]
    show: Annotated[tuple[CurveName, ...], ONE_OR_MANY, Field(min_length=1)] = ("test_error",)
    lines: Literal["algorithm", "backbone"] = "algorithm"


class Trend(Exhibit):
    """Error, or another metric, against `labels` or a swept key."""

    kind: Literal["trend"]
    x: str
    label: str
    log: bool = False
    metric: Literal["error", "balanced_accuracy", "head_recall", "tail_recall", "auroc"] = "error"


class SmallValidation(Exhibit):
    """How much errors vary over small validation sets, alone or as differences from `versus`."""

    kind: Literal["validation"]
    sizes: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    versus: str | None = None


class NetworkPlot(Exhibit):
    """What trained networks do: t-SNE of their features, or their predictions on 2-D data."""

    kind: Literal["tsne", "boundaries", "confidence"]
    backbones: tuple[str, ...] = ()

    @property
    def data_name(self) -> str:
        """The stem of the file in a run's folder that holds the plot's data."""
        return "tsne" if self.kind == "tsne" else "plane"


AnyExhibit = Annotated[
    Benchmark
    | AcrossParts
    | Correlation
    | Literature
    | Cost
    | Curves
    | Trend
    | SmallValidation
    | NetworkPlot,
    Field(discriminator="kind"),
]

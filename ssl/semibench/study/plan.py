"""What a study expands into: run specs, and the table cell that each one fills."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, JsonValue

from semibench.study.settings import Name, Settings
from semibench.study.settings.augmentation import ViewSettings
from semibench.study.settings.backbone import BackboneSpec, Weights
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.derived_data import Derived, Translation, Whitening
from semibench.study.settings.exhibit import AnyExhibit, NetworkPlot
from semibench.study.settings.split import Labels, SplitSpec
from semibench.study.settings.training import Execution, Precision, Training


class AlgorithmPart(Settings):
    name: str
    version: int
    plugin: str | None = None
    settings: dict[str, JsonValue]
    # The settings that the id leaves out; see `Settings.unhashed`.
    unhashed_settings: tuple[str, ...] = ()
    # The digests of its built-in modules that were edited since `version` was recorded.
    edits: dict[str, str] = Field(default_factory=dict)

    def identity(self) -> Any:
        hashed = {k: v for k, v in self.settings.items() if k not in self.unhashed_settings}
        identity = super().identity() | {"settings": hashed}
        identity.pop("unhashed_settings", None)
        return identity


def generations(parts: Iterable[AlgorithmPart]) -> range:
    """CReST trains several generations, each as its own run. Other algorithms have one."""
    counts = (part.settings.get("generations") for part in parts)
    return range(max((each for each in counts if isinstance(each, int)), default=1))


class Embedding(Derived):
    """A frozen backbone's features of every example, and of strong views of the training ones."""

    views: Annotated[ViewSettings, Field(discriminator="modality")]
    backbone: Annotated[BackboneSpec, Field(discriminator="family")]
    cached_views: int
    precision: Precision
    whitening: Whitening | None
    translation: Translation | None
    pretraining: str | None


class RunSpec(Settings):
    """Everything that decides a run's result. Equal specs are one run, in whichever study."""

    # Raise it when a change to splitting, augmentation, models or the loop alters results.
    # Splits and derived data are then made again too.
    version: int = 1
    split: SplitSpec
    views: Annotated[ViewSettings, Field(discriminator="modality")]
    backbone: Annotated[BackboneSpec, Field(discriminator="family")]
    # The base algorithm, then any wrapper around it.
    algorithm: tuple[AlgorithmPart, ...]
    training: Training
    whitening: Whitening | None = None
    translation: Translation | None = None
    # The key of the run whose encoder this one starts from.
    pretraining: str | None = None
    # The keys of tuning trials. The best one's `algorithm` and `training` replace those above.
    trials: tuple[str, ...] = ()
    # With generations: its number, and the key of the run whose pseudo-labels it starts with.
    generation: int = 0
    previous: str | None = None

    @property
    def dataset(self) -> DatasetSpec:
        return self.split.dataset

    @property
    def seed(self) -> int:
        return self.split.seed

    @property
    def algorithm_name(self) -> str:
        return "_".join(part.name for part in self.algorithm)

    @property
    def examples(self) -> int:
        """How many examples its batches hold in all, as a rough measure of its work."""
        return self.training.steps * (self.training.labelled_batch + self.training.unlabelled_batch)

    @property
    def small(self) -> bool:
        return self.backbone.small or self.training.depth == "frozen"

    @cached_property
    def embedding(self) -> Embedding | None:
        if self.training.depth != "frozen":
            return None
        return Embedding(
            version=self.version,
            dataset=self.dataset,
            views=self.views,
            backbone=self.backbone,
            cached_views=self.training.cached_views,
            precision=self.training.precision,
            whitening=self.whitening,
            translation=self.translation,
            pretraining=self.pretraining,
        )

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.pretraining, *self.trials, self.previous]))

    @property
    def key(self) -> str:
        labels = self.split.labels
        return f"{self.dataset.name}-{labels}-{self.algorithm_name}-seed{self.seed}-{self.id}"


RUN_VERSION: int = RunSpec.model_fields["version"].default


class Cell(Settings):
    """A run's place in a study. Cells that differ only in algorithm and seed are compared."""

    dataset: str
    labels: Labels
    algorithm: str
    # For a remedy against imbalance or outliers: the algorithm that it builds on.
    base: str | None = None
    seed: int
    part: str
    protocol: str
    backbone: str
    # `task` and `swept` as one line of text.
    variant: str
    task: str
    swept: dict[str, JsonValue]
    run: str


def task_title(dataset: str, labels: str, backbone: str, variant: str) -> str:
    return ", ".join(filter(None, [dataset, f"{labels} labels", backbone, variant]))


class Chapter(Settings):
    """A section of the report with its exhibits: one part, or a study of several parts."""

    name: str
    description: str
    parts: tuple[str, ...]
    exhibits: tuple[AnyExhibit, ...]


class Plan(Settings):
    name: Name
    description: str
    # How `--set` or the user's file changes the experiment, for the report to say so.
    overrides: tuple[str, ...]
    # The `--set` options that change which runs are reported.
    options: tuple[str, ...] = ()
    # The user's own study files that it was read from.
    files: tuple[str, ...] = ()
    execution: Execution
    chapters: tuple[Chapter, ...]
    cells: tuple[Cell, ...]
    # The cells' runs, each after its parents.
    runs: dict[str, RunSpec]
    # The runs that may use several GPUs, and how many.
    gpus: dict[str, int]
    # Where local data and weights are on this machine, by the digest of their content.
    locations: dict[str, str]
    # Likewise the file or module of each plug-in.
    plugins: dict[str, str]
    # The runs to train in this call, with what they need; by default all that are reported.
    chosen: tuple[str, ...] = ()

    @cached_property
    def datasets(self) -> dict[str, DatasetSpec]:
        return {run.dataset.key: run.dataset for run in self.runs.values()}

    @cached_property
    def whitenings(self) -> dict[str, Whitening]:
        return {run.whitening.key: run.whitening for run in self.runs.values() if run.whitening}

    @cached_property
    def translations(self) -> dict[str, Translation]:
        wanted = (run.translation for run in self.runs.values())
        return {each.key: each for each in wanted if each}

    @cached_property
    def embeddings(self) -> dict[str, Embedding]:
        return {run.embedding.key: run.embedding for run in self.runs.values() if run.embedding}

    @cached_property
    def remote_weights(self) -> dict[str, Weights]:
        weights = [run.backbone.weights for run in self.runs.values()]
        weights += [each for spec in self.translations.values() for each in spec.weights]
        return {each.key: each for each in weights if each and not each.content}

    @cached_property
    def trials(self) -> set[str]:
        """The runs that are there for tuning alone."""
        keys = {key for run in self.runs.values() for key in run.trials}
        for key, run in reversed(self.runs.items()):
            if key in keys and run.previous:
                keys.add(run.previous)
        return keys - self.reported

    @cached_property
    def superseded(self) -> set[str]:
        """The runs that a later generation follows."""
        return {run.previous for run in self.runs.values() if run.previous}

    @cached_property
    def reported(self) -> set[str]:
        return {cell.run for cell in self.cells}

    @cached_property
    def plot_data(self) -> dict[str, set[str]]:
        """By run: the plot data that exhibits need from its trained network."""
        wanted = defaultdict(set)
        for chapter in self.chapters:
            for exhibit in chapter.exhibits:
                if isinstance(exhibit, NetworkPlot):
                    for cell in self.plotted(exhibit, chapter.parts):
                        wanted[cell.run].add(exhibit.data_name)
        return dict(wanted)

    def plotted(self, exhibit: NetworkPlot, own_parts: Iterable[str]) -> list[Cell]:
        """Boundaries are drawn for every seed, and the other plots for the first."""
        cells = [cell for cell in self.cells if cell.part in (exhibit.of or own_parts)]
        return [
            cell
            for cell in cells
            if cell.backbone in (exhibit.backbones or [cell.backbone])
            and (exhibit.kind == "boundaries" or cell.seed == cells[0].seed)
        ]

    def as_trained(self, key: str, trial: str | None) -> RunSpec:
        """A run's spec, with the settings of the trial that tuning chose."""
        if trial is None:
            return self.runs[key]
        chosen = self.runs[trial]
        return self.runs[key].replace(algorithm=chosen.algorithm, training=chosen.training)

    def keeps_weights(self, key: str) -> bool:
        if key in self.plot_data or any(run.pretraining == key for run in self.runs.values()):
            return True
        return self.execution.keep_weights and key in self.reported

    def splits(self, dataset: str) -> list[SplitSpec]:
        splits = (run.split for run in self.runs.values() if run.dataset.key == dataset)
        return list({split.id: split for split in splits}.values())

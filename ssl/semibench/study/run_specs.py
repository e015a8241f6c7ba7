"""Turning a task's layers into run specs, with their pretraining runs and tuning trials."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from semibench.common.errors import UserError, look_up
from semibench.study import catalogue
from semibench.study.layers import Layer, Tree, merge
from semibench.study.plan import RUN_VERSION, RunSpec, generations
from semibench.study.precedence import ordered_layers, training_for
from semibench.study.resolver import AlgorithmRegistry, Resolver
from semibench.study.settings.augmentation import VIEW_SETTINGS, ImageSettings, ViewSettings
from semibench.study.settings.backbone import BackboneSpec
from semibench.study.settings.dataset import DatasetSpec, Modality
from semibench.study.settings.derived_data import Translation, Whitening
from semibench.study.settings.split import Labels, SplitOptions, SplitSpec
from semibench.study.settings.training import Training
from semibench.study.tuning import Tuning, draw_trials


@dataclass(frozen=True)
class TaskConfig:
    """What all algorithms of a task share."""

    # From the protocol up, and all of those merged into one.
    layers: list[Tree]
    merged: Layer
    dataset: DatasetSpec
    options: SplitOptions
    views: ViewSettings
    backbone: BackboneSpec
    # `per_algorithm`, without its `training` sections.
    algorithm_settings: dict[str, Tree]
    whitening: Whitening | None
    translation: Translation | None
    tuning: Tuning | None
    pretraining: str | None = None


class RunCollector:
    """Collects the runs of a plan."""

    def __init__(self, registry: AlgorithmRegistry, resolver: Resolver) -> None:
        self.runs: dict[str, RunSpec] = {}
        self.gpus: dict[str, int] = {}
        self.registry, self._resolver = registry, resolver

    def algorithms(self, names: tuple[str, ...], skipped: Sequence[str]) -> list[str]:
        """The names, with `all` standing for the algorithms that train, without the remedies."""
        registry = self.registry
        for name in skipped:
            look_up("algorithm", name, registry.names)
        baselines_first = sorted(registry.names, key=lambda name: not name.endswith("supervised"))
        everything = [
            n for n in baselines_first if registry.base(n).trains and not registry.improved_by(n)
        ]
        meant = (each for name in names for each in (everything if name == "all" else [name]))
        return [name for name in meant if name not in skipped]

    def task(self, study_layers: Sequence[Tree]) -> TaskConfig:
        """Check a task's settings, and add its pretraining run if it has one."""
        config = self._parse(study_layers)
        parent, views = self._pretraining(config), config.views
        # Standardise images as in pretraining, unless the task gives its own `mean` and `std`.
        if parent and isinstance(views, ImageSettings) and not (views.mean or views.std):
            views = views.replace(**self.runs[parent].views.model_dump(include={"mean", "std"}))
        return dataclasses.replace(config, pretraining=parent, views=views)

    def _parse(self, study_layers: Sequence[Tree]) -> TaskConfig:
        layers = ordered_layers(study_layers)
        task = Layer.parse(merge(layers))
        if not task.labels:
            raise UserError(
                "say how many `labels` to train on: a total, a list of totals, or `all`"
            )
        options = SplitOptions.parse(task.split or {}, "split")
        views = {k: kind.parse(getattr(task, k) or {}, k) for k, kind in VIEW_SETTINGS.items()}
        backbone = self._resolver.backbone(task.backbone)
        section = catalogue.dataset(task.dataset, task.usb_bundle)
        dataset = self._resolver.dataset(DatasetSpec.parse(section, "dataset"))
        if dataset.modality not in backbone.modalities:
            raise UserError(
                f"{backbone.name} cannot read {dataset.name}, which is {dataset.modality}"
            )
        settings = {name: dict(section) for name, section in task.per_algorithm.items()}
        for name, section in settings.items():
            Training.parse(section.pop("training", {}), f"per_algorithm.{name}.training")
        self.registry.check(settings)
        own_views, whitening = views[dataset.modality], None
        numeric_table = dataset.modality == "features" and dataset.table
        if numeric_table or (isinstance(own_views, ImageSettings) and own_views.whiten):
            whitening = Whitening(version=RUN_VERSION, dataset=dataset, test=options.test)
        if tuning := self._tuning(task.tuning):
            options = options.replace(validation=tuning.validation)
        translation = self._translation(task.back_translation, dataset)
        return TaskConfig(
            layers,
            task,
            dataset,
            options,
            own_views,
            backbone,
            settings,
            whitening,
            translation,
            tuning,
        )

    def add(
        self, config: TaskConfig, algorithm: str, seeds: Sequence[int]
    ) -> Iterator[tuple[Labels, RunSpec]]:
        """Add an algorithm's runs, and give each with the label budget it is reported under."""
        registry, modality = self.registry, config.dataset.modality
        base = registry.base(algorithm)
        parts = registry.resolve(algorithm, config.algorithm_settings, modality)
        training = Training.parse(training_for(parts, config.layers), "training")
        if not base.trains:
            views = training.cached_views if training.depth == "frozen" else 0
            training = Training(
                depth="frozen", steps=0, cached_views=views, precision=training.precision
            )
        if training.depth != "full" and not (config.pretraining or config.backbone.pretrained):
            raise UserError(
                f"{algorithm} at the depth {training.depth} needs a pretrained backbone, "
                f"and {config.backbone.name} has random weights"
            )
        if training.depth == "frozen":  # the algorithm sees only the backbone's features
            modality = "features"
            parts = registry.resolve(algorithm, config.algorithm_settings, modality)
        options, translation = config.options, config.translation
        if not registry.uses_pool(algorithm):
            options = options.for_labels_alone()
            if parts[0].settings.get("strong_augmentation") is False:
                translation = None

        def run_for(labels: object, seed: int, trials: tuple[str, ...] = ()) -> RunSpec:
            split = {"dataset": config.dataset, "options": options, "labels": labels, "seed": seed}
            return RunSpec(
                split=SplitSpec.parse(split | {"version": RUN_VERSION}),
                views=config.views,
                backbone=config.backbone,
                algorithm=parts,
                training=training,
                whitening=config.whitening,
                translation=translation,
                pretraining=config.pretraining,
                trials=trials,
            )

        for budget in config.merged.labels:
            reported = run_for(budget, seeds[0]).split.labels
            labels = "all" if base.uses_all_labels else reported
            trials: tuple[str, ...] = ()
            if config.tuning and base.trains:
                drawn = draw_trials(run_for(labels, config.tuning.seed), config.tuning)
                trials = tuple(
                    self._keep(self._checked(each, modality), config).key for each in drawn
                )
            for seed in seeds:
                yield reported, self._keep(run_for(labels, seed, trials), config)

    def _keep(self, run: RunSpec, config: TaskConfig) -> RunSpec:
        """Add a run. If it has generations, as CReST does, add each and return the last."""
        for generation in generations(run.algorithm):
            if generation:
                run = run.replace(generation=generation, previous=run.key)
            if config.merged.gpus > 1:
                self.gpus[run.key] = config.merged.gpus
            run = self.runs.setdefault(run.key, run)
        return run

    def _checked(self, trial: RunSpec, modality: Modality) -> RunSpec:
        """The trial, with its drawn settings validated by the algorithm."""
        settings = {part.name: part.settings for part in trial.algorithm}
        parts = self.registry.resolve(trial.algorithm_name, settings, modality)
        return trial.replace(algorithm=parts)

    def _tuning(self, section: Tree | None) -> Tuning | None:
        if not section:
            return None
        tuning = Tuning.parse(merge([{"space": catalogue.entries("search")}, section]), "tuning")
        kinds = self.registry.parts.values()
        tuning.check_space({name for kind in kinds for name in kind.Settings.model_fields})
        return tuning

    def _translation(self, section: Tree | None, dataset: DatasetSpec) -> Translation | None:
        if not section or dataset.modality != "text" or dataset.has_back_translations:
            return None
        given = section | {"version": RUN_VERSION, "dataset": dataset}
        spec = Translation.parse(given, "back_translation")
        return spec.replace(
            routes=[list(map(self._resolver.weights, each)) for each in spec.routes]
        )

    def _pretraining(self, child: TaskConfig) -> str | None:
        """The key of the supervised run whose encoder this task starts from, if there is one."""
        task = child.merged
        layers = [catalogue.layer_in("backbone", task.backbone, "pretraining")]
        layers += [task.pretraining.tree()] if task.pretraining else []
        stated = merge(layers)
        try:
            # `--set pretraining.training.steps=3` also reaches tasks that have no pretraining.
            if "name" not in stated.get("dataset", {}) and "protocol" not in stated:
                Training.parse(stated.get("training") or {}, "training")
                return None
            config = self._parse([{"labels": "all", "backbone": task.backbone}, *layers])
            _, run = next(self.add(_match_fine_tuning(config, child), "supervised", [0]))
        except UserError as error:
            raise UserError(f"pretraining: {error}") from None
        return run.key


def _match_fine_tuning(parent: TaskConfig, child: TaskConfig) -> TaskConfig:
    """Make pretraining whiten images as fine-tuning does, and hold out the same examples."""
    if isinstance(parent.views, ImageSettings) and (parent.whitening or child.whitening):
        own = {"mean": (), "std": ()} if child.whitening else {"noise": 0}
        views = parent.views.replace(whiten=bool(child.whitening), **own)
        parent = dataclasses.replace(parent, views=views, whitening=child.whitening)
    if parent.dataset.name != child.dataset.name:
        return parent
    if not parent.options.without or parent.dataset != child.dataset:
        raise UserError(
            "on the task's own dataset it must have the same `dataset` settings, "
            "and leave out the task's classes with `split.without`"
        )
    held_out = child.options.model_dump(include={"test", "validation", "recipe", "extra"})
    return dataclasses.replace(parent, options=parent.options.replace(**held_out))

"""Turning a task's layers into run specs, with the runs that those start from."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from semibench.common.errors import UserError, look_up
from semibench.study import catalogue
from semibench.study.layers import Layer, Tree, merge
from semibench.study.plan import RUN_VERSION, RunSpec, generations
from semibench.study.precedence import ordered_layers, training_for
from semibench.study.resolver import Resolver
from semibench.study.settings.augmentation import VIEW_SETTINGS, ImageSettings, ViewSettings
from semibench.study.settings.backbone import BackboneSpec
from semibench.study.settings.dataset import DatasetSpec, Modality
from semibench.study.settings.derived import Translation, Whitening
from semibench.study.settings.split import Labels, SplitOptions, SplitSpec
from semibench.study.settings.training import Training
from semibench.study.tuning import Tuning, draw_trials


@dataclass(frozen=True)
class TaskConfig:
    """What all algorithms of a task share."""

    protocol: str
    layers: list[Tree]
    labels: tuple[Labels, ...]
    dataset: DatasetSpec
    options: SplitOptions
    views: ViewSettings
    backbone: BackboneSpec
    settings: dict[str, Tree]
    whitening: Whitening | None
    translation: Translation | None
    tuning: Tuning | None
    gpus: int
    pretraining: str | None = None


class RunCollector:
    """Collects the runs of a plan."""

    def __init__(self, resolver: Resolver) -> None:
        self.runs: dict[str, RunSpec] = {}
        self.gpus: dict[str, int] = {}
        self._resolver = resolver

    def algorithms(self, names: tuple[str, ...], skipped: Sequence[str]) -> list[str]:
        resolver = self._resolver
        known = resolver.algorithm_names()
        for name in skipped:
            look_up("algorithm", name, dict.fromkeys(known))
        everything = [
            each for each in known if resolver.trains(each) and not resolver.improved_by(each)
        ]
        meant = (each for name in names for each in (everything if name == "all" else [name]))
        return [name for name in meant if name not in skipped]

    def task(self, study_layers: Sequence[Tree]) -> TaskConfig:
        config, task = self._recipe(study_layers)
        parent, views = self._pretraining(task, config), config.views
        # An encoder takes pixels as it learnt them, unless the task says otherwise.
        if parent and isinstance(views, ImageSettings) and not (views.mean or views.std):
            views = views.replace(**self.runs[parent].views.model_dump(include={"mean", "std"}))
        return dataclasses.replace(config, pretraining=parent, views=views)

    def _recipe(self, study_layers: Sequence[Tree]) -> tuple[TaskConfig, Layer]:
        layers = ordered_layers(study_layers)
        task, resolver = Layer.parse(merge(layers)), self._resolver
        if not task.labels:
            raise UserError(
                "say how many `labels` to train on: a total, a list of totals, or `all`"
            )
        options = SplitOptions.parse(task.split or {}, "split")
        views = {k: kind.parse(getattr(task, k) or {}, k) for k, kind in VIEW_SETTINGS.items()}
        backbone = resolver.backbone(task.backbone)
        section = catalogue.dataset(task.dataset, task.usb_bundle)
        dataset = resolver.dataset(DatasetSpec.parse(section, "dataset"))
        if dataset.modality not in backbone.modalities:
            raise UserError(
                f"{backbone.name} cannot read {dataset.name}, which is {dataset.modality}"
            )
        settings = {name: dict(section) for name, section in task.per_algorithm.items()}
        for name, section in settings.items():
            Training.parse(section.pop("training", {}), f"per_algorithm.{name}.training")
        resolver.check_settings(settings)
        own_views, whitening = views[dataset.modality], None
        numeric_table = dataset.modality == "features" and dataset.table
        if numeric_table or (isinstance(own_views, ImageSettings) and own_views.whiten):
            whitening = Whitening(version=RUN_VERSION, dataset=dataset, test=options.test)
        if tuning := self._tuning(task.tuning):
            options = options.replace(validation=tuning.validation)
        config = TaskConfig(
            protocol=str(task.protocol),
            layers=layers,
            labels=task.labels,
            dataset=dataset,
            options=options,
            views=own_views,
            backbone=backbone,
            settings=settings,
            whitening=whitening,
            translation=self._translation(task.back_translation, dataset),
            tuning=tuning,
            gpus=task.gpus,
        )
        return config, task

    def add(
        self, config: TaskConfig, algorithm: str, seeds: Sequence[int]
    ) -> Iterator[tuple[Labels, RunSpec]]:
        """Add an algorithm's runs, and give each with the label budget it is reported under."""
        resolver = self._resolver
        parts = resolver.algorithm(algorithm, config.settings, config.dataset.modality)
        training = Training.parse(training_for(parts, config.layers), "training")
        trains, modality = resolver.trains(algorithm), config.dataset.modality
        if not trains:
            views = training.cached_views if training.depth == "frozen" else 0
            training = Training(
                depth="frozen", steps=0, cached_views=views, precision=training.precision
            )
        if training.depth != "full" and not (config.pretraining or config.backbone.pretrained):
            raise UserError(
                f"{algorithm} at the depth {training.depth} needs a pretrained backbone, "
                f"and {config.backbone.name} has random weights"
            )
        if training.depth == "frozen":  # the algorithm sees features, whatever they are of
            modality = "features"
            parts = resolver.algorithm(algorithm, config.settings, modality)
        options, translation = config.options, config.translation
        if not resolver.uses_pool(algorithm):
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

        for budget in config.labels:
            reported = run_for(budget, seeds[0]).split.labels
            labels = "all" if resolver.uses_all_labels(algorithm) else reported
            trials: tuple[str, ...] = ()
            if config.tuning and trains:
                drawn = draw_trials(run_for(labels, config.tuning.seed), config.tuning)
                trials = tuple(
                    self._keep(self._checked(each, modality), config).key for each in drawn
                )
            for seed in seeds:
                yield reported, self._keep(run_for(labels, seed, trials), config)

    def _keep(self, run: RunSpec, config: TaskConfig) -> RunSpec:
        """Add a run, or the chain of generations whose last one stands for it."""
        for generation in generations(run.algorithm):
            if generation:
                run = run.replace(generation=generation, previous=run.key)
            if config.gpus > 1:
                self.gpus[run.key] = config.gpus
            run = self.runs.setdefault(run.key, run)
        return run

    def _checked(self, trial: RunSpec, modality: Modality) -> RunSpec:
        settings = {part.name: part.settings for part in trial.algorithm}
        parts = self._resolver.algorithm(trial.algorithm_name, settings, modality)
        return trial.replace(algorithm=parts)

    def _tuning(self, section: Tree | None) -> Tuning | None:
        if not section:
            return None
        tuning = Tuning.parse(merge([{"space": catalogue.entries("search")}, section]), "tuning")
        tuning.check_space(self._resolver.setting_names())
        return tuning

    def _translation(self, section: Tree | None, dataset: DatasetSpec) -> Translation | None:
        if not section or dataset.modality != "text" or dataset.has_back_translations:
            return None
        given = section | {"version": RUN_VERSION, "dataset": dataset}
        spec = Translation.parse(given, "back_translation")
        return spec.replace(
            routes=[list(map(self._resolver.weights, each)) for each in spec.routes]
        )

    def _pretraining(self, task: Layer, child: TaskConfig) -> str | None:
        """The key of the supervised run whose encoder this task starts from, if there is one."""
        layers = [catalogue.pretraining(task.backbone)]
        layers += [task.pretraining.tree()] if task.pretraining else []
        stated = merge(layers)
        try:
            # Without a task to apply to, `--set` may still shorten the pretraining of other tasks.
            if "name" not in stated.get("dataset", {}) and "protocol" not in stated:
                Training.parse(stated.get("training") or {}, "training")
                return None
            config = self._recipe([{"labels": "all", "backbone": task.backbone}, *layers])[0]
            _, run = next(self.add(_in_keeping(config, child), "supervised", [0]))
        except UserError as error:
            raise UserError(f"pretraining: {error}") from None
        return run.key


def _in_keeping(parent: TaskConfig, child: TaskConfig) -> TaskConfig:
    """Pretraining whitens as its fine-tuning does, and never sees what that holds out."""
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

"""Tuning: seeded trials around a run's settings, and the choice among them by validation error.

The trials are a Sobol sequence, which does not look at results. So all of them are known when the
study is planned, and can run side by side as ordinary jobs.
"""

from collections.abc import Collection, Iterator
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from semibench.common.errors import UserError, unknown
from semibench.study.plan import RunSpec
from semibench.study.settings import Settings
from semibench.study.settings.training import Training
from semibench.study.workspace import Workspace

SIGNIFICANT_DIGITS = 3


class SearchRange(Settings):
    """Log-uniform, from the value divided by `factor` to the value times it."""

    factor: Annotated[float, Field(gt=1)]
    # Vary 1 − value instead, as suits thresholds and decays.
    complement: bool = False


class SearchSpace(Settings):
    training: dict[str, SearchRange | None]
    # These apply to every algorithm that has them.
    algorithm: dict[str, SearchRange | None]


class Tuning(Settings):
    trials: PositiveInt
    validation: PositiveInt
    # Draws the trials' settings and their labelled set. The default differs from a study's seeds.
    seed: NonNegativeInt = 1000
    space: SearchSpace

    def check_space(self, algorithm_settings: Collection[str]) -> None:
        fractional = [k for k, field in Training.model_fields.items() if field.annotation is float]
        for section, names in (("training", fractional), ("algorithm", algorithm_settings)):
            for name in getattr(self.space, section).keys() - set(names):
                raise unknown(f"setting in tuning.space.{section}", name, names)


def draw_trials(centre: RunSpec, tuning: Tuning) -> Iterator[RunSpec]:
    """The run itself, and then variations of it."""
    from scipy.stats import qmc  # slow to import

    sections: dict[str, dict[str, Any]] = {"training": centre.training.model_dump()}
    sections |= {part.name: part.settings for part in centre.algorithm}
    ranges = {}
    for section, values in sections.items():
        space = tuning.space.training if section == "training" else tuning.space.algorithm
        for key, span in space.items():
            # A term that is switched off stays off.
            if span and isinstance(values.get(key), float) and 0 < values[key] != span.complement:
                ranges[section, key] = span
    if not ranges:
        raise UserError(f"tuning.space has no setting that {centre.algorithm_name} uses")
    # `rng=` would give other points than `seed=`, and so change the ids of all trials.
    sequence = qmc.Sobol(len(ranges), seed=tuning.seed)
    yield centre
    for _ in range(tuning.trials - 1):
        varied = {section: dict(values) for section, values in sections.items()}
        for ((section, key), span), uniform in zip(
            ranges.items(), sequence.random()[0], strict=True
        ):
            factor = span.factor ** (2 * uniform - 1)
            varied[section][key] = _scaled(sections[section][key], factor, span)
        parts = [part.replace(settings=varied[part.name]) for part in centre.algorithm]
        yield centre.replace(training=varied["training"], algorithm=parts)


def _scaled(value: float, factor: float, span: SearchRange) -> float:
    def rounded(number: float) -> float:
        return float(f"{number:.{SIGNIFICANT_DIGITS}g}")

    if span.complement:
        return max(0.0, round(1 - rounded((1 - value) * factor), 12))
    return rounded(value * factor)


def best_trial(run: RunSpec, workspace: Workspace) -> str:
    """The trial of lowest validation error, the earliest if tied. Diverged trials are skipped."""
    errors = {}
    for key in run.trials:
        folder = workspace.run(key)
        if folder.finished:
            errors[key] = float(folder.result().validation_error or 0)
        elif not folder.diverged:
            raise UserError(f"the tuning trial {key} is not finished")
    if not errors:
        raise UserError("every tuning trial diverged; try a lower training.learning_rate")
    return min(errors, key=errors.__getitem__)

"""The scikit-learn interface."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from semibench.common.errors import UserError, look_up
from semibench.compare.backbone_choice import default_extractor
from semibench.compare.candidates import ENSEMBLE, PROBE, Candidate
from semibench.compare.inspection import Inspection, inspect
from semibench.compare.selection import Learner, Options
from semibench.compare.torch_backbone import Augmentation, ModuleExtractor
from semibench.compare.verdict import judge
from semibench.data.examples import Source
from semibench.data.sources.numpy_arrays import as_sources
from semibench.data.sources.schema import Schema
from semibench.data.sources.table_formats import as_typed
from semibench.data.sources.table_rows import feature_vector
from semibench.data.store import UNLABELLED, Rows
from semibench.inference.model import method_name
from semibench.inference.predict import load_model
from semibench.study.settings.dataset import Modality
from semibench.study.settings.training import Depth
from semibench.training.extractor import FeatureExtractor

# A module may be untrained, for which the rate that suits fine-tuning is far too low.
MODULE_TRAINING = {"learning_rate": 1e-3, "head_rate_factor": 1}


class SemiSupervisedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that uses unlabelled examples where cross-validation does not speak against it.

    `X` holds rows of numbers, images, texts, or paths of images, audio or texts. In `y`, `-1`,
    `None` and NaN mark the unlabelled examples.

    Parameters
    ----------
    backbone: A name as for `semibench compare`, a folder, or a module that maps a float batch of
        `X` to features. The module is copied, not changed.
    algorithm: `auto` compares candidates as `semibench compare` does. A name fits that one alone.
    depth: `frozen`, `lora` or `full`. `auto` is `full` for a module, `lora` on a GPU, and
        otherwise `frozen`.
    weak_augmentation, strong_augmentation: For a module: functions of one example's tensor.
        By default nothing, and Gaussian noise.
    training: Settings as in a study's `training` section, such as `{"steps": 1000}`.

    Attributes
    ----------
    classes_: The labels, in the order of `predict_proba`.
    algorithm_: The name of the candidate that was fitted.
    judgement_: The comparison's `verdict`, `gain` and `margin`, or `None` if there was none.
    """

    def __init__(
        self,
        backbone: str | nn.Module | None = None,
        *,
        algorithm: str = "auto",
        depth: Depth | Literal["auto"] = "auto",
        weak_augmentation: Augmentation | None = None,
        strong_augmentation: Augmentation | None = None,
        training: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.backbone = backbone
        self.algorithm = algorithm
        self.depth = depth
        self.weak_augmentation = weak_augmentation
        self.strong_augmentation = strong_augmentation
        self.training = training
        self.random_state = random_state

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """A fitted classifier, from the `model` folder of `compare`, or a run in results/runs."""
        loaded = cls()
        with _own_randomness():
            loaded.model_, schema = load_model(Path(folder))
        loaded.classes_, loaded.judgement_ = np.array(loaded.model_.classes), None
        loaded.algorithm_ = method_name(loaded.model_.algorithm, loaded.model_.depth)
        is_table = schema.modality == "features" and schema.cells == "values"
        loaded._table = schema if is_table else None
        return loaded

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:  # noqa: N803
        """Examples with the same value in `groups` are never trained and validated on at once."""
        if y is None:
            raise UserError("this estimator requires y to be passed, but the target y is None")
        options = self._options()
        modality, sources = self._sources(X, reset=True)
        check_consistent_length(X, y := _as_array(y), groups)
        self.classes_, labels = _numbered(y)
        inspection = inspect(sources, modality)
        named = (
            [""] * len(labels)
            if groups is None
            else list(map(as_typed, np.asarray(groups).tolist()))
        )
        with _own_randomness():
            extractor, classes = (
                self._extractor(sources, modality, inspection),
                list(map(str, self.classes_)),
            )
            learner = Learner(
                extractor, sources, labels, classes, inspection.digests, named, options
            )
            _, _, validation, best, models = learner.select(self._candidates(learner))
        self.model_, self.algorithm_ = models[best], str(best)
        self.judgement_ = judge(validation) if validation else None
        self._table: Schema | None = None
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        check_is_fitted(self, "model_")
        modality, sources = self._sources(X, reset=False)
        if modality != (expected := self.model_.extractor.preprocessing.views.modality):
            raise UserError(f"X holds {modality} data, and the model takes {expected}")
        return self.model_.probabilities(sources)

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[probabilities.argmax(1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        """The accuracy on the labelled examples."""
        y = _as_array(y)
        known = ~_is_unlabelled(y, minus_one=-1 not in self.classes_.tolist())
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        # As text, because a loaded model's classes are.
        predicted, true = (
            np.array([as_typed(each).removesuffix(".0") for each in values[known].tolist()])
            for values in (self.predict(X), y)
        )
        return float(np.average(predicted == true, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags

    def _options(self) -> Options:
        look_up("depth", self.depth, dict.fromkeys(["auto", *get_args(Depth)]))
        depth, training = self.depth, dict(self.training or {})
        if isinstance(self.backbone, nn.Module):
            depth = "full" if depth == "auto" else depth
            training = (MODULE_TRAINING if depth == "full" else {}) | training
        elif self.weak_augmentation or self.strong_augmentation:
            raise UserError("your own augmentations need your own module as the backbone")
        seed = int(check_random_state(self.random_state).randint(2**31))
        return Options(depth, (), seed, training)

    def _sources(self, given: Any, reset: bool) -> tuple[Modality, Sequence[Source]]:
        if isinstance(self.backbone, nn.Module):
            return "features", list(
                validate_data(self, given, reset=reset, dtype="f", allow_nd=True)
            )
        if table := None if reset else self._table:
            if not set(table.inputs) <= set(getattr(given, "columns", ())):
                raise UserError(f"give a data frame with the columns {', '.join(table.inputs)}")
            rows = given[list(table.inputs)].astype(object).to_numpy(na_value=None)
            return "features", [feature_vector(list(map(as_typed, row)), table) for row in rows]
        if isinstance(given, list) and given and isinstance(given[0], Image.Image):
            return "image", [np.asarray(each.convert("RGB")).transpose(2, 0, 1) for each in given]
        if not _holds_strings(given):
            given = validate_data(
                self, given, reset=reset, allow_nd=True, ensure_all_finite="allow-nan"
            )
            return as_sources(given)
        return as_sources(np.array(given, dtype=object))

    def _extractor(
        self, sources: Sequence[Source], modality: Modality, inspection: Inspection
    ) -> FeatureExtractor:
        if isinstance(self.backbone, nn.Module):
            changes = self.weak_augmentation, self.strong_augmentation
            return ModuleExtractor.around(self.backbone, np.asarray(sources[0]), *changes)
        name = None if self.backbone is None else str(self.backbone)
        return default_extractor(sources, modality, inspection, name)

    def _candidates(self, learner: Learner) -> list[Candidate]:
        depth = learner.options.depth_for(learner.extractor)
        if self.algorithm != "auto":
            return [Candidate(self.algorithm).at(depth)]
        if not len(learner.pool):
            return [PROBE if depth == "frozen" else Candidate("supervised", depth)]
        return (
            [ENSEMBLE]
            if learner.untestable_class
            else learner.options.candidates(learner.extractor)
        )


def _holds_strings(given: Any) -> bool:
    """Without making an array of texts, which would pad each to the longest."""
    if isinstance(given, str):
        raise UserError("X must be a list of texts or paths, not one")
    first = (
        given[:1] if isinstance(given, list | tuple | np.ndarray) else getattr(given, "values", ())
    )
    cells = np.array(first if not callable(first) else (), dtype=object)
    return cells.size == len(cells) > 0 and isinstance(cells.flat[0], str | Path)


def _as_array(y: Any) -> NDArray[Any]:
    is_mixed = isinstance(y, list | tuple) and any(isinstance(each, str) for each in y)
    return np.asarray(column_or_1d(np.array(y, dtype=object) if is_mixed else y, warn=True))


def _is_unlabelled(y: NDArray[Any], minus_one: bool = True) -> NDArray[np.bool_]:
    import pandas as pd  # knows every kind of missing value

    missing = np.asarray(pd.isna(y))
    marks = ("", -1, "-1") if minus_one else ("",)
    missing[~missing] = [each in marks for each in y[~missing].tolist()]
    return missing


def _numbered(y: NDArray[Any]) -> tuple[NDArray[Any], Rows]:
    unlabelled, missing = _is_unlabelled(y), _is_unlabelled(y, minus_one=False)
    if y.dtype.kind in "ifO" and set(y[~missing].tolist()) == {-1, 1}:
        warnings.warn("y holds only -1 and 1, so -1 is taken as a class", stacklevel=3)
        unlabelled = missing
    known = np.array(y[~unlabelled].tolist()) if y.dtype == object else y[~unlabelled]
    if len(known):
        check_classification_targets(known)
    classes, numbers = np.unique(known, return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"y needs labels of two classes or more, and has {len(classes)} class")
    labels = np.full(len(y), UNLABELLED)
    labels[~unlabelled] = numbers
    return classes, labels


@contextmanager
def _own_randomness() -> Iterator[None]:
    """Training seeds the global generators, which belong to the caller."""
    state = np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        np.random.set_state(state)

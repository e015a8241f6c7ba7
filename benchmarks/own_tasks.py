"""Real datasets as cached features, and the labelled sets and pools that are drawn from them."""

import csv
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from semibench.common.files import atomic, lock
from semibench.compare.backbone_choice import default_extractor
from semibench.compare.inspection import Inspection, inspect
from semibench.compare.selection import DRAWS
from semibench.compare.user_dataset import UserDataset
from semibench.data.examples import Example, Part, Source
from semibench.data.sources.schema import Schema
from semibench.data.store import Floats, Rows
from semibench.study.settings.augmentation import FeatureSettings
from semibench.study.settings.backbone import MlpSpec
from semibench.training.extractor import FeatureExtractor, Preprocessing

POOLS = ("balanced", "skewed pool", "all skewed", "foreign")
# The largest class over the smallest, and the share of classes that a foreign pool's task keeps.
SKEW, KEPT_CLASSES = 10, 0.6


class Dataset(NamedTuple):
    features: Floats  # [N, 1 + strong views, D]
    labels: Rows
    is_test: Rows


def real_examples(name: str, root: Path) -> Iterator[tuple[Source, str, bool]]:
    """Each with its label, and whether it is for testing."""

    def classes(folder: Path, part: slice, is_test: bool) -> Iterator[tuple[Source, str, bool]]:
        for each in sorted(path for path in folder.glob("*/") if path.name != "unsup"):
            yield from ((file, each.name, is_test) for file in sorted(each.iterdir())[part])

    def rows(file: Path) -> list[list[str]]:
        with file.open(encoding="utf-8", newline="") as stream:
            return list(csv.reader(stream))

    if name == "cifar10":
        yield from classes(root / "cifar10_subset/train", slice(-300, None), False)
        yield from classes(root / "cifar10_subset/test", slice(None), True)
    elif name == "eurosat":
        yield from classes(root / "EuroSAT_RGB", slice(100), False)
        yield from classes(root / "EuroSAT_RGB", slice(100, None), True)
    elif name == "imdb":
        yield from classes(root / "aclImdb/train", slice(None), False)
        yield from classes(root / "aclImdb/test", slice(None), True)
    elif name == "ag_news":
        for number, (label, *texts) in enumerate(rows(root / "ag_news_csv/test.csv")):
            yield " ".join(texts), label, number % 2 == 1
    else:
        for file, digit, speaker, _, part in rows(root / "fsdd/metadata.csv")[1:]:
            yield root / "fsdd" / file, f"{digit} {speaker}", part == "test"


def load(name: str, root: Path, cache: Path) -> Dataset:
    """`fsdd_speakers` has a class for each digit and speaker."""
    if name == "clusters":
        return _clusters()
    file = cache / f"{name.removesuffix('_speakers')}.npz"
    with lock(file):
        if not file.exists():
            _embed(file.stem, root, file)
    with np.load(file) as saved:
        names = [each[0] for each in saved["names"]] if name == "fsdd" else saved["names"]
        return Dataset(
            saved["features"], np.unique(names, return_inverse=True)[1], saved["is_test"]
        )


def _embed(name: str, root: Path, file: Path) -> None:
    sources, names, is_test = zip(*real_examples(name, root), strict=True)
    modality: Any = {"ag_news": "text", "imdb": "text", "fsdd": "audio"}.get(name, "image")
    extractor = default_extractor(sources, modality, inspect(sources, modality), None)
    features = extractor.features(sources).repeat(1 + len(DRAWS), 1)
    training = np.flatnonzero(~np.array(is_test))
    features[training, 1:] = extractor.features([sources[row] for row in training], DRAWS)
    with atomic(file) as stream:
        np.savez(stream, features=features, names=names, is_test=is_test)


def _clusters() -> Dataset:
    """Generated, for a gain of about 10 points with 200 labels, which few real datasets have."""
    generator = np.random.default_rng(0)
    labels = np.arange(6000) % 10
    points = 0.23 * generator.normal(size=(10, 256))[labels] + generator.normal(size=(6000, 256))
    return Dataset(points[:, None].repeat(3, 1).astype("f"), labels, np.arange(6000) >= 3000)


@dataclasses.dataclass(frozen=True)
class Lookup(FeatureExtractor):
    """An example is its row's number, so that trials need not embed it again."""

    table: Any = None

    @classmethod
    def of(cls, dataset: Dataset) -> "Lookup":
        return cls(
            Preprocessing(views=FeatureSettings(), backbone=MlpSpec(name="any")),
            *4 * [None],
            table=dataset.features,
        )

    def features(self, sources: Sequence[Any], draws: Any = (None,)) -> Any:
        return self.table[np.array(sources)[:, None], [0 if d is None else 1 + d for d in draws]]


def draw(dataset: Dataset, budget: int, pool: str, seed: int) -> UserDataset:
    generator = np.random.default_rng(seed)
    order = generator.permutation(dataset.labels.max() + 1)
    kept = round(KEPT_CLASSES * len(order)) if pool == "foreign" else len(order)
    sizes = SKEW ** -np.linspace(0, 1, len(order)) if "skewed" in pool else np.ones(len(order))
    shares = sizes / sizes.sum() if pool == "all skewed" else np.full(len(order), 1 / kept)
    counts = np.diff(np.round(budget * shares.cumsum()), prepend=0).clip(2).astype(int)
    items = []
    for rank, each in enumerate(order):
        own = dataset.labels == each
        rows = generator.permutation(np.flatnonzero(own & ~dataset.is_test))
        labelled, others = np.split(rows, [counts[rank] * (rank < kept)])
        tests = np.flatnonzero(own & dataset.is_test) if rank < kept else []
        items += [Example(str(row), Part.TRAIN, str(each), row) for row in labelled]
        items += [
            Example(str(row), Part.TRAIN, None, row)
            for row in others[: round(sizes[rank] * len(others))]
        ]
        items += [Example(str(row), Part.TEST, str(each), row) for row in tests]
    digests = [dataset.features[item.source, 0].tobytes() for item in items]
    data = UserDataset(Path(), Schema(modality="features"), items)
    vars(data)["inspection"] = Inspection(digests, [])  # a row's number cannot be decoded
    return data

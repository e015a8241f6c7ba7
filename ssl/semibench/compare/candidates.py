"""The methods that compete, and fitting them to some of the examples."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import nn

from semibench.algorithms.base import Algorithm
from semibench.algorithms.registry import Registry
from semibench.algorithms.shallow.graph import neighbour_graph
from semibench.algorithms.shallow.heads import Head
from semibench.algorithms.shallow.methods import ShallowMethods
from semibench.augment.cached import CachedViews
from semibench.augment.views import Views
from semibench.common.errors import UserError
from semibench.common.randomness import Randomness
from semibench.compare.extractor import Extractor
from semibench.data.sources.schema import Source
from semibench.data.splits import Split
from semibench.data.store import Floats, Rows
from semibench.models.encoder import Encoder
from semibench.models.frozen import Standardiser, standardised
from semibench.models.network import Network, build_classifier
from semibench.study import catalogue
from semibench.study.plan import generations
from semibench.study.precedence import training_for
from semibench.study.settings.training import Depth, Training
from semibench.training.assembly import assemble
from semibench.training.embedding import embed
from semibench.training.hardware import Hardware

REGISTRY = Registry()
PROTOCOLS = {"frozen": "frozen", "lora": "lora", "full": "finetune"}
SHALLOW = ("linear_probe", "label_spreading", "self_training", "ensemble")
USUAL_ALGORITHMS = ("fixmatch", "adamatch", "softmatch")
CPU = Hardware(torch.device("cpu"), bfloat16=False)


class Candidate(NamedTuple):
    algorithm: str
    depth: Depth = "frozen"

    def __str__(self) -> str:
        return self.algorithm if self.depth == "frozen" else f"{self.algorithm} ({self.depth})"

    @property
    def kind(self) -> type[Algorithm]:
        return REGISTRY.base(self.algorithm)

    @property
    def uses_pool(self) -> bool:
        return REGISTRY.uses_pool(self.algorithm)

    def at(self, depth: Depth) -> "Candidate":
        if self.kind.uses_all_labels:
            raise UserError(f"{self.algorithm} needs the labels of the unlabelled examples")
        return self._replace(depth=depth) if self.kind.trains else self


# What each side is represented by, unless the evidence favours another.
PROBE, ENSEMBLE = Candidate("linear_probe"), Candidate("ensemble")


def line_up(depth: Depth, algorithms: Sequence[str] = ()) -> list[Candidate]:
    """The shallow methods, then the trained ones with their own supervised baseline."""
    names = (*SHALLOW, "supervised", *(algorithms or USUAL_ALGORITHMS))
    return [Candidate(name).at(depth) for name in dict.fromkeys(names)]


class Fitted(NamedTuple):
    head: Head
    # Where the head takes a tuned backbone's features, and not the standardised frozen ones.
    tuned: Encoder | None = None


@dataclasses.dataclass(frozen=True)
class Examples:
    """What is learnt from: the labelled examples, followed by the pool."""

    sources: Sequence[Source]
    cached: Floats  # [N, 1 + strong views, D]
    # Heads that train on strong views take their pool from this many first rows.
    viewed: int
    labels: Rows
    classes: int
    extractor: Extractor
    seed: int = 0
    # Changes to the protocol's `training` section.
    training: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @cached_property
    def centre(self) -> Floats:
        """Of the labelled examples alone, so that the baselines owe nothing to the pool."""
        return np.asarray(self.cached[: len(self.labels), 0].mean(0))

    @cached_property
    def features(self) -> Floats:
        return self.standardise(self.cached[:, 0])

    @cached_property
    def graph(self) -> sparse.csr_array:
        return neighbour_graph(self.features)

    @cached_property
    def views(self) -> Views:
        return self.extractor.views(self.sources)

    def standardise(self, features: Floats) -> Floats:
        return standardised(torch.from_numpy(features), torch.from_numpy(self.centre)).numpy()

    def fit(
        self, candidates: Sequence[Candidate], labelled: Rows, pool: Rows
    ) -> Iterator[tuple[Candidate, Fitted]]:
        """No other row has any part in it."""
        rows = np.concatenate([labelled, pool])
        graph = self.graph[rows][:, rows] if len(pool) else None
        problem = ShallowMethods(self.features[rows], self.labels[labelled], self.classes, graph)
        for each in candidates:
            if each.kind.trains:
                viewed = rows[rows < self.viewed] if each.depth == "frozen" else rows
                yield each, self._train(each, labelled, viewed)
            else:
                yield each, Fitted(getattr(problem, each.algorithm))

    def fit_all(self, candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, Fitted]]:
        return self.fit(candidates, *np.split(np.arange(len(self.cached)), [len(self.labels)]))

    def logits(self, fitted: Fitted, rows: Rows) -> Floats:
        if fitted.tuned:
            return fitted.head.logits(
                embed(fitted.tuned, self.views, rows, self.extractor.hardware)
            )
        return fitted.head.logits(self.features[rows])

    def _train(self, candidate: Candidate, labelled: Rows, pool: Rows) -> Fitted:
        frozen, none = candidate.depth == "frozen", np.empty(0, np.int64)
        modality = "features" if frozen else self.extractor.preprocessing.views.modality
        parts = REGISTRY.resolve(candidate.algorithm, {}, modality)
        layers = [catalogue.protocol(PROTOCOLS[candidate.depth]), {"training": dict(self.training)}]
        training = Training.parse(
            training_for(parts, layers) | {"depth": candidate.depth}, "training"
        )
        # A head alone is too little work for a GPU.
        hardware = CPU if frozen else self.extractor.hardware
        views = CachedViews(self.cached, CPU.device) if frozen else self.views
        split = Split(
            np.arange(self.classes), labelled, self.labels[labelled], pool, none, none, none
        )
        recruits = None
        for generation in generations(parts):
            Randomness(self.seed).seed_globals("initialisation", hardware.device)
            network = self._network(frozen)
            trainer = assemble(
                network, views, split, parts, training, hardware, self.seed, generation, recruits
            )
            while trainer.steps_done < trainer.total_steps:
                trainer.step()
            recruits = trainer.algorithm.recruit(trainer.scan())
        trained = trainer.evaluated.eval()
        head = _as_head(trained.classifier, trained.encoder.width, hardware)
        if not np.isfinite(head.weight).all():
            raise UserError(f"{candidate} diverged; try a lower learning_rate, or the frozen depth")
        return Fitted(head, None if frozen else trained.encoder)

    def _network(self, frozen: bool) -> Network:
        encoder = (
            Standardiser(torch.tensor(self.centre))
            if frozen
            else copy.deepcopy(self.extractor.encoder)
        )
        return Network(encoder, build_classifier("linear", encoder.width, self.classes, True))


@torch.no_grad()
def _as_head(classifier: nn.Module, width: int, hardware: Hardware) -> Head:
    """An algorithm may have replaced the linear layer by an average of several."""
    answers = classifier(torch.eye(width + 1, width, device=hardware.device)).cpu().numpy()
    return Head(np.ascontiguousarray((answers[:-1] - answers[-1]).T), answers[-1])

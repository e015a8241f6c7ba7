"""Fitting candidates to a fold, or to all the examples."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from semibench.algorithms.shallow.graph import neighbour_graph
from semibench.algorithms.shallow.heads import Head
from semibench.algorithms.shallow.methods import ShallowMethods
from semibench.augment.cached import CachedViews
from semibench.augment.views import Views
from semibench.common.errors import UserError
from semibench.common.randomness import Randomness
from semibench.compare.candidates import Candidate
from semibench.data.examples import Source
from semibench.data.splits import Split
from semibench.data.store import Floats, Rows
from semibench.inference.model import Model
from semibench.models.frozen import Standardiser, standardised
from semibench.models.network import Network, build_classifier
from semibench.study import catalogue
from semibench.study.plan import generations
from semibench.study.plugins import described
from semibench.study.precedence import training_for
from semibench.study.settings.training import Training
from semibench.training.assembly import assemble, linear_layer
from semibench.training.extractor import FeatureExtractor
from semibench.training.hardware import Hardware

PROTOCOLS = {"frozen": "frozen", "lora": "lora", "full": "finetune"}
CPU = Hardware(torch.device("cpu"), bfloat16=False)


class Fitted(NamedTuple):
    head: Head
    # Where the head takes a tuned backbone's features, and not the standardised frozen ones.
    tuned: FeatureExtractor | None = None


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """The labelled examples followed by the unlabelled pool, with their frozen features."""

    sources: Sequence[Source]
    cached: Floats  # [N, 1 + strong views, D]
    # Heads that train on strong views take their pool from this many first rows.
    augmented: int
    labels: Rows
    classes: int
    extractor: FeatureExtractor
    seed: int = 0
    # Changes to the protocol's `training` section.
    training: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @cached_property
    def centre(self) -> Floats:
        """Of the labelled examples alone, so that the pool cannot help the baselines."""
        return np.asarray(self.cached[: len(self.labels), 0].mean(0))

    @cached_property
    def features(self) -> Floats:
        return self.standardise(self.cached[:, 0])

    @cached_property
    def graph(self) -> sparse.csr_array:
        return neighbour_graph(self.features)

    @cached_property
    def views(self) -> Views:
        return self.extractor.views_of(self.sources)

    def standardise(self, features: Floats) -> Floats:
        return standardised(torch.from_numpy(features), torch.from_numpy(self.centre)).numpy()

    def fit(
        self, candidates: Sequence[Candidate], labelled: Rows, pool: Rows
    ) -> Iterator[tuple[Candidate, Fitted]]:
        """Fit each candidate to these rows. No other row has any influence."""
        rows = np.concatenate([labelled, pool])
        graph = self.graph[rows][:, rows] if len(pool) else None
        shallow = ShallowMethods(self.features[rows], self.labels[labelled], self.classes, graph)
        for each in candidates:
            with _naming_plugin_errors(each):
                if each.trains:
                    own_pool = rows[rows < self.augmented] if each.depth == "frozen" else rows
                    fitted = self._train(each, labelled, own_pool)
                else:
                    fitted = Fitted(getattr(shallow, each.algorithm))
            yield each, fitted

    def fit_all(self, candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, Fitted]]:
        return self.fit(candidates, *np.split(np.arange(len(self.cached)), [len(self.labels)]))

    def logits(self, fitted: Fitted, rows: Rows) -> Floats:
        tuned = fitted.tuned
        return fitted.head.logits(tuned.embed(self.views, rows) if tuned else self.features[rows])

    def model(
        self, candidate: Candidate, fitted: Fitted, classes: Sequence[str], temperature: float
    ) -> Model:
        head = linear_layer(*fitted.head.times(1 / temperature)).double()
        extractor, centre = (fitted.tuned, None) if fitted.tuned else (self.extractor, self.centre)
        return Model(classes, candidate.algorithm, candidate.depth, extractor, head, centre)

    def _train(self, candidate: Candidate, labelled: Rows, pool: Rows) -> Fitted:
        frozen, none = candidate.depth == "frozen", np.empty(0, np.int64)
        modality = "features" if frozen else self.extractor.preprocessing.views.modality
        parts = candidate.registry.resolve(candidate.algorithm, {}, modality)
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
        head = _as_head(candidate, trained, hardware.device)
        return Fitted(
            head, None if frozen else dataclasses.replace(self.extractor, encoder=trained.encoder)
        )

    def _network(self, frozen: bool) -> Network:
        encoder = (
            Standardiser(torch.tensor(self.centre))
            if frozen
            else copy.deepcopy(self.extractor.encoder)
        )
        return Network(encoder, build_classifier("linear", encoder.width, self.classes, True))


@contextmanager
def _naming_plugin_errors(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or not candidate.plugins:
            raise
        raise UserError(f"{candidate} failed: {described(error)}") from error


@torch.no_grad()
def _as_head(candidate: Candidate, network: Network, device: torch.device) -> Head:
    """An algorithm may have replaced the linear layer, by an average of several for example."""
    width = network.encoder.width
    sample = np.random.default_rng(0).standard_normal((1, width), np.float32)
    inputs = torch.cat([torch.eye(width + 1, width), torch.from_numpy(sample)]).to(device)
    units, bias, expected = np.split(network.classifier(inputs).cpu().numpy(), [width, width + 1])
    head = Head(np.ascontiguousarray((units - bias).T), bias[0])
    if not np.isfinite(head.weight).all():
        raise UserError(f"{candidate} diverged; try a lower learning_rate, or the frozen depth")
    if not np.allclose(head.logits(sample), expected, atol=1e-2 * (1 + abs(expected).max())):
        raise UserError(
            f"{candidate} has a classifier that is not linear; run it in a study instead"
        )
    return head

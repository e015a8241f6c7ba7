"""The small problem that both libraries train on, and the settings of each comparison."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from semibench.algorithms.base import Task
from semibench.algorithms.registry import Registry, build_algorithm
from semibench.augment.image import all_turns
from semibench.augment.views import Views
from semibench.data.batches import Inputs
from semibench.data.splits import Split
from semibench.models.encoder import Encoder
from semibench.models.network import Network
from semibench.study.settings.training import Training
from semibench.training.hardware import Hardware
from semibench.training.trainer import Trainer

RECORDED = Path(__file__).with_name("semilearn-0.3.2.json")
CLASSES, WIDTH, SIDE = 3, 6, 8
LABELLED_COUNT, POOL, BATCH = 24, 30, 8
STEPS = 24
TRAINING = Training(
    steps=40,
    full_steps=1,
    labelled_batch=BATCH,
    unlabelled_batch=BATCH,
    optimiser="sgd",
    learning_rate=0.03,
    warm_up=0,
    ema=0.9,
)


@dataclass(frozen=True)
class Case:
    algorithm: str
    ours: dict = field(default_factory=dict)
    theirs: dict = field(default_factory=dict)
    peer_algorithm: str | None = None
    training: Training = TRAINING
    tolerance: float = 2e-5
    note: str = ""
    batch_norm: tuple[bool, ...] = (False, True)


def thresholded(algorithm, ours=(), theirs=(), **more):
    return Case(
        algorithm, {"threshold": 0.6, **dict(ours)}, {"p_cutoff": 0.6, **dict(theirs)}, **more
    )


CASES = [
    Case("supervised"),
    Case("pimodel", theirs={"ulb_loss_ratio": 10}),
    thresholded("pseudolabel"),
    Case("meanteacher", {"decay": 0.9}, {"ulb_loss_ratio": 50}),
    # A larger xi on both sides: the probe magnifies rounding errors by 1 / xi.
    Case("vat", {"epsilon": 2, "xi": 0.1}, {"vat_eps": 2, "ent_loss_ratio": 0}, tolerance=2e-4),
    Case(
        "vat_entmin",
        {"epsilon": 2, "xi": 0.1},
        {"vat_eps": 2, "ent_loss_ratio": 0.06},
        "vat",
        tolerance=2e-4,
    ),
    # With batch norm the peer runs the blends in separate batches, which is a fault.
    Case(
        "mixmatch",
        theirs={"ulb_loss_ratio": 10, "T": 0.5, "mixup_alpha": 0.5, "unsup_warm_up": 0.4},
        batch_norm=(False,),
    ),
    Case(
        "remixmatch",
        theirs={"ulb_loss_ratio": 1.5, "T": 0.5, "mixup_alpha": 0.75},
        batch_norm=(False,),
    ),
    # The peer ignores the temperature.
    thresholded("uda", {"temperature": 1}, {"tsa_schedule": "none"}),
    thresholded("fixmatch"),
    Case(
        "dash",
        {"prelude": 0, "first_bound": 1.0, "floor": 0.5, "shrink_every": 4},
        {"rho_min": 0.5, "T": 0.5},
    ),
    thresholded(
        "comatch",
        {"bank_batches": 4, "alignment_window": 5},
        {"queue_batch": 4, "da_len": 5, "T": 0.2, "proj_size": 64},
    ),
    # With batch norm it amplifies float32's rounding. In float64 the two agree to 3e-11.
    thresholded("crmatch", tolerance=1e-4),
    Case(
        "flexmatch",
        {"threshold": 0.6, "threshold_warm_up": False},
        {"p_cutoff": 0.6, "thresh_warmup": False},
    ),
    Case("flexmatch", {"threshold": 0.65}, {"p_cutoff": 0.65}, note=" with warm-up"),
    Case("adamatch", {"decay": 0.9}, {"ema_p": 0.9}),
    # The peer's other way to update its bank normalises along the wrong axis.
    thresholded(
        "simmatch",
        {"bank": "teacher", "bank_warm_up": 4, "alignment_window": 5},
        {"dataset": "semi_aves", "da_len": 5, "T": 0.1, "proj_size": 128},
        # During the warm-up, the peer would decay the weights of the idle head.
        training=TRAINING.replace(weight_decay=0),
        # Its teacher pass also leaks into the running statistics.
        batch_norm=(False,),
    ),
    Case(
        "freematch", {"decay": 0.8, "fairness_weight": 0.05}, {"ema_p": 0.8, "ent_loss_ratio": 0.05}
    ),
    Case("softmatch", {"decay": 0.8}, {"ema_p": 0.8}),
    thresholded("defixmatch", theirs={"ulb_loss_ratio": 0.5}),
]
VARIANTS = {
    case.algorithm + case.note + (" with batch norm" if batch_norm else ""): (case, batch_norm)
    for case in CASES
    for batch_norm in case.batch_norm
}


def noise(purpose, shape):
    """From NumPy's legacy generator, whose numbers never change between versions."""
    generator = np.random.RandomState(zlib.crc32(repr(purpose).encode()))
    return torch.from_numpy(generator.standard_normal(tuple(shape))).float()


def mixup_draws(index, rows):
    generator = np.random.RandomState(index)
    return generator.beta(0.75, 0.75), generator.permutation(rows)


def quarter_turns(index):
    return np.random.RandomState(index).randint(4, size=BATCH)


def positions(index, size):
    return np.random.RandomState(index).permutation(size)[:BATCH]


def images(rows, view, index):
    """Each class has a colour, which stronger views bury in more noise."""
    colours = torch.eye(CLASSES)[rows % CLASSES][..., None, None]
    own = noise("examples", (POOL, CLASSES, 1, 1))[rows]
    spread = 0.3 if view.strength == "weak" else 0.8
    purpose = (index, view.labelled, view.strength, view.draw, view.turned)
    batch = 1.5 * colours + 0.7 * own + spread * noise(purpose, (len(rows), CLASSES, SIDE, SIDE))
    return all_turns(batch).flatten(0, 1) if view.turned else batch


def body(batch_norm):
    norm = nn.BatchNorm2d(WIDTH) if batch_norm else nn.Identity()
    return nn.Sequential(
        nn.Conv2d(CLASSES, WIDTH, (1, 3), padding="same", bias=False), norm, nn.Tanh()
    )


def initialise(module):
    """Weights that depend only on their shape, and on how many of that shape came before."""
    seen = []
    for name, weight in module.named_parameters():
        if weight.ndim > 1:
            shape = tuple(weight.shape)
            weight.data.copy_(noise((shape, seen.count(shape)), shape) / weight[0].numel() ** 0.5)
            seen.append(shape)
        elif name.endswith("bias"):
            weight.data.copy_(0.3 * noise("bias", weight.shape).abs())


def state_of(encoder, classifier):
    """The weights and running statistics that both libraries' networks have."""
    tensors = [*encoder.state_dict().values(), *classifier.state_dict().values()]
    return torch.cat([each.flatten() for each in tensors if each.is_floating_point()]).tolist()


class TinyEncoder(Encoder):
    width, map_area = WIDTH, SIDE * SIDE

    def __init__(self, batch_norm):
        super().__init__()
        self.body = body(batch_norm)

    def forward(self, embedded):
        return self.body(embedded.values)


class FixedViews(Views):
    def plain(self, rows):
        raise NotImplementedError

    def augmented(self, rows, view, randomness):
        return Inputs(images(rows, view, randomness.step))


@dataclass
class FixedStream:
    size: int

    def batch(self, step):
        return positions(step, self.size)


def our_trainer(algorithm, settings, batch_norm, training=TRAINING):
    """The real trainer and algorithm, on the small problem."""
    labelled, nothing = np.arange(LABELLED_COUNT), np.arange(0)
    split = Split(
        np.arange(CLASSES), labelled, labelled % CLASSES, np.arange(POOL), nothing, nothing, nothing
    )
    task = Task(CLASSES, torch.from_numpy(split.labels), POOL, WIDTH, WIDTH * SIDE * SIDE, training)
    built = build_algorithm(Registry().resolve(algorithm, {algorithm: settings}), task)
    network = Network(TinyEncoder(batch_norm), nn.Linear(WIDTH, CLASSES))
    trainer = Trainer(network, built, FixedViews(), split, Hardware(torch.device("cpu"), False), 0)
    for each in (trainer.network, trainer.evaluated):
        initialise(each)
    if algorithm == "simmatch":
        built.bank.copy_(first_bank())
    streams = {"labelled": LABELLED_COUNT, "unlabelled": POOL, "turned": POOL}
    vars(trainer.context).update({name: FixedStream(size) for name, size in streams.items()})
    return trainer


def first_bank():
    return nn.functional.normalize(noise("bank", (LABELLED_COUNT, 128)))

"""What must hold for every algorithm in the registry, so a new one is covered at once."""

import copy
import dataclasses
import inspect
import io
import itertools
import re

import numpy as np
import pytest
import torch

from helpers import (
    ALGORITHMS,
    COMBINATIONS,
    REGISTRY,
    SEMI_SUPERVISED,
    eager,
    gradients,
    trainer_for,
)
from semibench.study.workspace import Workspace


def depends_on_modality(algorithm):
    """Whether it handles inputs or runs a network itself, where most only read outputs."""
    kind = REGISTRY.parts[REGISTRY.stack(algorithm)[-1]]
    calls = re.search(r"step\.(inputs|run|teacher|evaluated)\(|unpooled", inspect.getsource(kind))
    return bool(calls) or "fixed" in vars(kind)


# FixMatch stands for the algorithms that cannot tell one modality from another.
ON_SEQUENCES = ["fixmatch", *filter(depends_on_modality, ALGORITHMS)]


def cases(algorithms, tasks=("features", "image"), further_tasks=("text", "audio")):
    """Every algorithm runs on `tasks`. Of these, only the model for images has batch norm."""
    some = [name for name in algorithms if name in ON_SEQUENCES]
    pairs = [*itertools.product(algorithms, tasks), *itertools.product(some, further_tasks)]
    return pytest.mark.parametrize(("algorithm", "task"), pairs)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Shared, so that each dataset is prepared once."""
    return Workspace(tmp_path_factory.mktemp("shared"))


@pytest.fixture
def build(write_study, workspace):
    """Gives a trainer in which every part of the algorithm is at work from the third step on."""

    def trainer(algorithm, task, *overrides, threshold=0, device=None):
        study = write_study(task, algorithms=algorithm)
        return trainer_for(
            study, workspace, *eager(algorithm, threshold), *overrides, device=device
        )

    return trainer


def take_steps(trainer, count):
    return [trainer.step().scalars for _ in range(count)]


def attributes(algorithm):
    """All numbers that an algorithm holds, whether or not they are in its `state_dict`."""
    members = (vars(module) | module._buffers for module in algorithm.modules())
    kinds = torch.Tensor | np.ndarray | int | float
    return [value for each in members for value in each.values() if isinstance(value, kinds)]


def assert_identical(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


# FixMatch has no state of its own, so remedies also wrap a base that has.
@cases([*ALGORITHMS, *(name for name in COMBINATIONS if name.startswith("remixmatch"))])
def test_training_continues_exactly_from_a_saved_state(algorithm, task, build):
    overrides = ("split.imbalance=2", "training={learning_rate: 0.05, ema: 0.5}")
    first, second = (build(algorithm, task, *overrides, threshold=0.45) for _ in range(2))
    take_steps(first, 3)
    saved = io.BytesIO()
    torch.save(first.state_dict(), saved)
    second.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    # The next steps alone could hide lost state, if it happens to be rebuilt before it is read.
    assert_identical(attributes(second.algorithm), attributes(first.algorithm))
    assert_identical(take_steps(second, 2), take_steps(first, 2))
    for part in ("network", "evaluated", "algorithm"):
        assert_identical(getattr(second, part).state_dict(), getattr(first, part).state_dict())


def gradients_by_term(trainer):
    """The backbone's gradient in one step, from each term of the loss. No weight changes."""
    algorithm, weights, found = trainer.algorithm, list(trainer.network.encoder.parameters()), {}

    def recording(hook):
        def record(step, targets):
            terms = getattr(type(algorithm), hook)(algorithm, step, targets)
            for name, term in terms.items():
                each = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
                found[name] = torch.cat([gradient.flatten() for gradient in each])
            return terms

        return record

    algorithm.losses, algorithm.extra_losses = recording("losses"), recording("extra_losses")
    total, summed = gradients(trainer), sum(found.values())
    # The backbone's weights come first.
    assert (total[: len(summed)] - summed).norm() < 1e-3 * summed.norm()
    return dict(found)


MAY_LACK_GRADIENT = {
    "fixmatch_cossl": "balanced",  # learns from frozen features
    "refixmatch": "unconfident",  # at a threshold of 0, every row is confident
    "freematch": "fairness",  # is constant while all rows are predicted as one class
}


@cases(SEMI_SUPERVISED)
def test_unlabelled_data_moves_the_gradient(algorithm, task, build):
    """Term by term: through batch norm, unlabelled rows move even the labelled loss's gradient."""
    trainer = build(algorithm, task)
    for weight in trainer.network.classifier.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    take_steps(trainer, 2)
    if algorithm == "openmatch":  # its detectors have hardly been trained
        trainer.algorithm.inliers.fill_(1)
    state = copy.deepcopy(trainer.state_dict())
    before = gradients_by_term(trainer)
    for name, gradient in before.items():
        assert gradient.any() or MAY_LACK_GRADIENT.get(algorithm) == name, name

    trainer.load_state_dict(state)
    np.random.default_rng(0).shuffle(trainer.context.split.unlabelled)
    term = "entropy" if algorithm == "entmin" else "unlabelled"
    change = gradients_by_term(trainer)[term] - before[term]
    assert change.norm() > 0.01 * before[term].norm()


def scale_weights(algorithm, factors):
    """From now on, multiply the unlabelled rows' weights by `factors`."""
    compute_targets = algorithm.targets

    def scaled(step):
        targets = compute_targets(step)
        return dataclasses.replace(targets, weights=factors * targets.weights)

    algorithm.targets = scaled


@cases(SEMI_SUPERVISED, tasks=["text"], further_tasks=["audio"])
def test_a_step_in_which_no_row_counts(algorithm, task, build):
    trainer = build(algorithm, task)
    scale_weights(trainer.algorithm, 0)
    scalars = trainer.step().scalars
    assert scalars["loss"].isfinite()
    assert scalars.get("unlabelled_loss", 0) == 0


@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_targets_carry_no_gradient(algorithm, build):
    trainer, seen = build(algorithm, "image"), []
    losses = trainer.algorithm.losses
    trainer.algorithm.losses = lambda step, targets: seen.append(targets) or losses(step, targets)
    trainer.step()
    (targets,) = seen
    tensors = [targets.probabilities, targets.labels, targets.weights, *targets.extra.values()]
    assert not any(tensor.requires_grad for tensor in tensors)


@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_skipping_rows_of_weight_zero_leaves_the_gradient_as_it_is(algorithm, build):
    trainer = build(algorithm, "features")
    take_steps(trainer, 2)
    scale_weights(trainer.algorithm, torch.tensor([1, 0, 1, 1, 0, 0]))
    state = copy.deepcopy(trainer.state_dict())
    skipping = gradients(trainer)
    trainer.load_state_dict(state)
    trainer.algorithm.passes = dataclasses.replace(trainer.algorithm.passes, weighted=())
    torch.testing.assert_close(skipping, gradients(trainer))


@cases(ALGORITHMS, tasks=["image"], further_tasks=["timm", "text", "audio"])
def test_steps_run_in_bfloat16_on_single_rows(algorithm, task, build):
    override = "training={precision: bfloat16, labelled_batch: 1, unlabelled_batch: 1}"
    assert all(step["loss"].isfinite() for step in take_steps(build(algorithm, task, override), 3))


@cases(ALGORITHMS, tasks=["image"], further_tasks=["text"])
def test_a_step_never_reads_from_the_device(algorithm, task, build, monkeypatch):
    """Tensors on the meta device have shapes but no values, so any read by the host fails."""
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: None)  # it has no meta kernel
    steps = take_steps(build(algorithm, task, device="meta"), 3)
    assert all(value.is_meta for step in steps for value in step.values())


def test_every_algorithm_trains_a_head_on_frozen_features(build):
    for algorithm in ALGORITHMS:
        steps = take_steps(build(algorithm, "vit", "protocol=frozen"), 3)
        assert all(step["loss"].isfinite() for step in steps), algorithm


@pytest.mark.parametrize("base", sorted({REGISTRY.stack(name)[0] for name in COMBINATIONS}))
def test_every_remedy_changes_what_its_base_predicts(base, build):
    def predictions(algorithm, threshold=0, steps=8):
        overrides = [
            "labels=12",
            "split={imbalance: 2, pool_imbalance: -5, unlabelled: 40, test: 0.05}",
            "training={learning_rate: 0.05, ema: 0, unlabelled_batch: 32}",
            f"training.steps={steps}",
        ]
        trainer = build(algorithm, "features", *overrides, threshold=threshold)
        take_steps(trainer, trainer.total_steps)
        return trainer.predict(trainer.context.split.test)

    plain = predictions(base)
    for name in (each for each in COMBINATIONS if REGISTRY.stack(each)[0] == base):
        # Adsh changes which rows count. The others show best where all do.
        if name.endswith("adsh"):
            change = predictions(name, 0.8, steps=16) - predictions(base, 0.8, steps=16)
        else:
            change = predictions(name) - plain
        assert change.abs().max() > 1e-4, name


@pytest.mark.parametrize(
    "name", [each for each in COMBINATIONS if each.startswith(("remixmatch", "fixmatch"))]
)
def test_a_remedy_leaves_batch_norm_one_update_a_step(name, build):
    trainer = build(name, "image")
    take_steps(trainer, 3)
    assert trainer.context.batch_norms[0].num_batches_tracked == 3

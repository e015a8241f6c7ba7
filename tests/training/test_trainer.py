"""What must hold for every algorithm in the registry."""

import dataclasses
import itertools

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from helpers import (
    ALGORITHMS,
    COMBINATIONS,
    MODALITIES,
    SEMI_SUPERVISED,
    eager,
    gradients,
    prepared,
    trained,
    trainer_for,
)
from semibench.algorithms.base import Algorithm
from semibench.analysis.scores import Scorer
from semibench.augment.views import LABELLED, STRONG, WEAK
from semibench.common.errors import Stopped, UserError
from semibench.common.files import SEAL, file_digests, sealed_digest, write_json
from semibench.data.batches import BatchSampler, Inputs
from semibench.data.store import TRUTH
from semibench.study.run_folder import Predictions
from semibench.study.settings.training import Training
from semibench.study.workspace import Workspace
from semibench.training.optimiser import rate_factor
from semibench.training.run import train
from semibench.training.step import batch_norms
from semibench.training.trainer import Trainer

NO_DROPOUT = {
    "features": [],
    "image": [],
    "timm": ["backbone.arguments.drop_path_rate=0"],
    "text": ["backbone.arguments={hidden_dropout_prob: 0, attention_probs_dropout_prob: 0}"],
}


def stop_after(steps):
    calls = itertools.count()
    return lambda: next(calls) >= steps


def record(workspace, key):
    folder = workspace.run(key)
    files = (folder.weights_file, folder.history_file, folder.predictions_file)
    return [file.read_bytes() for file in files]


def train_alone(study, workspace, *overrides, **options):
    plan = prepared(study, workspace, *overrides)
    *generations, key = plan.runs
    for each in generations:
        train(plan, each, workspace)
    train(plan, key, workspace, **options)
    return key


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        *itertools.product(ALGORITHMS, MODALITIES),
        *((name, "image") for name in COMBINATIONS if name.startswith("remixmatch")),
        *((name, "features") for name in COMBINATIONS if name not in ALGORITHMS),
    ],
)
def test_a_resumed_run_is_bit_identical(algorithm, task, write_study, tmp_path):
    study = write_study(task, algorithms=algorithm, split={"validation": 6, "imbalance": 2})
    overrides = [*eager(algorithm, threshold=0.45), "training.learning_rate=0.05"]
    whole, pieces = Workspace(tmp_path / "whole"), Workspace(tmp_path / "pieces")
    key = train_alone(study, whole, *overrides)
    for steps in (3, 2):
        with pytest.raises(Stopped):
            train_alone(study, pieces, *overrides, should_stop=stop_after(steps))
        torch.rand(1), np.random.rand()
    train_alone(study, pieces, *overrides)
    assert record(pieces, key) == record(whole, key)
    assert not pieces.run(key).checkpoint_files[0].exists()


@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_a_checkpoint_holds_all_that_an_algorithm_has_changed(algorithm, write_study, workspace):
    """A resumed run can hide a loss, if the state happens to be rebuilt before it is read."""

    def state(trainer):
        members = (vars(module) | module._buffers for module in trainer.algorithm.modules())
        kinds = torch.Tensor | np.ndarray | int | float
        return [value for each in members for value in each.values() if isinstance(value, kinds)]

    study = write_study(algorithms=algorithm)
    first, second = (trainer_for(study, workspace, *eager(algorithm)) for _ in range(2))
    for _ in range(5):
        first.step()
    second.load_state_dict(first.state_dict())
    torch.testing.assert_close(state(second), state(first), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("stop", range(1, 6))
def test_a_run_resumes_in_either_phase_with_sgd(stop, write_study, tmp_path):
    study = write_study(algorithms="dash")
    overrides = ("training.steps=150", "training.optimiser=sgd")
    whole, pieces = Workspace(tmp_path / "whole"), Workspace(tmp_path / "pieces")
    key = train_alone(study, whole, *overrides)
    with pytest.raises(Stopped):
        train_alone(study, pieces, *overrides, should_stop=stop_after(stop))
    train_alone(study, pieces, *overrides)
    assert record(pieces, key) == record(whole, key)


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_a_weight_may_get_its_first_gradient_late(optimiser, write_study, workspace):
    overrides = (*eager("simmatch"), f"training.optimiser={optimiser}")
    trainer = trainer_for(write_study(algorithms="simmatch"), workspace, *overrides)
    assert ["instance_loss" in trainer.step().scalars for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_skipping_rows_does_not_change_any_algorithms_gradient(algorithm, write_study, workspace):
    found = []
    for skips in (True, False):
        trainer = trainer_for(write_study(algorithms=algorithm), workspace, *eager(algorithm, 0.9))
        for _ in range(2):
            trainer.step()
        for weight in trainer.network.classifier.parameters():
            weight.data *= 20
        if not skips:
            trainer.algorithm.passes = dataclasses.replace(trainer.algorithm.passes, weighted=())
        found.append(gradients(trainer))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("task", ["image", "timm", "text", "audio"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_steps_in_bfloat16_on_single_rows(algorithm, task, write_study, workspace):
    overrides = ["training={precision: bfloat16, labelled_batch: 1, unlabelled_batch: 1}"]
    trainer = trainer_for(
        write_study(task, algorithms=algorithm), workspace, *overrides, *eager(algorithm)
    )
    assert all(trainer.step().scalars["loss"].isfinite() for _ in range(3))


def test_a_crash_between_checkpoints_leaves_no_trace(write_study, tmp_path, monkeypatch):
    study, steps = write_study(), "training.steps=200"
    whole, crashed = Workspace(tmp_path / "whole"), Workspace(tmp_path / "crashed")
    key = train_alone(study, whole, steps)
    with pytest.raises(Stopped):
        train_alone(study, crashed, steps, should_stop=stop_after(50))
    calls = itertools.count(30, -1)
    with pytest.raises(ZeroDivisionError):
        train_alone(study, crashed, steps, should_stop=lambda: 1 / next(calls) < 0)
    assert crashed.run(key).steps_logged() == 80
    assert "ZeroDivisionError" in crashed.run(key).failure()
    train_alone(study, crashed, steps)
    assert record(crashed, key) == record(whole, key)
    assert crashed.run(key).failure() is None


def test_a_failed_save_keeps_the_last_checkpoint(write_study, workspace, monkeypatch):
    with pytest.raises(Stopped):
        train_alone(write_study(), workspace, should_stop=stop_after(2))
    (checkpoint,) = workspace.root.rglob("*checkpoint.pt")
    saved = checkpoint.read_bytes()

    def fill_the_disk(state, stream):
        stream.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(torch, "save", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        train_alone(write_study(), workspace, "execution.checkpoint_minutes=0")
    assert checkpoint.read_bytes() == saved
    checkpoint.write_bytes(saved[:1000])
    with pytest.raises(UserError, match="damaged"):
        train_alone(write_study(), workspace)


def test_a_finished_run_is_not_trained_again(write_study, workspace):
    key = train_alone(write_study(), workspace)
    finished_at = workspace.run(key).result_file.stat().st_mtime_ns
    train_alone(write_study(), workspace)
    assert workspace.run(key).result_file.stat().st_mtime_ns == finished_at


def test_a_loss_that_is_not_finite_fails_the_run(write_study, workspace):
    overrides = ("training.steps=500", "training.optimiser=sgd", "training.learning_rate=1e30")
    with pytest.raises(UserError, match="the loss is not finite at step 2;"):
        train_alone(write_study(), workspace, *overrides)
    (folder,) = (workspace.root / "results/runs").iterdir()
    assert not workspace.run(folder.name).finished
    assert "not finite" in workspace.run(folder.name).failure()


def test_a_store_that_has_changed_is_refused(write_study, workspace):
    plan = prepared(write_study(), workspace)
    ((key, spec),) = plan.runs.items()
    with (workspace.store(spec.dataset) / "inputs.bin").open("r+b") as stream:
        stream.write(b"\1")
    with pytest.raises(UserError, match="has changed since it was made"):
        train(plan, key, workspace)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_training_needs_no_hidden_or_test_label(algorithm, write_study, tmp_path):
    study = write_study(algorithms=algorithm, split={"validation": 20})
    honest, blind = Workspace(tmp_path / "honest"), Workspace(tmp_path / "blind")
    key = train_alone(study, honest, *eager(algorithm))
    plan = prepared(study, blind, *eager(algorithm))
    store, split_file = blind.store(plan.runs[key].dataset), blind.split(plan.runs[key].split)
    (store / TRUTH).unlink()
    write_json(store / SEAL, file_digests(store))
    np.savez(split_file, **dict(np.load(split_file)) | {"data_digest": sealed_digest(store)})
    for each in plan.runs:
        train(plan, each, blind)
    assert record(blind, key) == record(honest, key)


def test_validation_selects_the_checkpoint_whose_weights_are_kept(write_study, workspace):
    study = write_study(algorithms="supervised", split={"validation": 30})
    overrides = ("training.steps=200", "training.evaluations=20")
    folder = workspace.run(train_alone(study, workspace, *overrides))
    errors = {p["step"]: p["validation_error"] for p in folder.history() if "validation_error" in p}
    result, predictions = folder.result(), Predictions.read(folder.predictions_file)
    assert result.selected_step == min(errors, key=errors.get) < 200
    assert result.validation_error == errors[result.selected_step]
    fresh = trainer_for(study, workspace, *overrides)
    fresh.evaluated.load_state_dict(safetensors.torch.load_file(folder.weights_file))
    assert (fresh.predict(predictions.rows).numpy() == np.load(folder.probabilities_file)).all()


@pytest.mark.parametrize("task", MODALITIES)
@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_unlabelled_data_moves_the_gradient(algorithm, task, write_study, workspace):
    def gradient(shuffle):
        study = write_study(task, algorithms=algorithm)
        trainer = trainer_for(study, workspace, *eager(algorithm))
        for weight in trainer.network.classifier.parameters():
            torch.nn.init.normal_(weight)
        for _ in range(5):
            trainer.step()
        if shuffle:
            np.random.default_rng(0).shuffle(trainer.context.split.unlabelled)
        return gradients(trainer)

    assert gradient(False).equal(gradient(False))
    assert (gradient(True) - gradient(False)).norm() > 1e-3


@pytest.mark.parametrize("task", ["features", "image"])
@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_targets_carry_no_gradient(algorithm, task, write_study, workspace):
    trainer, seen = trainer_for(write_study(task, algorithms=algorithm), workspace), []
    losses = trainer.algorithm.losses
    trainer.algorithm.losses = lambda step, targets: seen.append(targets) or losses(step, targets)
    trainer.step()
    (targets,) = seen
    tensors = [targets.probabilities, targets.labels, targets.weights, *targets.extra.values()]
    assert not any(tensor.requires_grad for tensor in tensors)


@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_every_term_of_the_loss_reaches_the_backbone(algorithm, write_study, workspace):
    trainer = trainer_for(write_study("image", algorithms=algorithm), workspace, *eager(algorithm))
    for _ in range(4):
        trainer.step()
    own, step = trainer.next_step()
    with torch.no_grad():
        targets = own.targets(step)
    targets = dataclasses.replace(targets, weights=torch.ones_like(targets.weights))
    first_layer = next(trainer.network.encoder.parameters())
    cut_off = {
        name
        for name, term in (own.losses(step, targets) | own.extra_losses(step, targets)).items()
        if torch.autograd.grad(term, first_layer, retain_graph=True, allow_unused=True)[0] is None
    }
    assert cut_off == ({"balanced"} if algorithm.endswith("cossl") else set())


def test_the_average_is_evaluated_within_a_step_as_it_is_after_one(write_study, workspace):
    trainer = trainer_for(
        write_study("image"),
        workspace,
        "training.ema=0.5",
        "image={shift: 0, horizontal_flip: false}",
    )
    weights = trainer.network.classifier.weight
    average = weights.detach().clone()
    for _ in range(3):
        trainer.step()
        average = (average + weights.detach()) / 2
    rows, positions = trainer.context.split.labelled, np.array([4, 1])
    features, logits = (
        trainer.evaluate(rows, keep) for keep in (lambda o: o.features, lambda o: o.logits)
    )
    torch.testing.assert_close(logits, features @ average.T + trainer.evaluated.classifier.bias)
    within = trainer.next_step()[1].evaluated(LABELLED, positions)
    torch.testing.assert_close(within.logits, logits[positions])


def test_scores_are_those_of_the_checkpoint_that_validation_selects(write_study, workspace):
    split = {"validation": 12, "without": 9}
    study = write_study(
        dataset="digits", backbone="mlp", labels=18, algorithms="supervised", split=split
    )
    plan = trained(study, workspace, "training.steps=60", "training.evaluations=20")
    (key,) = plan.runs
    scorer, folder = Scorer(plan, workspace), workspace.run(key)
    metrics, errors = scorer.score(key).metrics, scorer.curves(key)["test_error"]
    assert metrics["error"] == pytest.approx(errors[folder.result().selected_step])
    assert (
        metrics["error"] > metrics["best_checkpoint_error"] == pytest.approx(min(errors.values()))
    )
    confidence = np.load(folder.probabilities_file).max(1)
    novelty = Predictions.read(folder.predictions_file).novelty[: len(confidence)]
    np.testing.assert_allclose(expit(-novelty), confidence, atol=1e-5)


@pytest.mark.parametrize("share_masked", [0, 0.5, 1])
@pytest.mark.parametrize("task", NO_DROPOUT)
def test_shortcuts_give_the_gradient_of_one_plain_pass(task, share_masked, write_study, workspace):
    trainer = trainer_for(write_study(task), workspace, *NO_DROPOUT[task])
    network, step = trainer.network, trainer.next_step()[1]
    torch.nn.init.normal_(network.classifier.weight, generator=torch.manual_seed(0))
    joined = Inputs.concatenate([step._stored(view) for view in (LABELLED, WEAK, STRONG)])
    labelled, weak, strong = network(network.encoder.embed(joined)).logits.split([4, 6, 6])
    confidence, classes = weak.detach().softmax(1).max(1)
    threshold = {0: 0, 0.5: confidence.quantile(0.5).item(), 1: 1}[share_masked]
    losses = (confidence >= threshold) * F.cross_entropy(strong, classes, reduction="none")
    loss = F.cross_entropy(labelled, step.labels) + losses.mean()
    expected = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)

    passes = []
    network.register_forward_hook(
        lambda _, __, out: passes.append((len(out.logits), out.logits.requires_grad))
    )
    trainer.algorithm.settings = trainer.algorithm.settings.replace(threshold=threshold)
    torch.testing.assert_close(
        gradients(trainer), torch.cat([each.flatten() for each in expected]), atol=2e-5, rtol=1e-4
    )
    shortened = [(6, False), (4 + 6 * (1 - share_masked), True)]
    assert passes == ([(16, True)] if task == "image" else shortened)


@pytest.mark.parametrize("algorithm", ["pimodel", "pseudolabel", "meanteacher", "vat_entmin"])
def test_separate_passes_leave_batch_norm_to_the_labelled_batch(algorithm, write_study, workspace):
    statistics = []
    for name in (algorithm, "supervised"):
        trainer = trainer_for(write_study("image", algorithms=name), workspace)
        trainer.step()
        statistics.append([norm.running_mean for norm in batch_norms(trainer.network)])
    assert statistics[0][0].any()
    assert all(map(torch.equal, *statistics, strict=True))


def test_a_short_run_shortens_batch_norms_horizon(write_study, workspace):
    trainer = trainer_for(write_study("wrn"), workspace, "training.steps=2048")
    assert batch_norms(trainer.network)[0].momentum == pytest.approx(0.01)


def test_an_algorithms_heads_are_trained_and_averaged(write_study, workspace):
    class WithHead(Algorithm):
        def attach(self, network):
            network.heads["second"] = torch.nn.Linear(self.task.feature_width, self.task.classes)

        def labelled_loss(self, step):
            return F.cross_entropy(
                step.network.heads["second"](step[LABELLED].features), step.labels
            )

    plain = trainer_for(write_study(), workspace)
    context, algorithm = plain.context, WithHead(Algorithm.Settings(), plain.algorithm.task)
    trainer = Trainer(plain.network, algorithm, context.views, context.split, context.hardware, 0)
    before = trainer.evaluated.heads["second"].weight.clone()
    trainer.step()
    assert not trainer.evaluated.heads["second"].weight.equal(before)


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        (algorithm, task)
        for algorithm in ALGORITHMS
        # A remedy adds nothing that depends on the backbone.
        for task in (["image"] if algorithm in COMBINATIONS else [*MODALITIES, "timm"])
    ],
)
def test_a_step_never_reads_from_the_device(algorithm, task, write_study, workspace, monkeypatch):
    """Tensors on the meta device have shapes but no values, so any read by the host fails."""
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: None)  # it has no meta kernel
    study = write_study(task, algorithms=algorithm)
    trainer = trainer_for(study, workspace, *eager(algorithm), device="meta")
    assert {value.device.type for _ in range(3) for value in trainer.step().scalars.values()} == {
        "meta"
    }


@pytest.mark.parametrize("task", ["text", "audio"])
@pytest.mark.parametrize("algorithm", SEMI_SUPERVISED)
def test_a_step_in_which_no_row_counts(algorithm, task, write_study, workspace):
    trainer = trainer_for(write_study(task, algorithms=algorithm), workspace, *eager(algorithm))
    targets = trainer.algorithm.targets

    def without_weight(step):
        found = targets(step)
        return dataclasses.replace(found, weights=0 * found.weights)

    trainer.algorithm.targets = without_weight
    scalars = trainer.step().scalars
    assert scalars["loss"].isfinite()
    assert scalars.get("unlabelled_loss", 0) == 0


@given(st.integers(1, 40), st.integers(1, 50), st.integers(0, 9))
def test_a_stream_is_a_chain_of_permutations_that_can_be_entered_anywhere(size, batch, seed):
    stream = BatchSampler(size, batch, seed, "test")
    drawn = np.concatenate([stream.batch(step) for step in range(2 * size)])
    assert (np.sort(drawn.reshape(-1, size)) == np.arange(size)).all()
    assert (
        BatchSampler(size, batch, seed, "test").batch(size) == drawn[size * batch :][:batch]
    ).all()


def test_the_schedule_is_usbs():
    training = Training(steps=204_800, warm_up=0.025)
    factors = [rate_factor(step, training) for step in (0, 2560, 5120, 204_800)]
    assert factors == pytest.approx([0, 0.5, 1, 0.195], abs=1e-3)

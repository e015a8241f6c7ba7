"""Stopping and resuming a run, its checkpoints, and the choice of the one that is reported."""

import itertools

import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.special import expit

from helpers import MODALITIES, eager, prepared, trained, trainer_for
from semibench.analysis.scores import Scorer
from semibench.common.errors import Stopped, UserError
from semibench.common.files import SEAL, file_digests, sealed_digest, write_json
from semibench.data.store import TRUTH
from semibench.study.run_folder import Predictions
from semibench.study.workspace import Workspace
from semibench.training.checkpoints import load_checkpoint, save_checkpoint
from semibench.training.run import train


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
        *(("flexmatch", task) for task in MODALITIES),
        ("supervised", "image"),
        ("fixmatch_crest+", "features"),
    ],
)
def test_a_resumed_run_is_bit_identical(algorithm, task, write_study, tmp_path):
    """`tests/algorithms/test_every_algorithm.py` has each algorithm's own state."""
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


@pytest.mark.parametrize("stop", [2, 3, 5])
def test_a_run_resumes_in_either_phase_with_sgd(stop, write_study, tmp_path):
    """Dash's supervised prelude is three steps long here."""
    study = write_study(algorithms="dash")
    overrides = ("training={optimiser: sgd, full_steps: 1}", "per_algorithm.dash.prelude=3")
    whole, pieces = Workspace(tmp_path / "whole"), Workspace(tmp_path / "pieces")
    key = train_alone(study, whole, *overrides)
    with pytest.raises(Stopped):
        train_alone(study, pieces, *overrides, should_stop=stop_after(stop))
    train_alone(study, pieces, *overrides)
    assert record(pieces, key) == record(whole, key)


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


def test_a_diverged_model_is_never_saved(write_study, workspace):
    overrides = ("training.steps=500", "training.optimiser=sgd", "training.learning_rate=1e30")
    with pytest.raises(UserError, match="not finite"):
        train_alone(write_study(), workspace, *overrides, "execution.checkpoint_minutes=0")
    (folder,) = (workspace.root / "results/runs").iterdir()
    assert load_checkpoint(workspace.run(folder.name))["trainer"]["steps_done"] == 1


def stopped_run(study, workspace):
    """The folder of a run that was stopped at its second step, and its checkpoint."""
    with pytest.raises(Stopped):
        train_alone(study, workspace, should_stop=stop_after(2))
    (path,) = (workspace.root / "results/runs").iterdir()
    folder = workspace.run(path.name)
    return folder, load_checkpoint(folder)


def test_a_checkpoint_from_other_data_is_refused(write_study, workspace):
    folder, state = stopped_run(write_study(), workspace)
    save_checkpoint(folder, state | {"sources": ["another digest", *state["sources"][1:]]})
    with pytest.raises(UserError, match="was begun on other data or weights"):
        train_alone(write_study(), workspace)


def test_a_resumed_run_counts_the_time_before_it_was_stopped(write_study, workspace):
    folder, state = stopped_run(write_study(), workspace)
    assert state["progress"]["seconds"] > 0
    state["progress"]["seconds"] = 10_000
    save_checkpoint(folder, state)
    train_alone(write_study(), workspace)
    assert folder.result().seconds > 10_000


def test_a_store_that_has_changed_is_refused(write_study, workspace):
    plan = prepared(write_study(), workspace)
    ((key, spec),) = plan.runs.items()
    with (workspace.store(spec.dataset) / "inputs.bin").open("r+b") as stream:
        stream.write(b"\1")
    with pytest.raises(UserError, match="has changed since it was made"):
        train(plan, key, workspace)


@pytest.mark.parametrize("algorithm", ["fixmatch", "fullysupervised", "fixmatch_crest"])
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


def test_of_equally_good_checkpoints_the_first_is_selected(write_study, workspace):
    study = write_study(algorithms="supervised", split={"validation": 30})
    folder = workspace.run(train_alone(study, workspace, "training.learning_rate=1e-12"))
    errors = {p["step"]: p["validation_error"] for p in folder.history() if "validation_error" in p}
    assert errors[4] == errors[8]
    assert folder.result().selected_step == 4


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

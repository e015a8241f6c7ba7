"""What only a GPU can show. `benchmarks/gpu.sh` runs these on machines that have no workflow."""

import gc
import itertools
import json
from functools import partial

import numpy as np
import pytest
import torch

from helpers import ALGORITHMS, REGISTRY, prepared
from models.test_seq2seq_sampling import assert_rows_are_sampled_plainly
from semibench import SemiSupervisedClassifier
from semibench.common.errors import Stopped
from semibench.models.encoder import SequentialEncoder
from semibench.study.workspace import Workspace
from semibench.training.run import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# Between them, these use every kind of pass that a step offers.
KINDS_OF_PASS = ["fixmatch", "vat", "meanteacher", "mixmatch"]
PLAIN = "execution.cuda_graphs=false"
STEPS = 20


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    """Some convolutions add in no fixed order, and training would magnify the difference."""
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "flags", partial(cudnn.flags, deterministic=True))
    # A graph keeps an exact pass exact going backward too, where the plain path may round.
    with cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def run(write_study, tmp_path):
    """Trains in a new folder, with a stop after each number of `stops`."""
    folders = (Workspace(tmp_path / str(number)) for number in itertools.count())

    def trained(task, algorithm, *overrides, stops=()):
        study = write_study(task, algorithms=algorithm, execution={"cuda_graphs": True})
        workspace = next(folders)
        training = {"steps": STEPS, "optimiser": "sgd", "learning_rate": 0.02, "precision": "auto"}
        # So that unlabelled data counts.
        parts = [each for each in REGISTRY.resolve(algorithm, {}) if "threshold" in each.settings]
        settings = [f"per_algorithm.{each.name}.threshold=0" for each in parts]
        plan = prepared(study, workspace, f"training={json.dumps(training)}", *settings, *overrides)
        *generations, key = plan.runs
        for each in generations:
            train(plan, each, workspace)
        for steps in stops:
            with pytest.raises(Stopped):
                train(plan, key, workspace, iter([False] * steps + [True]).__next__)
        train(plan, key, workspace)
        assert workspace.run(key).result().device == torch.cuda.get_device_name()
        return workspace.run(key)

    return trained


def assert_same_course(folder, other, tolerance=1e-4):
    losses, expected = ([point["loss"] for point in each.history()] for each in (folder, other))
    assert losses == pytest.approx(expected, rel=tolerance)
    found, expected = (np.load(each.probabilities_file) for each in (folder, other))
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize(
    ("task", "algorithm"),
    [
        *itertools.product(["wrn", "text"], ALGORITHMS),
        *itertools.product(["features", "image", "timm", "vit", "audio"], KINDS_OF_PASS),
    ],
)
def test_a_resumed_run_with_graphs_is_the_whole_plain_one(task, algorithm, run, capsys):
    replayed, plain = run(task, algorithm, stops=[7]), run(task, algorithm, PLAIN)
    assert "training goes on" not in capsys.readouterr().err
    assert (replayed.result().fast_paths, plain.result().fast_paths) == (("cuda_graphs",), ())
    assert_same_course(replayed, plain)


@pytest.mark.parametrize(
    ("task", "setting"),
    [
        ("text", "training.depth=lora"),
        # Beyond 3,072 tokens, the gradient of an embedding has another kernel.
        ("text", "training.labelled_batch=256"),
        ("audio", "training.depth=lora"),
        ("audio", "training.frozen_layers=1"),
        ("timm", "training={optimiser: adamw, learning_rate: 0.001, layer_decay: 0.5}"),
        ("timm", "training={optimiser: lamb, learning_rate: 0.001}"),
        ("wrn", "training.ema=0.9"),
        ("wrn", "backbone={name: shake, family: shake_shake, depth: 8, width: 4}"),
    ],
)
def test_graphs_follow_the_settings(task, setting, run):
    replayed, plain = (
        run(task, "fixmatch", setting, stops=[7]),
        run(task, "fixmatch", setting, PLAIN),
    )
    assert replayed.result().fast_paths == ("cuda_graphs",)
    assert_same_course(replayed, plain)


@pytest.mark.parametrize("task", ["vit", "text", "audio"])
def test_a_head_learns_from_a_frozen_backbone(task, run):
    losses = [point["loss"] for point in run(task, "supervised", "training.depth=frozen").history()]
    assert losses[-1] < losses[0]


def capturing():
    return torch.cuda.is_current_stream_capturing()


FAULTS = {
    "does not give the eager pass's output": lambda x: x + capturing(),
    "does not give the eager pass's gradient": lambda x: x + capturing() * (x - x.detach()),
    "draws random numbers on the host": lambda x: x * (1 + np.random.rand()),
    "synchronizing": lambda x: x * bool(x.isfinite().all()),
    # CUDA itself aborts this capture.
    "capture": lambda x: x * bool(not capturing() or x.isfinite().all()),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_run_whose_graph_fails_ends_as_the_plain_one(reason, run, monkeypatch, capsys):
    def faulty(encoder, embedded):
        features = torch.nn.functional.dropout(forward(encoder, embedded), 0.1, encoder.training)
        return FAULTS[reason](features)

    forward = SequentialEncoder.forward
    with monkeypatch.context() as patch:
        patch.setattr(SequentialEncoder, "forward", faulty)
        failed, plain = run("wrn", "fixmatch"), run("wrn", "fixmatch", PLAIN)
    (warning,) = (x for x in capsys.readouterr().err.splitlines() if "without CUDA graphs" in x)
    assert reason in warning
    assert failed.result().fast_paths == ()
    assert_same_course(failed, plain)
    # The job's next run is none the worse.
    assert run("wrn", "fixmatch").result().fast_paths == ("cuda_graphs",)


def test_graphs_record_compiled_passes(run):
    float32 = "training.precision=float32"
    compiled = run("features", "fixmatch", float32, "execution.compile=true")
    assert compiled.result().fast_paths == ("compile", "cuda_graphs")
    assert_same_course(compiled, run("features", "fixmatch", float32, PLAIN), tolerance=1e-3)


def test_a_jobs_runs_give_their_memory_back(run):
    def held_after_a_run():
        run("wrn", "fixmatch")
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    held = [held_after_a_run() for _ in range(4)]
    assert held[-1] <= held[1]


@pytest.mark.parametrize(
    ("files", "backbone"), [("images", "vit"), ("texts.csv", "bert"), ("clips", "wav2vec2")]
)
def test_adapters_are_the_default_for_own_data(files, backbone, samples):
    if backbone == "bert":
        rows = [line.split(",") for line in (samples / files).read_text().splitlines()[1:]]
    else:
        rows = [(file, file.parent.name) for file in sorted((samples / files).glob("*/*"))]
    examples = [row[0] for row in rows]
    labels = [row[1] if number % 4 == 0 else None for number, row in enumerate(rows)]
    model = SemiSupervisedClassifier(
        samples / backbone, algorithm="fixmatch", training={"steps": 3}
    )
    probabilities = model.fit(examples, labels).predict_proba(examples)
    assert model.algorithm_ == "fixmatch (lora)"
    np.testing.assert_allclose(model.predict_proba(examples[:5]), probabilities[:5], atol=0.02)


def test_a_row_is_sampled_as_if_alone():
    assert_rows_are_sampled_plainly("marian", "cuda")

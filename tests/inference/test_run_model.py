"""A study's run, opened as a model, says of its test examples what it said in training."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import REGISTRY, prepared, read_csv, trained
from semibench import SemiSupervisedClassifier
from semibench.algorithms.base import Algorithm
from semibench.cli import app
from semibench.common.errors import UserError
from semibench.common.files import write_text
from semibench.data.store import Column, Store
from semibench.data.whitening import fit_whitening
from semibench.study.run_folder import Predictions

WITH_OWN_HEADS = [
    name
    for name, stack in REGISTRY.names.items()
    if stack[:-1] in ((), ("fixmatch",))
    and REGISTRY.parts[stack[-1]].attach is not Algorithm.attach
]


@pytest.fixture
def finish(workspace, monkeypatch, tmp_path):
    """Trains a study's one run. Gives its folder, and its test examples' rows and names."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def train(study, *overrides):
        for each in prepared(study, workspace, *overrides).whitenings.values():
            fit_whitening(each, workspace.store(each.dataset), workspace.derived(each))
        plan = trained(study, workspace, *overrides)
        write_text(workspace.last_plan(plan.name), plan.model_dump_json())
        folder, store = workspace.run(plan.cells[0].run), workspace.store(*plan.datasets.values())
        rows = Predictions.read(folder.predictions_file).rows
        return folder, rows, [Column.open(store, "names").text(row) for row in rows]

    return train


def assert_as_in_training(folder, examples):
    model = SemiSupervisedClassifier.load(folder.path)
    assert model.predict_proba(examples) == pytest.approx(
        np.load(folder.probabilities_file), abs=1e-5
    )
    return model


@pytest.mark.parametrize(
    ("task", "overrides"),
    [
        ("image", ["dataset.image_size=12", "image.crop=0.75", "backbone.head=mlp"]),
        ("image", ["dataset.image_size=12", "dataset.compress=true"]),
        ("wrn", ["image.whiten=true", "training.ema=0.5"]),
        ("vit", ["training.depth=lora", "training.learning_rate=0.1"]),
        ("vit", ["algorithms=ensemble"]),
        ("audio", []),
    ],
)
def test_files_are_decoded_and_preprocessed_as_in_training(
    finish, write_study, tasks, task, overrides
):
    folder, _, names = finish(write_study(task), *overrides)
    assert_as_in_training(folder, [f"{tasks[task]['dataset']['path']}/{name}" for name in names])


def test_the_command_names_the_classes_that_the_run_has(finish, write_study, samples, tmp_path):
    folder, rows, _ = finish(write_study("text"), "split.without=0", "dataset.substitute={i: s}")
    app(
        ["predict", str(folder.path), str(samples / "texts.csv"), f"-o{tmp_path}/p.csv"],
        standalone_mode=False,
    )
    written, expected = (
        pd.read_csv(tmp_path / "p.csv").iloc[rows],
        np.load(folder.probabilities_file),
    )
    assert written["label"].tolist() == [("dog", "owl")[each] for each in expected.argmax(1)]
    assert written["confidence"].to_numpy() == pytest.approx(expected.max(1), abs=1e-4)


def test_a_table_without_a_header_is_predicted_as_it_was_read(
    finish, write_study, samples, tmp_path
):
    files = sorted(file.relative_to(samples / "images") for file in samples.glob("images/*/*"))
    (tmp_path / "a.csv").write_text("".join(f"{file.parent},{file}\n" for file in files))
    layout = {"columns": ["label", "path"], "files": str(samples / "images")}
    dataset = {
        "name": "a",
        "modality": "image",
        "reader": "table",
        "path": "a.csv",
        "table": layout,
    }
    folder, rows, _ = finish(write_study("image", dataset=dataset))
    app(
        ["predict", str(folder.path), f"{tmp_path}/a.csv", f"-o{tmp_path}/p.csv"],
        standalone_mode=False,
    )
    confidence = pd.read_csv(tmp_path / "p.csv")["confidence"].to_numpy()
    assert len(confidence) == len(files)
    assert confidence[rows] == pytest.approx(np.load(folder.probabilities_file).max(1), abs=1e-4)


def test_a_run_on_grey_images_opens_wherever_it_is_copied(finish, write_study, workspace, tmp_path):
    folder, rows, _ = finish(write_study("image", dataset="digits", labels=10))
    (store,) = map(Store.open, workspace.root.glob("data/prepared/digits*"))
    images = [Image.fromarray(each) for each in store.inputs.values.reshape(-1, 8, 8)[rows]]
    moved = type(folder)(shutil.move(folder.path, tmp_path / "copy"))
    assert assert_as_in_training(moved, images).classes_.tolist() == list("0123456789")


@pytest.mark.parametrize("algorithm", WITH_OWN_HEADS)
def test_an_algorithm_may_have_changed_the_network(finish, write_study, workspace, algorithm):
    folder, rows, _ = finish(write_study(algorithms=algorithm))
    (store,) = map(Store.open, workspace.root.glob("data/prepared/two_moons*"))
    assert_as_in_training(folder, store.inputs.values.reshape(-1, 2)[rows])


@pytest.fixture
def patients(tmp_path):
    """The class shows in a small number and in a word, beside a large number that is noise."""
    generator, ill = np.random.default_rng(0), np.arange(200) % 2
    table = pd.DataFrame(
        {
            "id": range(200),
            "dose": generator.normal(ill, 0.2) / 1000,
            "income": generator.normal(5e4, 1e4, 200).round(),
            "ward": np.array(["a", "b"])[ill],
            "part": np.where(np.arange(200) < 150, "train", "test"),
            "class": np.array(["well", "ill"])[ill],
        }
    )
    table.loc[::7, "income"] = table.loc[40:149, "class"] = None

    def write(frame=table, **layout):
        frame.to_csv(tmp_path / "patients.csv", sep=";", decimal=",", index=False)
        section = {"name": "patients", "modality": "features", "reader": "table"}
        return (
            section
            | {"path": str(tmp_path / "patients.csv")}
            | ({"table": layout} if layout else {})
        )

    return table, write


@pytest.mark.parametrize("layout", [{}, {"input": ["numbers", "ward"], "split": "part"}])
def test_a_study_learns_from_a_table_of_numbers(finish, write_study, patients, tmp_path, layout):
    table, write = patients
    folder, rows, _ = finish(
        write_study(dataset=write(**layout), labels=20),
        "training.steps=60",
        "training.learning_rate=0.02",
    )
    tests = table.iloc[rows, ::-1]
    assert assert_as_in_training(folder, tests).score(tests, tests["class"]) > 0.9
    tests.to_parquet(tmp_path / "new.parquet")
    app(
        ["predict", str(folder.path), f"{tmp_path}/new.parquet", f"-o{tmp_path}/p.csv"],
        standalone_mode=False,
    )
    assert np.mean([row["label"] for row in read_csv(tmp_path / "p.csv")] == tests["class"]) > 0.9


def test_test_rows_have_no_say_in_how_columns_are_scaled(finish, write_study, patients):
    table, write = patients
    first, rows, _ = finish(write_study(dataset=write()))
    table.loc[rows, "income"] = 1e7 + rows
    second, same_rows, _ = finish(write_study(dataset=write()))
    assert (first.path != second.path, same_rows.tolist()) == (True, rows.tolist())
    assert first.weights_file.read_bytes() == second.weights_file.read_bytes()


def test_renamed_columns_are_other_data(finish, write_study, patients):
    table, write = patients
    finish(write_study(dataset=write()))
    renamed = table.rename(columns={"dose": "dosage"})
    folder, rows, _ = finish(write_study(dataset=write(renamed)))
    assert_as_in_training(folder, renamed.iloc[rows])


PLUGIN = """
from torch import nn
from semibench.algorithms.fixmatch import FixMatch

class Bent(nn.Linear):
    def forward(self, features):
        return super().forward(features.sin())

class Mine(FixMatch):
    name = "mine"

    def attach(self, network):
        network.classifier = Bent(16, 2)
"""


def test_a_plugin_comes_from_the_users_cache_and_never_from_the_run(
    finish, write_study, workspace, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(PLUGIN)
    folder, rows, _ = finish(write_study(algorithms="mine", plugins="mine.py"))
    (store,) = map(Store.open, workspace.root.glob("data/prepared/two_moons*"))
    with monkeypatch.context() as other_user:
        other_user.setattr("semibench.study.plugins._loaded", {})
        other_user.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
        with pytest.raises(UserError, match="plug-in that this machine does not know"):
            SemiSupervisedClassifier.load(folder.path)

    monkeypatch.setattr("semibench.study.plugins._loaded", {})
    (tmp_path / "mine.py").write_text(PLUGIN.replace("sin", "cos"))
    assert_as_in_training(folder, store.inputs.values.reshape(-1, 2)[rows])


def test_a_run_that_cannot_predict_says_why(finish, write_study, workspace, samples, tmp_path):
    weights = shutil.copytree(samples / "bert", tmp_path / "bert")
    folder, _, _ = finish(
        write_study("text"), f"backbone.weights.path={weights}", "algorithms=linear_probe"
    )
    for damage, message in [
        (lambda: (weights / "config.json").write_text("{}"), "bert as it was in training"),
        (lambda: shutil.rmtree(workspace.scratch), "run its study again"),
        (folder.weights_file.unlink, "kept no weights"),
        (folder.result_file.unlink, "must be trained first"),
    ]:
        damage()
        with pytest.raises(UserError, match=message):
            SemiSupervisedClassifier.load(folder.path)

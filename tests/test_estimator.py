"""The scikit-learn interface."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_digits, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from helpers import read_csv
from semibench import SemiSupervisedClassifier
from semibench.cli import app
from semibench.common.errors import UserError
from semibench.common.installation import ROOT
from semibench.data.sources.numpy_arrays import as_sources

QUICK = {"training": {"steps": 3}}


def hidden(labels, per_class):
    labels = np.asarray(labels)
    rank = np.array([np.sum(labels[:row] == each) for row, each in enumerate(labels)])
    return np.where(rank < per_class, labels.astype(object), -1)


@parametrize_with_checks([SemiSupervisedClassifier(**QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_unlabelled_digits_help_in_a_pipeline():
    images, labels = load_digits(return_X_y=True)
    known = hidden(labels[:1000], 3).astype(int)
    pipeline = make_pipeline(StandardScaler(), SemiSupervisedClassifier(**QUICK))
    alone = clone(pipeline).fit(images[:1000][known >= 0], known[known >= 0])
    pipeline.fit(images[:1000], known)
    assert (alone[-1].algorithm_, alone[-1].judgement_) == ("linear_probe", None)
    assert pipeline[-1].judgement_.recommended.uses_pool
    assert pipeline[-1].classes_.tolist() == list(range(10))
    assert (
        pipeline.score(images[1000:], labels[1000:])
        > alone.score(images[1000:], labels[1000:]) + 0.03
    )
    assert pipeline.score(images[:1000], known) > 0.9


@pytest.mark.parametrize("none", [-1, None, np.nan, "", "-1"])
@pytest.mark.parametrize("kind", [list, pd.Series])
def test_any_mark_of_no_label(none, kind):
    points = np.arange(6.0)[:, None]
    model = SemiSupervisedClassifier(algorithm="ensemble").fit(
        points, kind(["a", none, "a", "b", none, "b"])
    )
    assert model.predict(points).tolist() == list("aaabbb")


def test_texts_paths_and_pixels(samples):
    rows, files = read_csv(samples / "texts.csv"), sorted((samples / "images").glob("*/*"))
    texts, names = [row["text"] for row in rows], [file.parent.name for file in files]
    model = SemiSupervisedClassifier(str(samples / "bert"), algorithm="self_training")
    model.fit(pd.Series(texts), hidden([row["label"] for row in rows], 8))
    expected = model.predict_proba(texts)
    assert model.score(texts, [row["label"] for row in rows]) > 0.8
    assert (pickle.loads(pickle.dumps(model)).predict_proba(np.array(texts)) == expected).all()
    np.testing.assert_allclose(
        model.predict_proba(pd.DataFrame({"t": texts[5:6]})), expected[5:6], atol=1e-5
    )
    with pytest.raises(UserError, match="the model takes text"):
        model.predict(files)

    model = SemiSupervisedClassifier(samples / "vit", algorithm="fixmatch", depth="lora", **QUICK)
    model.fit(files, hidden(names, 4))
    pixels = np.stack([np.asarray(Image.open(file)) for file in files])
    assert model.algorithm_ == "fixmatch (lora)"
    assert (model.predict_proba(pixels) == model.predict_proba(list(map(str, files)))).all()


def test_the_users_own_module_and_augmentations():
    points, labels = make_moons(200, noise=0.05, random_state=0)
    module, seen = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()), []
    before = [each.clone() for each in module.parameters()]
    states = torch.get_rng_state(), np.random.get_state()[1].copy()

    def jitter(point):
        seen.append(point.shape)
        return point + 0.1 * torch.randn(2)

    settings = {"algorithm": "fixmatch", "training": {"steps": 150, "learning_rate": 0.01}}
    model = SemiSupervisedClassifier(module, strong_augmentation=jitter, **settings)
    first, second = (clone(model).fit(points, hidden(labels, 10).astype(int)) for _ in range(2))
    assert first.score(points, labels) > 0.9
    assert (first.predict_proba(points) == second.predict_proba(points)).all()
    assert set(seen) == {(2,)}
    assert all(map(torch.equal, before, module.parameters(), strict=True))
    assert torch.equal(states[0], torch.get_rng_state())
    assert (states[1] == np.random.get_state()[1]).all()


def test_a_saved_model_takes_columns_by_name(tmp_path):
    points, labels = make_moons(60, noise=0.05, random_state=0)
    frame = pd.DataFrame(points, columns=["v", "u"])
    frame.assign(label=pd.Series(labels[:20]).map({0: "a", 1: "b"})).to_csv(tmp_path / "a.csv")
    app(["compare", str(tmp_path / "a.csv"), f"-o{tmp_path}", "--steps=2"], standalone_mode=False)
    model = SemiSupervisedClassifier.load(tmp_path / "model")
    recorded = [row["label"] for row in read_csv(tmp_path / "predictions.csv")]
    assert model.predict(frame).tolist() == recorded
    with pytest.raises(UserError, match="columns u, v"):
        model.predict(points)
    assert model.score(frame[:20], ["ab"[each] for each in labels[:20]]) > 0.8


def test_a_stray_file_among_paths_is_named_and_a_sentence_is_no_path():
    with pytest.raises(UserError, match="Thumbs"):
        as_sources(np.array(["a/1.png", "a/Thumbs.db", "b/1.png"], object))
    assert as_sources(np.array(["please see scan.jpg"], object))[0] == "text"


def test_minus_one_is_a_class_beside_one_alone():
    points, labels = np.arange(6.0)[:, None], [-1, np.nan, -1, 1, np.nan, 1]
    with pytest.warns(UserWarning, match="-1 is taken as a class"):
        model = SemiSupervisedClassifier(algorithm="ensemble").fit(points, labels)
    assert model.score(points, pd.Series([-1, None, 1, 1, None, 1], dtype="Int64")) == 0.75


def test_close_points_are_not_taken_for_copies():
    points, labels = make_moons(2000, noise=0.25, random_state=0)
    labels[100:] = -1
    module = nn.Sequential(nn.Linear(2, 32), nn.ReLU())
    assert SemiSupervisedClassifier(module, **QUICK).fit(points, labels).judgement_.margin < 20


def test_the_example_in_the_docs(monkeypatch):
    page = (ROOT / "docs/own-data.md").read_text(encoding="utf-8")
    monkeypatch.setattr("semibench.compare.candidates.USUAL_ALGORITHMS", ())
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["model"].score(*load_digits(return_X_y=True)) > 0.8

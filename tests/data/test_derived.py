"""Whitening and back-translation."""

import contextlib
import shutil

import numpy as np
import pytest
import torch

from helpers import prepared, trainer_for
from natives import write_translator
from pending_jobs import worked_off
from semibench.augment.views import STRONG, WEAK
from semibench.common.errors import Stopped, UserError
from semibench.common.files import sealed_digest
from semibench.common.randomness import Randomness
from semibench.data.back_translation import Blocks
from semibench.data.store import Store
from semibench.models.fetch import fetch
from semibench.workflow.planning import make_plan
from semibench.workflow.steps.translate import translate


def test_whitening_follows_olivers_formulas_and_sees_no_test_image(write_study, workspace):
    image = {"whiten": True, "shift": 0, "noise": 0.15}
    study = write_study("image", dataset="digits", labels=10, image=image, split={"validation": 99})
    (run,) = worked_off(make_plan(study), workspace).runs.values()
    context = trainer_for(study, workspace).context
    vectors = Store.open(workspace.store(run.dataset)).inputs.values.reshape(-1, 64).astype(float)
    vectors -= vectors.mean(1, keepdims=True)
    vectors *= 55 / np.linalg.norm(vectors, axis=1, keepdims=True)
    fitted = np.delete(vectors, context.split.test, axis=0)
    axes, values, _ = np.linalg.svd(np.cov(fitted.T) + 0.1 * np.eye(64))
    expected = (vectors - fitted.mean(0)) @ axes @ np.diag((values + 1e-10) ** -0.5) @ axes.T

    rows = context.split.test
    seen = context.network.encoder.embed(context.views.plain(rows)).values
    np.testing.assert_allclose(seen.flatten(1), expected[rows], atol=2e-3)
    noise = context.views.augmented(rows, WEAK, Randomness(0)).values - seen
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.15), abs=0.005)


def test_a_stated_mean_and_std_replace_the_backbones(write_study, workspace):
    image = {"mean": [0.1, 0.2, 0.3], "std": 0.25}
    own, stated = (
        trainer_for(write_study("vit", **each), workspace) for each in ({}, {"image": image})
    )
    rows = np.arange(3)
    halves, quarters = (
        t.network.encoder.embed(t.context.views.plain(rows)).values for t in (own, stated)
    )
    pixels = halves * 0.5 + 0.5
    torch.testing.assert_close(quarters, (pixels - torch.tensor(image["mean"])[:, None, None]) * 4)


@pytest.fixture
def study(write_study, tmp_path, monkeypatch):
    monkeypatch.setattr("semibench.data.back_translation.TEXTS_PER_BLOCK", 10)
    leg = write_translator(tmp_path / "fsmt")
    settings = {"routes": [[leg, leg], [leg]], "batch_tokens": 30, "max_tokens": 8}
    return write_study("text", back_translation=settings)


def translated(study, workspace, *overrides):
    plan = worked_off(make_plan(study, overrides), workspace)
    (spec,) = plan.translations.values()
    store = Store.open(workspace.store(spec.dataset), workspace.derived(spec))
    return plan, workspace.derived(spec), [list(each.texts()) for each in store.back_translations]


def test_strong_views_are_the_translations_however_the_work_is_shared(study, workspace):
    plan, folder, texts = translated(study, workspace)
    (key,) = plan.runs
    assert workspace.run(key).result().strong_view == "back-translation"
    assert [len(each) for each in texts] == [48, 48]
    assert all(texts[0])
    assert texts[0] != texts[1]
    trainer = trainer_for(study, workspace)
    strong = (
        trainer.context.views.augmented(np.array([7]), STRONG, Randomness(0)).values[0].tolist()
    )
    assert strong in trainer.network.encoder.tokenizer([each[7] for each in texts], 32)

    shutil.rmtree(workspace.root)
    assert translated(study, workspace, "execution.translation_shards=3")[2] == texts
    assert [path.name for path in folder.parent.iterdir() if path.is_dir()] == [folder.name]
    assert translated(study, workspace, "back_translation.batch_tokens=1")[2] == texts
    assert translated(study, workspace, "back_translation.seed=1")[2] != texts


def test_a_translation_whose_time_is_up_stops_between_blocks(study, workspace):
    plan = prepared(study, workspace)
    (spec,) = plan.translations.values()
    for answers, stalled in [([True], True), ([False, True], False)]:
        with pytest.raises(Stopped) as stopped:
            translate(spec, plan, workspace, (0, 1), iter(answers).__next__)
        assert stopped.value.stalled == stalled
    assert len(list(workspace.derived(spec).parent.glob(".*/*.json"))) == 1


def test_a_stopped_translation_continues_and_leaves_test_texts_alone(study, workspace, tmp_path):
    rows = [f"text {n},{n % 2},{'test' if n % 6 > 3 else 'train'}" for n in range(36)]
    (tmp_path / "t.csv").write_text("\n".join(["text,label,split", *rows]))
    plan = prepared(
        study, workspace, f"dataset.path={tmp_path / 't.csv'}", "dataset.table.split=split"
    )
    (spec,) = plan.translations.values()
    places, calls = (spec, workspace.store(spec.dataset), workspace.derived(spec)), []

    def paraphrase(texts, route, block):
        calls.append((route, block))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return [f"{text} by {route}" * (text != "text 1") for text in texts]

    with contextlib.suppress(KeyboardInterrupt):
        Blocks(*places).translate(paraphrase)
    Blocks(*places).translate(paraphrase)
    assert calls == [(0, 0), (0, 1), (0, 2), (0, 2), (1, 0), (1, 1), (1, 2)]
    translate(spec, plan, workspace)
    assert sealed_digest(workspace.derived(spec))
    texts = list(Store.open(*places[1:]).back_translations[1].texts())
    assert texts[:7] == [
        "text 0 by 1",
        "text 1",
        "text 2 by 1",
        "text 3 by 1",
        "",
        "",
        "text 6 by 1",
    ]
    assert len(texts) == 36


def test_a_model_that_cannot_translate_is_refused(study, workspace, samples):
    plan = prepared(study, workspace, f"back_translation.routes=[[{{path: {samples / 'bert'}}}]]")
    with pytest.raises(UserError, match="no sequence-to-sequence model"):
        translate(*plan.translations.values(), plan, workspace)


@pytest.mark.hub
def test_a_real_model_translates(write_study, tasks, tmp_path, workspace):
    pairs = {"house": "Haus", "book": "Buch", "car": "Auto", "city": "Stadt"}
    rows = [f"The {noun} is {word}.,{word}" for noun in pairs for word in ("small", "very old")]
    (tmp_path / "t.csv").write_text("\n".join(["text,label", *rows]))
    leg = {"repository": "google-t5/t5-small", "prefix": "translate English to German: "}
    dataset = tasks["text"]["dataset"] | {"path": str(tmp_path / "t.csv")}
    settings = {"routes": [[leg]], "temperature": 0.3}
    plan = prepared(
        write_study("text", dataset=dataset, labels=2, back_translation=settings), workspace
    )
    (spec,) = plan.translations.values()
    fetch(*plan.remote_weights.values(), workspace)
    translate(spec, plan, workspace)
    (german,) = Store.open(workspace.store(spec.dataset), workspace.derived(spec)).back_translations
    for row, noun in enumerate(pairs.values()):
        assert noun in german.text(2 * row)
        assert "sehr alt" in german.text(2 * row + 1)

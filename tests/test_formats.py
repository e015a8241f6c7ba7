"""What users have stored still opens, and what a newer version has stored is left alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from helpers import read_csv
from keep_examples import KEPT
from semibench import SemiSupervisedClassifier
from semibench.analysis.report import write_report
from semibench.common.errors import NewerFormat, Stopped
from semibench.common.files import SEAL, file_digests, write_json, write_text
from semibench.compare.output_folder import check_own
from semibench.data.store import Store
from semibench.study.run_folder import Predictions
from semibench.study.workspace import Workspace
from semibench.training.run import train
from semibench.workflow.pending import pending_runs
from semibench.workflow.planning import make_plan


@pytest.fixture(params=sorted(KEPT.glob("*")), ids=lambda folder: folder.name)
def kept(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "kept"))


def planned(kept):
    return make_plan(str(kept / "study.yaml")), Workspace(kept)


def test_a_finished_run_is_reused_and_a_stopped_one_continues_on_the_kept_data(kept):
    plan, workspace = planned(kept)
    (stopped,) = pending_runs(plan, workspace)
    answers = iter([False, True])
    with pytest.raises(Stopped, match="at step 41"):
        train(plan, stopped, workspace, should_stop=lambda: next(answers))
    train(plan, stopped, workspace)
    found = read_csv(write_report(plan, workspace).with_name("runs.csv"))
    for now, then in zip(found, read_csv(kept / "runs.csv"), strict=True):
        assert (now["run"], now["status"]) == (then["run"], "done")
        assert float(now["error"]) == pytest.approx(float(then["error"]), abs=0.5)
    if (kept / "probabilities.npy").exists():
        found = np.load(workspace.run(stopped).probabilities_file)
        assert found == pytest.approx(np.load(kept / "probabilities.npy"), abs=1e-3)


def test_an_exported_model_predicts_what_it_did(kept, monkeypatch):
    monkeypatch.setattr("semibench.training.hardware.has_fast_bfloat16", lambda _: False)
    check_own(kept)
    points = pd.read_csv(kept / "points.csv").drop(columns="label").squeeze()
    model, then = SemiSupervisedClassifier.load(kept / "model"), read_csv(kept / "predictions.csv")
    assert model.predict(points).tolist() == [row["label"] for row in then]
    confidence = [float(row["confidence"]) for row in then]
    assert model.predict_proba(points).max(1) == pytest.approx(confidence, abs=1e-3)


def test_a_released_run_predicts_what_it_did(kept):
    plan, workspace = planned(kept)
    write_text(workspace.last_plan(plan.name), plan.model_dump_json())
    spec = next(iter(plan.runs.values()))
    folder, store = workspace.run(spec.key), Store.open(workspace.store(spec.dataset))
    rows = Predictions.read(folder.predictions_file).rows
    if spec.dataset.modality == "text":
        tests = [store.inputs.text(row) for row in rows]
    else:
        tests = store.inputs.values.reshape(-1, 2)[rows]
    found = SemiSupervisedClassifier.load(folder.path).predict_proba(tests)
    assert found == pytest.approx(np.load(folder.probabilities_file), abs=0.02)


def make_newer(file):
    write_json(file, json.loads(file.read_bytes()) | {"format": 99, "novel": 1})
    if file.with_name(SEAL).exists():
        write_json(file.with_name(SEAL), file_digests(file.parent))


def test_newer_formats_ask_for_an_upgrade_and_never_for_deletion(kept):
    plan, workspace = planned(kept)
    finished, stopped = plan.runs
    make_newer(workspace.run(finished).result_file)
    cause = read_csv(write_report(plan, workspace).with_name("runs.csv"))[0]["cause"]
    assert cause.endswith("upgrade to use it")

    torch.save({"format": 99}, workspace.run(stopped).checkpoint_files[0])
    with pytest.raises(NewerFormat, match=r"checkpoint\.pt"):
        train(plan, stopped, workspace)
    make_newer(workspace.store(plan.runs[stopped].dataset) / "manifest.json")
    with pytest.raises(NewerFormat, match=r"manifest\.json"):
        train(plan, stopped, workspace)
    make_newer(kept / "model/model.json")
    with pytest.raises(NewerFormat, match=r"model\.json"):
        SemiSupervisedClassifier.load(kept / "model")

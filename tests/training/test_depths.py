"""Training a head on frozen features, or LoRA adapters, in place of the whole backbone."""

import shutil

import numpy as np
import pytest
import torch

from helpers import (
    ALGORITHMS,
    REGISTRY,
    SHALLOW,
    eager,
    outcome_of,
    prepared,
    read_csv,
    trainer_for,
)
from pending_jobs import worked_off
from semibench.analysis.report import write_report
from semibench.analysis.scores import Scorer
from semibench.augment.cached import CachedViews
from semibench.augment.views import SECOND_STRONG, STRONG, WEAK
from semibench.common.errors import UserError
from semibench.common.files import build_sealed
from semibench.common.randomness import Randomness
from semibench.study.workspace import Workspace
from semibench.training.run import train
from semibench.workflow.pending import find_pending_jobs
from semibench.workflow.planning import make_plan


def test_strong_views_are_different_cached_ones():
    views = CachedViews(np.arange(30, dtype="f").reshape(10, 3, 1), torch.device("cpu"))
    rows = np.arange(10)
    weak, first, second = (
        views.augmented(rows, each, Randomness(0)).values[:, 0].numpy() - 3 * rows
        for each in (WEAK, STRONG, SECOND_STRONG)
    )
    assert not weak.any()
    assert set(first) == {1, 2}
    assert (first + second == 3).all()


@pytest.mark.parametrize("task", ["text", "audio"])
def test_texts_and_clips_are_learnt_from_frozen_features(write_study, workspace, task):
    study = write_study(task, protocol="frozen", algorithms=["fixmatch", "ensemble"])
    plan = worked_off(make_plan(study), workspace)
    scores = [Scorer(plan, workspace).score(cell.run) for cell in plan.cells]
    assert [score.status for score in scores] == ["done", "done"]
    assert scores[1].metrics["error"] < 50


def test_a_frozen_study_embeds_once_and_reports_every_method(write_study, workspace):
    names = ["supervised", "fixmatch", *SHALLOW]
    study = write_study("vit", protocol="frozen", algorithms=names, seeds=[0, 1])
    plan = make_plan(study)
    assert len(find_pending_jobs(plan, workspace, 1).jobs["embed"]) == 1

    summary = read_csv(
        write_report(worked_off(plan, workspace), workspace).with_name("summary.csv")
    )
    assert [(row["algorithm"], row["done"]) for row in summary] == [(name, "2") for name in names]
    assert [row["algorithm"] for row in summary if not row["verdict"]] == [
        "supervised",
        "linear_probe",
    ]
    more = make_plan(study, ["seeds=[2]", "labels=9"])
    assert "embed" not in find_pending_jobs(more, workspace, 1).jobs


def test_a_shallow_method_stands_beside_fine_tuning(write_study, workspace):
    plan = worked_off(
        make_plan(write_study("vit", algorithms=["supervised", "ensemble"])), workspace
    )
    tuned, solved = plan.runs.values()
    assert (tuned.training.depth, solved.training.depth, solved.training.steps) == (
        "full",
        "frozen",
        0,
    )
    assert Scorer(plan, workspace).score(solved.key).metrics["error"] == 0
    everything = make_plan(write_study("vit", algorithms=["all", "ensemble"]))
    general = (name for name in ALGORITHMS if not REGISTRY.improved_by(name))
    assert {cell.algorithm for cell in everything.cells} == {*general, "ensemble"}


@pytest.mark.parametrize("task", ["vit", "text", "audio"])
def test_lora_moves_only_the_adapters_and_the_head(write_study, workspace, task):
    trainer = trainer_for(write_study(task, protocol="lora"), workspace, *eager("fixmatch"))
    before = {name: each.clone() for name, each in trainer.network.named_parameters()}
    for _ in range(2):
        trainer.step()
    moved = {n for n, each in trainer.network.named_parameters() if not each.equal(before[n])}
    assert any("lora_B" in name for name in moved)
    assert all("lora_" in name or name.startswith("classifier") for name in moved)


@pytest.mark.parametrize("depth", ["frozen", "lora"])
def test_each_depth_resumes_exactly(write_study, workspace, tmp_path, depth):
    study, other = write_study("text", protocol=depth), Workspace(tmp_path / "other")
    plan = prepared(study, workspace, *eager("fixmatch"))
    prepared(study, other, *eager("fixmatch"))
    (key,) = plan.runs
    train(plan, key, workspace)
    with pytest.raises(Exception, match="stopped at step 3"):
        train(plan, key, other, iter([False, False, False, True]).__next__)
    train(plan, key, other)
    assert outcome_of(workspace, key) == outcome_of(other, key)


def test_random_weights_are_not_frozen(write_study):
    with pytest.raises(UserError, match="needs a pretrained backbone"):
        make_plan(write_study("image", protocol="frozen"))


def test_a_frozen_run_answers_for_the_weights_that_were_fetched(write_study, workspace, samples):
    plan = make_plan(write_study("text", protocol="frozen", backbone="someone/bert", seeds=[0, 1]))
    (weights,), (first, second) = plan.remote_weights.values(), plan.runs

    def fetch(note):
        def fill(folder):
            shutil.copytree(samples / "bert", folder, dirs_exist_ok=True)
            (folder / "note.txt").write_text(note)

        shutil.rmtree(workspace.weights(weights), ignore_errors=True)
        build_sealed(workspace.weights(weights), fill)

    fetch("first")
    worked_off(plan, workspace)
    assert Scorer(plan, workspace).score(first).status == "done"
    fetch("revised")
    assert "other data or weights" in Scorer(plan, workspace).score(first).cause
    shutil.rmtree(workspace.run(second).path)
    with pytest.raises(UserError, match="is of other weights"):
        train(plan, second, workspace)

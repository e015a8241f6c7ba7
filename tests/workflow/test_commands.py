"""The commands that run a study and show its state, as users call them."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from helpers import python, read_csv
from pending_jobs import worked_off
from semibench.analysis.report import write_report
from semibench.common.errors import UserError
from semibench.common.files import file_digest, write_text
from semibench.common.installation import SNAKEFILE
from semibench.study.workspace import Workspace
from semibench.workflow import invocations
from semibench.workflow.pending import find_pending_jobs, group_runs, pending_runs
from semibench.workflow.planning import make_plan


def runs_in_mlflow(workspace):
    return len(list(workspace.root.glob("mlruns/*/artifacts/spec.json")))


def test_images_text_and_audio_go_from_raw_files_to_a_report(
    write_study, tasks, samples, server, workspace
):
    archive = server.folder / "images.tar.gz"
    shutil.make_archive(server.folder / "images", "gztar", samples, "images")
    source = {"url": f"{server.url}/{archive.name}", "sha256": file_digest(archive)}
    remote = tasks["image"]["dataset"] | {"downloads": [source], "path": "images"}
    study = write_study(tasks=[tasks["image"] | {"dataset": remote}, tasks["text"], tasks["audio"]])
    # Snakemake's default profile for the folder must be ignored.
    write_text(workspace.root / "profiles/default/config.yaml", "dry-run: true")
    printed = python("semibench", "run", study, "-d", workspace.root)

    assert "study: 3 runs, 3 to train" in printed
    assert f"Report: {workspace.root}/results/study/report.html" in printed
    assert len(printed.splitlines()) < 25
    rows = read_csv(workspace.results("study") / "runs.csv")
    assert [(row["dataset"], row["status"], row["strong_view"]) for row in rows] == [
        ("images", "done", "randaugment"),
        ("texts", "done", "token noise"),
        ("audios", "done", "audio effects"),
    ]
    logs = {path.stem for path in workspace.logs("study").iterdir()}
    assert logs == {
        "download",
        "prepare",
        "split",
        "train",
        "report",
        "track",
        "snakemake",
        "follow",
    }
    assert runs_in_mlflow(workspace) == 3
    assert not list(workspace.scratch.glob(f"*/{invocations.PLAN}"))


def test_the_plan_shows_which_runs_are_done(semibench, write_study, workspace):
    study = write_study(algorithms=["supervised", "fixmatch"])
    worked_off(make_plan(study), workspace)
    command = ["plan", study, "-d", workspace.root, "--set=seeds=[0,1]"]
    rows = json.loads(semibench(*command, "--json"))
    assert [(row["seed"], row["status"]) for row in rows] == 2 * [(0, "done"), (1, "pending")]
    assert all(row["seconds"] > 0 for row in rows)
    assert "4 runs: 2 done, 2 to train." in semibench(*command)


def test_a_change_trains_what_depends_on_it_and_nothing_else(
    write_study, tasks, samples, tmp_path, workspace
):
    table = Path(shutil.copy(samples / "texts.csv", tmp_path))
    text = tasks["text"] | {"dataset": tasks["text"]["dataset"] | {"path": str(table)}}
    study = Path(write_study(algorithms=["supervised", "fixmatch"], tasks=[{}, text]))
    worked_off(make_plan(str(study)), workspace)

    def to_train(*overrides):
        runs = pending_runs(make_plan(str(study), overrides), workspace).values()
        return [(run.dataset.name, run.algorithm_name) for run in runs]

    study.write_text(f"# A comment\n{study.read_text()}")
    for file in [table, *workspace.root.rglob("*")]:
        os.utime(file)
    assert not find_pending_jobs(make_plan(str(study)), workspace, parallel_jobs=1).jobs
    changed = to_train("per_algorithm.fixmatch.threshold=0.9")
    assert changed == [("two_moons", "fixmatch"), ("texts", "fixmatch")]
    table.write_text(table.read_text().replace(",cat,", ",dog,", 1))
    assert to_train() == [("texts", "supervised"), ("texts", "fixmatch")]


def test_failures_are_reported_and_spare_the_other_runs(write_study, tasks, workspace):
    ruinous = {"training": {"optimiser": "sgd", "learning_rate": 1e30}}
    study = write_study(
        algorithms=["vat", "supervised"],
        per_algorithm={"vat": ruinous},
        tasks=[{}, tasks["image"] | {"labels": 600}],
    )
    printed = python("semibench", "run", study, "-d", workspace.root, "-c1", status=1)
    assert "the loss is not finite at step 2" in printed
    assert "error: images: `labels: 600` needs 200 of each class" in printed
    assert "Traceback" not in printed
    rows = read_csv(workspace.results("study") / "runs.csv")
    assert [row["status"] for row in rows] == ["failed", "done", "failed", "failed"]
    assert rows[2]["cause"].startswith("split: images: `labels: 600` needs")
    assert runs_in_mlflow(workspace) == 2


def test_status_leads_from_a_failure_to_training_that_run_alone(
    semibench, write_study, workspace, monkeypatch
):
    def without_snakemake(plan, workspace, cores, profile):
        worked_off(plan, workspace)
        return 0

    monkeypatch.setattr("semibench.cli.studies.run_snakemake", without_snakemake)
    study, place = write_study(), ("-d", workspace.root)
    plan = worked_off(make_plan(study, ["seeds=[4, 5, 6]"]), workspace)
    failed, pending, _ = plan.runs
    for key in (failed, pending):
        shutil.rmtree(workspace.run(key).path)
    workspace.run(failed).record_failure("the node lost its disk")

    def follow_advice(printed, status):
        advice = printed.rpartition(": semibench ")[2].splitlines()[0]
        return semibench(*shlex.split(advice), status=status)

    printed = follow_advice(semibench("status", study, *place), status=0)
    assert f"Failed: the node lost its disk\n{failed}" in printed
    assert "3 runs, 1 to train" in follow_advice(printed, status=1)
    assert [workspace.run(key).finished for key in plan.runs] == [True, False, True]


def test_a_mistake_stops_everything_before_any_job(semibench, workspace):
    mistake = ["run", "quickstart", "-d", workspace.root, "--set", "training.step=1"]
    expected = "error: training: unknown key 'step'; did you mean 'steps'?\n"
    assert semibench(*mistake, status=1) == expected
    assert not workspace.root.exists()
    workspace.root.mkdir()
    mistake = ["-s", SNAKEFILE, "-c1", "--config", "stud=quickstart"]
    assert "did you mean 'study'" in python("snakemake", *mistake, cwd=workspace.root, status=1)


def test_quick_runs_share_jobs_and_slow_ones_do_not():
    quick = make_plan("quickstart").runs
    jobs = group_runs(quick, parallel_jobs=2)
    assert len(jobs) == 2
    assert sorted(key for keys in jobs.values() for key in keys) == sorted(quick)
    assert len(group_runs(make_plan("laptop").runs, parallel_jobs=2)) % 2 == 0
    for override in ("training.steps=100000", "backbone=wrn_28_2"):
        slow = make_plan("quickstart", [override]).runs
        assert group_runs(slow, parallel_jobs=2) == {key: [key] for key in slow}


def test_the_catalogue_is_listed(semibench):
    for kind, name in [
        ("algorithms", "fixmatch_adsh"),
        ("datasets", "digits"),
        ("studies", "laptop"),
    ]:
        entries = json.loads(semibench("list", kind, "--json"))
        assert name in [entry["name"] for entry in entries]
    assert "wrn_28_2" in semibench("list", "backbones")


def test_a_study_replaces_no_file_of_the_users_and_never_writes_into_its_data(
    write_study, samples, workspace
):
    write_text(workspace.results("study") / "summary.csv", "mine")
    for attempt in (
        lambda plan: invocations.begin(plan, workspace, 1),
        lambda plan: write_report(plan, workspace),
    ):
        with pytest.raises(UserError, match=r"summary\.csv is not from semibench"):
            attempt(make_plan(write_study()))
    with pytest.raises(UserError, match="be read as examples next time"):
        invocations.begin(make_plan(write_study("image")), Workspace(samples / "images"), 1)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("per_dataset.two_moons.protocol=classic", "cannot be per modality or dataset"),
        ("per_modality.image.per_dataset.digits.gpus=2", "cannot be per modality or dataset"),
        ("dataset={name: a, modality: [image], reader: folder, path: a}", "modality"),
        (
            "dataset={name: a, modality: image, reader: folder, path: ~nobody-at-all/a}",
            "nobody-at-all",
        ),
        ("description=2020-13-45", "not valid YAML"),
        (
            "exhibits=[{kind: cost, name: a, title: A, algorithm: fixmach}]",
            "did you mean 'fixmatch'",
        ),
    ],
)
def test_a_mistake_is_named_when_planning(override, message, write_study):
    with pytest.raises(UserError, match=message):
        make_plan(write_study(), [override])

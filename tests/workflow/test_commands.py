"""The real commands, Snakemake and DVC, as users call them."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from helpers import prepared, python, read_csv
from pending_jobs import worked_off
from semibench.analysis.report import write_report
from semibench.common.errors import UserError
from semibench.common.files import file_digest, write_text
from semibench.common.installation import SNAKEFILE
from semibench.study.workspace import Workspace
from semibench.workflow.jobs import Jobs
from semibench.workflow.pending import find_pending_jobs, pack, pending_runs
from semibench.workflow.planning import make_plan


def finished(workspace):
    results = workspace.root.glob("results/runs/*/result.json")
    return {file.parent.name: file.stat().st_mtime_ns for file in results}


def test_images_text_and_audio_go_from_raw_files_to_a_report(
    write_study, tasks, samples, server, workspace
):
    archive = server.folder / "images.tar.gz"
    shutil.make_archive(server.folder / "images", "gztar", samples, "images")
    source = {"url": f"{server.url}/{archive.name}", "sha256": file_digest(archive)}
    remote = tasks["image"]["dataset"] | {"downloads": [source], "path": "images"}
    study = write_study(tasks=[tasks["image"] | {"dataset": remote}, tasks["text"], tasks["audio"]])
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
    assert (workspace.logs("study") / "track.log").read_text() == "3 runs sent to MLflow\n"


def test_only_missing_runs_are_trained(write_study, workspace):
    study = write_study(algorithms=["supervised", "fixmatch"])
    write_text(workspace.root / "profiles/default/config.yaml", "dry-run: true")
    python("semibench", "run", study, "-d", workspace.root)
    shutil.rmtree(workspace.root / "profiles")
    first = finished(workspace)
    planned = python(
        "semibench", "plan", study, "-d", workspace.root, "--json", "--set=seeds=[0,1]"
    )
    assert [(row["seed"], row["status"]) for row in json.loads(planned)] == 2 * [
        (0, "done"),
        (1, "pending"),
    ]
    assert all(row["seconds"] > 0 for row in json.loads(planned))

    for disposable in (".snakemake", ".semibench", "data"):
        shutil.rmtree(workspace.root / disposable)
    config = ["--config", f"study={study}", "set=seeds=[0,1] name=renamed"]
    python("snakemake", "-s", SNAKEFILE, "-c2", "--forceall", *config, cwd=workspace.root)
    assert finished(workspace).items() > first.items()
    rows = read_csv(workspace.results("renamed") / "runs.csv")
    assert [row["status"] for row in rows] == ["done"] * 4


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
    direct = python(
        "snakemake",
        "-s",
        SNAKEFILE,
        "-c1",
        "-k",
        "--config",
        f"study={study}",
        cwd=workspace.root,
        status=1,
    )
    assert direct.count("error: images: `labels: 600` needs") == 1
    (log,) = workspace.logs("study").glob("split/images*.log")
    assert log.read_text().count("`labels: 600` needs") == 2
    rows = read_csv(workspace.results("study") / "runs.csv")
    assert [row["status"] for row in rows] == ["failed", "done", "failed", "failed"]
    assert rows[2]["cause"].startswith("split: images: `labels: 600` needs")
    assert (workspace.logs("study") / "track.log").read_text() == "0 runs sent to MLflow\n"


def test_status_leads_from_a_failure_to_training_that_run_alone(write_study, workspace):
    study, place = write_study(), ("-d", workspace.root)
    plan = worked_off(make_plan(study, ["seeds=[4, 5, 6]"]), workspace)
    failed, pending, _ = plan.runs
    for key in (failed, pending):
        shutil.rmtree(workspace.run(key).path)
    workspace.run(failed).record_failure("the node lost its disk")

    def follow_advice(printed, status):
        return python(
            *shlex.split(printed[printed.rindex(": semibench") + 2 :].split("\n")[0]), status=status
        )

    printed = follow_advice(python("semibench", "status", study, *place), status=0)
    assert f"Failed: the node lost its disk\n{failed}" in printed
    assert "3 runs, 1 to train" in follow_advice(printed, status=1)
    assert [workspace.run(key).finished for key in plan.runs] == [True, False, True]


def test_a_mistake_stops_everything_before_any_job(workspace):
    mistake = ["run", "quickstart", "-d", workspace.root, "--set", "training.step=1"]
    expected = "error: training: unknown key 'step'; did you mean 'steps'?\n"
    assert python("semibench", *mistake, status=1) == expected
    assert not workspace.root.exists()
    workspace.root.mkdir()
    mistake = ["-s", SNAKEFILE, "-c1", "--config", "stud=quickstart"]
    assert "did you mean 'study'" in python("snakemake", *mistake, cwd=workspace.root, status=1)


def test_a_signal_saves_a_checkpoint_from_which_duplicate_jobs_finish_once(write_study, workspace):
    study, steps = write_study(), "training.steps=3000"
    (key,) = prepared(study, workspace, steps).runs
    command = [sys.executable, "-m", "semibench", "train", study, "--set", steps]
    with subprocess.Popen(command, cwd=workspace.root) as job:
        while job.poll() is None and not workspace.run(key).steps_logged():
            time.sleep(0.02)
        job.send_signal(signal.SIGTERM)
    assert job.returncode == 75
    assert workspace.run(key).checkpoint_files[0].exists()
    duplicates = [subprocess.Popen(command, cwd=workspace.root) for _ in range(2)]
    assert [job.wait() for job in duplicates] == [0, 0]
    assert [point["step"] for point in workspace.run(key).history()] == list(range(60, 3001, 60))


def test_quick_runs_share_jobs_and_slow_ones_do_not():
    quick = make_plan("quickstart").runs
    jobs = pack(quick, parallel_jobs=2)
    assert len(jobs) == 2
    assert sorted(key for keys in jobs.values() for key in keys) == sorted(quick)
    assert len(pack(make_plan("laptop").runs, parallel_jobs=2)) % 2 == 0
    for override in ("training.steps=100000", "backbone=wrn_28_2"):
        slow = make_plan("quickstart", [override]).runs
        assert pack(slow, parallel_jobs=2) == {key: [key] for key in slow}


def test_the_catalogue_is_listed():
    for kind, name in [
        ("algorithms", "fixmatch_adsh"),
        ("datasets", "digits"),
        ("studies", "laptop"),
    ]:
        entries = json.loads(python("semibench", "list", kind, "--json"))
        assert name in [entry["name"] for entry in entries]
    assert "wrn_28_2" in python("semibench", "list", "backbones")


def test_a_study_replaces_no_file_of_the_users_and_never_writes_into_its_data(
    write_study, samples, workspace
):
    write_text(workspace.results("study") / "summary.csv", "mine")
    for attempt in (
        lambda plan: Jobs.create(plan, workspace, 1),
        lambda plan: write_report(plan, workspace),
    ):
        with pytest.raises(UserError, match=r"summary\.csv is not from semibench"):
            attempt(make_plan(write_study()))
    with pytest.raises(UserError, match="be read as examples next time"):
        Jobs.create(make_plan(write_study("image")), Workspace(samples / "images"), 1)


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

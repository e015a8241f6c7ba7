import contextlib
import os
import shutil
import signal
import subprocess
import sys
import urllib.request

import pytest
from mlflow import MlflowClient

from helpers import free_port, python, trained, wait_for
from pending_jobs import worked_off
from semibench.analysis.scores import Scorer
from semibench.common.errors import UserError
from semibench.common.files import lock, sealed_digest
from semibench.study.status import KILLED
from semibench.study.workspace import Workspace
from semibench.workflow.planning import make_plan
from semibench.workflow.steps.track import EXPERIMENT, ORIGIN_TAG, RECORD_TAG, sync


def tracked(uri):
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    return client, sorted(runs, key=lambda run: run.info.run_name)


def test_each_run_is_logged_once_with_its_record(write_study, workspace):
    plan = trained(write_study(seeds=[0, 1]), workspace)
    done, failed = plan.runs
    workspace.run(failed).result_file.unlink()
    workspace.run(failed).record_failure("out of memory")
    assert sync(plan, workspace) == 2
    assert sync(plan.replace(name="another"), workspace) == 0

    uri = f"sqlite:///{workspace.root / 'mlflow.db'}"
    client, (run, failure) = tracked(uri)
    assert (run.info.run_name, run.info.status, failure.info.status) == (done, "FINISHED", "FAILED")
    assert failure.data.tags["cause"] == "out of memory"
    assert run.data.params["per_algorithm.fixmatch.threshold"] == "0.95"
    assert run.data.params["dataset.name"] == "two_moons"
    assert run.data.metrics["error"] == Scorer(plan, workspace).score(done).metrics["error"]
    assert run.data.tags["digests.data"] == sealed_digest(workspace.store(plan.runs[done].dataset))
    assert run.data.tags.get("mlflow.source.git.commit") == workspace.run(done).result().commit
    assert {"study.study", "study.another"} < run.data.tags.keys()
    curve = [(each.step, each.value) for each in client.get_metric_history(run.info.run_id, "loss")]
    assert sorted(curve) == [(each["step"], each["loss"]) for each in workspace.run(done).history()]
    artifacts = {each.path for each in client.list_artifacts(run.info.run_id)}
    assert artifacts == {"spec.json", "result.json", "metrics.jsonl", "predictions.npz"}

    # A copy that was cut short, and a failure that has since succeeded, are both replaced.
    client.delete_tag(run.info.run_id, RECORD_TAG)
    assert sync(trained(write_study(seeds=[0, 1]), workspace), workspace) == 2
    assert [each.info.status for each in tracked(uri)[1]] == ["FINISHED"] * 2


def test_a_killed_run_is_logged_and_a_damaged_record_holds_up_no_other(write_study, workspace):
    plan = trained(write_study(seeds=[0, 1]), workspace)
    damaged, killed = map(workspace.run, plan.runs)
    damaged.predictions_file.write_bytes(b"cut")
    killed.result_file.unlink()
    killed.heartbeat(step=3, steps=8)
    assert sync(plan, workspace) == 1
    (run,) = tracked(f"sqlite:///{workspace.root / 'mlflow.db'}")[1]
    assert (run.info.status, run.data.tags["cause"]) == ("FAILED", KILLED)


def test_mlflow_takes_the_settings_of_every_dataset_and_backbone(workspace):
    plan = make_plan("papers", ["seeds=0", "algorithms=fixmatch"])
    kinds = {(run.dataset.name, run.backbone.name): key for key, run in plan.runs.items()}
    for key in kinds.values():
        workspace.run(key).record_failure("not run")
    assert sync(plan, workspace) == len(kinds)
    _, runs = tracked(f"sqlite:///{workspace.root / 'mlflow.db'}")
    assert not [value for run in runs for value in run.data.params.values() if "://" in value]


def test_a_copy_made_twice_is_kept_once(write_study, workspace):
    plan = trained(write_study(), workspace)
    sync(plan, workspace)
    uri = f"sqlite:///{workspace.root / 'mlflow.db'}"
    client, (run,) = tracked(uri)
    origin = {ORIGIN_TAG: run.data.tags[ORIGIN_TAG]}
    client.create_run(run.info.experiment_id, tags=origin, run_name=run.info.run_name)
    assert sync(plan, workspace) == 0
    assert [each.info.run_id for each in tracked(uri)[1]] == [run.info.run_id]


def test_two_folders_share_a_store_without_deleting_each_others_runs(
    write_study, workspace, monkeypatch
):
    plan, other = trained(write_study(), workspace), Workspace(workspace.root / "other")
    sync(plan, workspace)
    uri = f"sqlite:///{workspace.root / 'mlflow.db'}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    other.run(plan.cells[0].run).record_failure("out of memory")
    assert [sync(plan, each) for each in (other, workspace, other)] == [1, 0, 0]
    client, runs = tracked(uri)
    assert {run.info.status for run in runs} == {"FINISHED", "FAILED"}
    client.delete_experiment(runs[0].info.experiment_id)
    with pytest.raises(UserError, match="is deleted; restore it"):
        sync(plan, workspace)


def test_no_password_or_token_of_a_download_is_recorded(
    write_study, tasks, samples, server, workspace
):
    shutil.make_archive(server.folder / "images", "zip", samples, "images")
    url = server.url.replace("//", "//me:hush@") + "/images.zip?token=hush"
    dataset = tasks["image"]["dataset"] | {"downloads": [{"url": url}], "path": "images"}
    plan = worked_off(make_plan(write_study("image", dataset=dataset)), workspace)
    assert sync(plan, workspace) == 1
    shared = [
        file
        for name in ("results", "mlruns", "data/prepared", "logs")
        for file in (workspace.root / name).rglob("*.*")
    ]
    assert not [
        file for file in [*shared, workspace.root / "mlflow.db"] if b"hush" in file.read_bytes()
    ]
    assert f"{server.url}/images.zip" in workspace.run(plan.cells[0].run).spec_file.read_text()


@contextlib.contextmanager
def mlflow_server(folder, port):
    def answers():
        with (
            contextlib.suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{port}/health"),
        ):
            return True

    command = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1"]
    command.append("--backend-store-uri=sqlite:///server.db")
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True) as server:
        try:
            wait_for(answers)
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.service
def test_a_server_that_stops_midway_harms_nothing_and_catches_up(
    write_study, workspace, tmp_path, monkeypatch
):
    study, port = (
        write_study(seeds=[0, 1], execution={"device": "cpu", "sync_minutes": 0.02}),
        free_port(),
    )
    first, second = make_plan(study).runs
    uri = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    command = [sys.executable, "-m", "semibench", "run", study, "-d", workspace.root, "-c1"]
    log = workspace.logs("study") / "follow.txt"
    # Holding its lock keeps the second run waiting until the server is gone.
    with lock(workspace.run(second).result_file), mlflow_server(tmp_path, port):
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: log.exists() and "1 runs sent" in log.read_text())
        assert [run.info.run_name for run in tracked(uri)[1]] == [first]
    assert "warning: MLflow was not updated" in process.communicate()[1]
    assert process.returncode == 0

    with mlflow_server(tmp_path, port):
        assert "1 runs sent" in python("semibench", "track", study, cwd=workspace.root)
        client, runs = tracked(uri)
        assert [run.info.run_name for run in runs] == [first, second]
        assert len(client.list_artifacts(runs[1].info.run_id)) == 4
    assert not (workspace.root / "mlflow.db").exists()


def test_a_moved_workspace_takes_its_store_along_whatever_its_name(write_study, tmp_path):
    first, second = tmp_path / "folders/plain", tmp_path / "folders/does it help? #2, 100%41"
    assert sync(trained(write_study(), Workspace(first)), Workspace(first)) == 1
    first.rename(second)
    study = write_study(seeds=[0, 1])
    trained(study, Workspace(second))
    assert python("semibench", "track", study, cwd=second) == "1 runs sent to MLflow\n"
    assert list(second.parent.iterdir()) == [second]
    client, runs = tracked(f"sqlite:///{shutil.copy(second / 'mlflow.db', tmp_path)}")
    assert [len(client.list_artifacts(run.info.run_id)) for run in runs] == [4, 4]


def test_tuning_trials_are_logged_without_their_test_error(write_study, workspace):
    plan = trained(write_study(tuning={"trials": 2, "validation": 20}), workspace)
    assert sync(plan, workspace) == 3
    _, runs = tracked(f"sqlite:///{workspace.root / 'mlflow.db'}")
    assert [run.info.run_name for run in runs if "error" in run.data.metrics] == [plan.cells[0].run]

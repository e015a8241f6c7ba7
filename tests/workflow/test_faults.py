"""Whatever goes wrong, a study ends with the undisturbed results, or a clear error and no loss."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from mlflow import MlflowClient

from helpers import outcome_of, prepared, python, read_csv, trained, wait_for
from semibench.common.errors import Stopped, UserError
from semibench.common.files import lock
from semibench.common.installation import SNAKEFILE
from semibench.study.status import KILLED, StudyStatus
from semibench.study.workspace import Workspace
from semibench.training.run import train
from semibench.workflow.interrupts import Interruption
from semibench.workflow.planning import make_plan
from semibench.workflow.steps.track import EXPERIMENT
from semibench.workflow.steps.train import run_job

EAGER = {"device": "cpu", "checkpoint_minutes": 0.002, "sync_minutes": 0.05}


def start(study, workspace, *options, overrides=""):
    workspace.root.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "snakemake", "-s", SNAKEFILE, *(options or ["-c2"])]
    command += ["--config", f"study={study}", *[f"set={overrides}"] * bool(overrides)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=workspace.root, start_new_session=True, **quiet)


def assert_undisturbed(study, workspace, tmp_path):
    calm = Workspace(tmp_path / "calm")
    keys = list(trained(study, calm).runs)
    assert [outcome_of(workspace, key) for key in keys] == [outcome_of(calm, key) for key in keys]
    assert {row["status"] for row in read_csv(workspace.results("study") / "runs.csv")} == {"done"}
    assert not [
        *workspace.root.glob("results/runs/*/*.pt"),
        *workspace.root.glob("results/runs/*/*.partial"),
    ]
    return keys


def tracked_names(uri):
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    return sorted(run.info.run_name for run in runs)


@pytest.mark.service
def test_killing_jobs_and_snakemake_at_random_moments_changes_nothing(
    write_study, workspace, tmp_path, request
):
    training = {"steps": 3000, "labelled_batch": 4, "unlabelled_batch": 6, "precision": "float32"}
    study = write_study(
        algorithms=["supervised", "flexmatch"], seeds=[0, 1], training=training, execution=EAGER
    )
    generator, groups, struck = np.random.default_rng(0), [], []
    folders = [workspace.run(key) for key in make_plan(study).runs]
    try:
        for number in range(request.config.getoption("kills")):
            snakemake = start(study, workspace)
            groups.append(snakemake.pid)
            leader = psutil.Process(snakemake.pid)

            def jobs(leader=leader):
                with contextlib.suppress(psutil.Error):
                    steps = leader.children(recursive=True)
                    return [
                        p
                        for p in steps
                        if "semibench" in p.cmdline() and "track" not in p.cmdline()
                    ]
                return []

            # The first kills fall among the early steps, and the others in training or after it.
            wait_for(lambda s=snakemake, jobs=jobs: s.poll() is not None or jobs())
            if number > 3 and all(not folder.finished for folder in folders[-2:]):
                wait_for(
                    lambda s=snakemake: s.poll() is not None or any(f.in_training for f in folders)
                )
            time.sleep(generator.uniform(0, 1.5))
            target = ("job", "everything", "snakemake", "everything")[number % 4]
            struck.append(snakemake.poll() is None)
            with contextlib.suppress(ProcessLookupError, psutil.Error):
                if target == "job":
                    for job in jobs():
                        job.kill()
                elif target == "snakemake":  # its jobs live on, beside those of the next call
                    snakemake.kill()
                else:
                    for group in groups:
                        with contextlib.suppress(ProcessLookupError):
                            os.killpg(group, signal.SIGKILL)
            snakemake.wait()
        assert start(study, workspace).wait() == 0
    finally:
        for group in groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
    assert all(struck)
    keys = assert_undisturbed(study, workspace, tmp_path)
    assert tracked_names(f"sqlite:///{workspace.root / 'mlflow.db'}") == sorted(keys)


def test_two_invocations_in_one_folder_train_only_the_missing_runs(
    write_study, workspace, tmp_path
):
    finished = workspace.run(*trained(write_study("image", name="earlier"), workspace).runs)
    written = finished.result_file.stat().st_mtime_ns
    shutil.rmtree(workspace.root / "data")
    study, options = write_study("image"), ("-c1", "--forceall")
    both = [start(study, workspace, *options, overrides="seeds=[0,1,2] labels=6") for _ in "ab"]
    assert [each.wait() for each in both] == [0, 0]
    assert finished.result_file.stat().st_mtime_ns == written
    keys = assert_undisturbed(write_study("image", seeds=[0, 1, 2]), workspace, tmp_path)
    assert tracked_names(f"sqlite:///{workspace.root / 'mlflow.db'}") == sorted(keys)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_command_and_its_run_is_saved(write_study, workspace, number):
    study = write_study(seeds=[0, 1], training={"steps": 10**6, "precision": "float32"})
    folders = [workspace.run(key) for key in prepared(study, workspace).runs]
    command = [sys.executable, "-m", "semibench", "run", study, "-d", workspace.root, "-c1"]
    with psutil.Popen(command) as process:
        wait_for(lambda: any(folder.steps_logged() for folder in folders))
        started = [*process.children(recursive=True), process]
        process.send_signal(number)
        try:
            wait_for(lambda: not any(map(is_alive, started)), seconds=60)
        finally:
            for each in filter(is_alive, started):
                each.kill()
    (begun,) = (folder for folder in folders if folder.path.exists())
    assert begun.last_heartbeat().stopped
    assert begun.checkpoint_files[0].exists()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.cluster
def test_a_full_disk_is_named_and_loses_nothing(write_study, workspace, tmp_path):
    workspace.root.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "none", workspace.root], check=True)
    study = write_study(training={"steps": 2500, "precision": "float32"}, execution=EAGER)
    (key,) = make_plan(study).runs
    folder, ballast = workspace.run(key), workspace.root / "ballast"
    command = [sys.executable, "-m", "semibench", "run", study, "-d", workspace.root]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(folder.checkpoint_files[1].exists)
        with ballast.open("wb", buffering=0) as stream:
            while process.poll() is None:  # each checkpoint frees the room of an older one
                with contextlib.suppress(OSError):
                    stream.write(bytes(2**20))
                time.sleep(0.002)
        printed = process.stderr.read()
    assert process.returncode == 1
    assert "the disk is full" in printed
    assert "Traceback" not in printed
    assert folder.checkpoint_files[0].exists()
    ballast.unlink()
    python("semibench", "run", study, "-d", workspace.root)
    assert_undisturbed(study, workspace, tmp_path)


def flip_a_bit(data):
    at = data.index(b"data/0") + 100
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda _: b"", flip_a_bit])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    write_study, workspace, tmp_path, capsys, damage
):
    study = write_study()
    plan = prepared(study, workspace)
    (key,) = plan.runs
    folder = workspace.run(key)
    for step in (2, 5):
        with pytest.raises(Stopped):
            train(plan, key, workspace, lambda step=step: folder.steps_logged() >= step)
    latest, previous = folder.checkpoint_files
    kept = previous.read_bytes()
    for file in (latest, previous):
        file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UserError, match="every checkpoint is damaged"):
        train(plan, key, workspace)
    assert folder.steps_logged() == 5

    previous.write_bytes(kept)
    asked = []
    train(plan, key, workspace, lambda: asked.append(folder.steps_logged()))
    assert asked[1] == 3
    assert "checkpoint.pt is damaged, so the one before it is used" in capsys.readouterr().out
    trained(study, calm := Workspace(tmp_path / "calm"))
    assert outcome_of(workspace, key) == outcome_of(calm, key)


def test_a_run_that_makes_no_progress_before_its_time_limit_fails_and_says_why(
    write_study, workspace, monkeypatch
):
    plan = prepared(write_study(), workspace)
    (key,) = plan.runs
    handlers = {}
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    warned, requeued = Interruption(), []
    monkeypatch.setattr(Interruption, "requeue", lambda self: requeued.append(self))
    handlers[signal.SIGURG](signal.SIGURG, None)
    assert run_job(plan, [key], workspace, warned) == 1
    assert not requeued
    assert "raise `slot_minutes`" in StudyStatus(plan, workspace).state(key).cause


def test_a_submitted_job_keeps_no_gpu_that_it_cannot_use(write_study, workspace, monkeypatch):
    for name in ("SLURM_JOB_ID", "SEMIBENCH_SUBMITTED"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("semibench.training.run.IDLE_SECONDS", 0)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    requeued = []
    monkeypatch.setattr(Interruption, "requeue", lambda self: requeued.append(self))
    plan = prepared(write_study(), workspace, "execution.device=auto", "training.steps=200000")
    (key,) = plan.runs
    with lock(workspace.run(key).result_file):
        assert run_job(plan, [key], workspace, Interruption()) == 75
    assert len(requeued) == 1
    assert run_job(plan, [key], workspace, Interruption()) == 1
    assert "Choose other GPUs" in workspace.run(key).failure()


def test_a_signal_saves_a_checkpoint_from_which_duplicate_jobs_finish_once(
    semibench, write_study, workspace
):
    study, steps = write_study(), "training.steps=1500"
    plan = prepared(study, workspace, steps)
    (key,) = plan.runs
    folder = workspace.run(key)

    def status(*options):
        return semibench("status", study, "--set", steps, "-d", workspace.root, *options)

    command = [sys.executable, "-m", "semibench", "train", study, "--set", steps]
    environment = os.environ | {"SEMIBENCH_LOG": "a.log"}
    with subprocess.Popen(command, cwd=workspace.root, env=environment) as job:
        wait_for(folder.steps_logged)
        job.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
        try:
            printed = status()
        finally:
            job.terminate()
            job.send_signal(signal.SIGCONT)
    assert "0 done, 1 running, 0 failed, 0 pending" in printed
    assert f"log: {workspace.root / 'a.log'}" in printed
    assert job.returncode == 75
    assert folder.checkpoint_files[0].exists()
    (stopped,) = json.loads(status("--json"))
    assert (stopped["status"], stopped["step"] >= 30) == ("pending", True)
    share_left = 1 - stopped["step"] / 1500
    assert stopped["seconds_left"] == pytest.approx(stopped["seconds"] * share_left)

    with subprocess.Popen(command, cwd=workspace.root) as job:
        wait_for(lambda: folder.steps_logged() > stopped["step"])
        assert not train(plan, key, workspace)
        assert folder.finished
    assert job.returncode == 0
    assert [point["step"] for point in folder.history()] == list(range(30, 1501, 30))


def test_status_reports_a_run_that_ended_without_saving_as_killed(
    semibench, write_study, workspace
):
    study = write_study(seeds=[0, 1])
    killed, _ = make_plan(study).runs
    workspace.run(killed).heartbeat(step=3, steps=8)
    printed = semibench("status", study, "-d", workspace.root)
    assert "0 done, 0 running, 1 failed, 1 pending" in printed
    assert f"Failed: {KILLED}\n{killed}" in printed

"""`snakemake --profile slurm` on a real SLURM. Run these through tests/cluster.sh."""

import functools
import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from helpers import outcome_of, prepared, python, read_csv, trained, wait_for
from semibench.common.installation import ROOT
from semibench.common.job_logs import ATTEMPT
from semibench.study.workspace import Workspace
from semibench.workflow.planning import make_plan

pytestmark = pytest.mark.cluster

QUICK_POLLING = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]


@pytest.fixture
def checkout(tmp_path):
    """The workflow's files, as a clone has them."""
    folder = tmp_path / "clone"
    shutil.copytree(ROOT / "workflow", folder / "workflow")
    for name in ("Snakefile", "slurm"):
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    site = {
        "partition": "gpus",
        "cpu_partition": "main",
        "gpu_model": "pretend",
        "slot_minutes": 30,
    }
    (folder / "cluster.yaml").write_text(json.dumps(site))
    yield Workspace(folder)
    subprocess.run(["scancel", "--user=root"], check=True)
    wait_for(lambda: not subprocess.check_output(["squeue", "--noheader"]))


def configure(checkout, **site):
    checkout.cluster_file.write_text(
        json.dumps(json.loads(checkout.cluster_file.read_text()) | site)
    )


def submissions(checkout, answer):
    """The comments of the jobs that the site has accepted or refused."""
    lines = (line.split() for line in (checkout.root / "site.log").read_text().splitlines())
    return [comment for given, comment in lines if given == answer]


def submit(checkout, study, *more):
    command = [sys.executable, "-m", "snakemake", "--profile", "slurm", *QUICK_POLLING, *more]
    with (checkout.root / "printed.txt").open("w") as log:
        arguments = [*command, "--config", f"study={study}"]
        # A shell starts its background commands deaf to SIGINT.
        hearing = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            arguments, cwd=checkout.root, stdout=log, stderr=log, preexec_fn=hearing
        )


def queue(*fields):
    command = ["squeue", "--noheader", "--states=all", "--format=" + "|".join(fields)]
    return [line.split("|") for line in subprocess.check_output(command, text=True).splitlines()]


def job_of(key):
    (job,) = [
        job for job, state, name in queue("%i", "%T", "%k") if key in name and state == "RUNNING"
    ]
    return job


def advanced(folder, beyond):
    """Wait until a job is training the run past that step."""
    wait_for(lambda: folder.in_training and folder.steps_logged() > beyond)
    return folder.steps_logged()


def stopped(folder):
    wait_for(lambda: not folder.in_training)
    assert folder.last_heartbeat().stopped
    return folder.last_heartbeat().step


def test_cancelled_requeued_and_expiring_jobs_give_the_local_numbers(
    write_study, checkout, tmp_path, request
):
    slots = request.config.getoption("time_slots")
    training = {
        "steps": 2000,
        "labelled_batch": 128,
        "unlabelled_batch": 128,
        "precision": "float32",
    }
    execution = {"sync_minutes": 0.05}
    study = write_study(
        algorithms=["supervised", "flexmatch"], training=training, execution=execution
    )
    baseline, key = make_plan(study).runs
    folder = checkout.run(key)
    with submit(checkout, study, "--retries=1") as snakemake:
        advanced(folder, 0)
        asked = subprocess.check_output(["scontrol", "show", "job", job_of(key)], text=True)
        for part in (
            "Partition=gpus",
            "TimeLimit=00:30:00",
            "gpu:pretend:1",
            "MinMemoryNode=6001M",
        ):
            assert part in asked

        step = 0
        # The cancellation takes the only retry, so the other interruptions must need none.
        for command in (
            ["scancel"],
            ["scontrol", "requeue"],
            *[["scancel", "--signal=URG"]] * slots,
        ):
            advanced(folder, step)
            subprocess.run([*command, job_of(key)], check=True)
            earlier, step = step, stopped(folder)
            assert earlier < step < 2000
        assert checkout.run(baseline).finished
        assert "1 runs sent to MLflow" in (checkout.logs("study") / "follow.txt").read_text()
    assert snakemake.returncode == 0, (checkout.root / "printed.txt").read_text()

    local = Workspace(tmp_path / "local")
    trained(study, local)
    assert [outcome_of(checkout, k) for k in (baseline, key)] == [
        outcome_of(local, k) for k in (baseline, key)
    ]
    rules = [comment.split("_")[1] for comment in submissions(checkout, "accepted")]
    assert sorted(rules) == ["prepare", "train", "train", "train"]


# Too long to share a job.
UNSHARED = {"steps": 1001, "labelled_batch": 250, "unlabelled_batch": 250}
PACED = """
import os
import time

from semibench.algorithms.flexmatch import FlexMatch


class Paced(FlexMatch):
    name = "paced"

    def update(self, step, targets):
        super().update(step, targets)
        if os.path.exists(os.environ["BRAKE"]):
            time.sleep(0.2)
"""


@pytest.fixture
def paced(write_study, tmp_path, monkeypatch):
    """Writes a study whose runs crawl, and leave the cores free, until `brake` is deleted."""
    (tmp_path / "paced.py").write_text(PACED)
    (tmp_path / "brake").touch()
    monkeypatch.setenv("BRAKE", str(tmp_path / "brake"))
    return functools.partial(write_study, plugins="paced.py", algorithms="paced")


def test_a_run_outlasts_its_time_limit_without_any_signal(paced, checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("SITE_LOSES_WARNINGS", "1")
    configure(checkout, slot_minutes=2, warning_seconds=59)
    study = paced(training={"steps": 1000, "precision": "float32"})
    (key,) = make_plan(study).runs
    with submit(checkout, study, "--retries=0") as snakemake:
        advanced(checkout.run(key), 0)
        assert 1 < stopped(checkout.run(key)) < 1000
        (tmp_path / "brake").unlink()
    assert snakemake.returncode == 0, (checkout.root / "printed.txt").read_text()
    (log,) = checkout.logs("study").glob("train/*.log")
    first, second = log.read_text().split(ATTEMPT)[1:]
    assert "stopped at step" in first
    assert f"{key}: done" in second
    trained(study, local := Workspace(tmp_path / "local"))
    assert outcome_of(checkout, key) == outcome_of(local, key)


def test_a_killed_submitter_is_taken_over_and_jobs_wait_at_the_submit_limit(
    paced, checkout, tmp_path, monkeypatch
):
    monkeypatch.setenv("SITE_SUBMIT_LIMIT", "3")
    configure(checkout, max_jobs=2)
    study = paced(seeds=[0, 1, 2, 3], training=UNSHARED)
    plan = prepared(study, checkout)
    with submit(checkout, study, "--retries=0") as snakemake:
        wait_for(lambda: sum(checkout.run(key).steps_logged() > 0 for key in plan.runs) == 2)
        snakemake.kill()
    assert len(submissions(checkout, "accepted")) == 2

    configure(checkout, max_jobs=200)
    command = [sys.executable, "-m", "semibench", "run", study, "--profile=slurm"]
    with subprocess.Popen(command, cwd=checkout.root, stderr=subprocess.PIPE, text=True) as second:
        wait_for(lambda: submissions(checkout, "refused"))
        (its_snakemake,) = psutil.Process(second.pid).children()
        started = its_snakemake.children(recursive=True)
        second.terminate()
        printed = second.stderr.read()
    assert "1 jobs stay in the queue" in printed
    assert "jobs had to wait: sbatch: error: QOSMaxSubmitJobPerUserLimit" in printed
    assert not psutil.wait_procs([its_snakemake, *started], timeout=10)[1]

    refusals = len(submissions(checkout, "refused"))
    with submit(checkout, study, "--retries=0") as snakemake:
        wait_for(lambda: len(submissions(checkout, "refused")) > refusals)
        (tmp_path / "brake").unlink()
    assert snakemake.returncode == 0, (checkout.root / "printed.txt").read_text()
    submitted = [comment.partition("@")[0] for comment in submissions(checkout, "accepted")]
    assert sorted(submitted) == sorted(f"rule_train_wildcards_{key}" for key in plan.runs)
    assert {row["status"] for row in read_csv(checkout.results("study") / "runs.csv")} == {"done"}


def test_ctrl_c_at_the_submit_limit_cancels_the_jobs_and_submits_no_more(
    paced, checkout, monkeypatch
):
    monkeypatch.setenv("SITE_SUBMIT_LIMIT", "1")
    study = paced(seeds=[0, 1, 2, 3, 4], training=UNSHARED)
    prepared(study, checkout)
    with submit(checkout, study) as snakemake:
        wait_for(lambda: (checkout.root / "site.log").exists() and submissions(checkout, "refused"))
        snakemake.send_signal(signal.SIGINT)
        try:
            snakemake.wait(120)
        finally:
            snakemake.kill()
    assert len(submissions(checkout, "accepted")) == 1
    wait_for(lambda: not subprocess.check_output(["squeue", "--noheader"]), seconds=60)


def test_failures_stop_after_their_retries_and_spare_the_rest(
    semibench, write_study, checkout, server
):
    lost = {"name": "lost", "modality": "image", "reader": "folder"}
    lost["downloads"] = [{"url": f"{server.url}/gone.zip"}]
    ruinous = {"training": {"optimiser": "sgd", "learning_rate": 1e30, "steps": 10**6}}
    study = write_study(
        algorithms=["supervised", "vat"],
        per_algorithm={"vat": ruinous},
        tasks=[{}, {"dataset": lost}],
    )
    with submit(checkout, study, "--retries=1") as snakemake:
        pass
    assert snakemake.returncode == 1
    assert (checkout.root / "printed.txt").read_text().count("error: lost: Cannot download") == 1
    rows = read_csv(checkout.results("study") / "runs.csv")
    assert [row["status"] for row in rows] == ["done", "failed", "failed", "failed"]
    assert sum(rows[1]["run"] in name for name in submissions(checkout, "accepted")) == 2
    log = checkout.log("study", "train", rows[1]["run"]).read_text()
    assert log.count("the loss is not finite") == 2
    printed = semibench("status", study, cwd=checkout.root)
    assert "1 done, 0 running, 3 failed, 0 pending" in printed
    assert "Failed: the loss is not finite at step 2" in printed
    assert f"log: logs/study/train/{rows[1]['run']}.log" in printed
    assert "Failed: download: lost: Cannot download gone.zip" in printed


def test_the_profile_by_itself_runs_the_papers(checkout):
    printed = python(
        "snakemake", "--profile", "slurm", "--dry-run", "--quiet=rules", cwd=checkout.root
    )
    trains = [line.split() for line in printed.splitlines() if line.startswith("train ")]
    assert int(trains[0][1]) > 2500

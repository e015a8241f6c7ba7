"""Reading SLURM's answers, and taking over its jobs. test_cluster.py has the real thing."""

import os
import signal
import subprocess

import pytest

from semibench.common.files import write_text
from semibench.workflow import invocations, slurm_wrappers
from semibench.workflow.interrupts import Interruption
from semibench.workflow.planning import make_plan
from semibench.workflow.slurm_queue import QueuedJob, comment_of, seconds_left


@pytest.fixture
def squeue(tmp_path, monkeypatch):
    """Sets what `squeue` prints."""
    for name in ("SEMIBENCH_PATH", "SEMIBENCH_SLURM_CONF"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    write_text(tmp_path / "bin/squeue", f"#!/bin/sh\ncat '{tmp_path}/answer'")
    (tmp_path / "bin/squeue").chmod(0o755)
    return (tmp_path / "answer").write_text


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        ("0:07", 7),
        ("59:01", 3541),
        ("4:00:00", 14_400),
        ("2-01:00:30", 176_430),
        ("UNLIMITED", float("inf")),
        ("INVALID", None),
        ("", None),
    ],
)
def test_the_time_left_is_read_in_each_form(squeue, monkeypatch, answer, seconds):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    squeue(f"{answer}\n")
    assert seconds_left() == seconds


POLICY = (
    "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy "
    "(job submit limit, user's size and/or time limits)"
)


@pytest.mark.parametrize(
    ("refusal", "waits_with_jobs", "waits_without"),
    [
        (f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}", True, False),
        (f"sbatch: error: AssocMaxSubmitJobLimit\n{POLICY}", True, False),
        (f"sbatch: error: AssocGrpSubmitJobsLimit\n{POLICY}", True, True),
        (f"sbatch: error: MaxSubmitJobsPerAccount\n{POLICY}", True, True),
        (POLICY, True, False),
        (f"sbatch: error: MaxGRESPerAccount\n{POLICY}", False, False),
        (f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}", False, False),
        ("sbatch: error: invalid partition specified: gpus", False, False),
        (
            "Batch job submission failed: Unable to contact slurm controller (connect failure)",
            True,
            True,
        ),
    ],
)
def test_only_a_refusal_that_can_pass_is_waited_out(refusal, waits_with_jobs, waits_without):
    assert slurm_wrappers.worth_waiting(refusal, has_jobs=True) == waits_with_jobs
    assert slurm_wrappers.worth_waiting(refusal, has_jobs=False) == waits_without


def test_a_queued_group_of_runs_is_adopted_whole_although_the_study_has_grown(
    squeue, write_study, workspace
):
    earlier = invocations.begin(make_plan(write_study(seeds=[0, 1, 2, 3])), workspace, 2)
    (earlier / slurm_wrappers.SUBMITTED).touch()
    jobs = invocations.read_pending_jobs(earlier).jobs
    (name, group), _ = jobs["train"].items()
    (dataset,) = jobs["prepare"]
    squeue(
        f"7|PENDING|call|{comment_of('train', name)}@{earlier.name}\n"
        f"8|RUNNING|call|{comment_of('prepare', dataset)}@{earlier.name}\n"
        f"9|RUNNING|other|{comment_of('train', name)}@elsewhere\n10|RUNNING|a|b|(null)\n"
    )
    plan = make_plan(write_study(seeds=[0, 1, 2, 3, 4]))
    later = invocations.read_pending_jobs(invocations.begin(plan, workspace, 1, on_cluster=True))
    (name, adopted), (_, new) = later.jobs["train"].items()
    assert adopted.arguments == group.arguments
    assert sorted([*adopted.arguments, *new.arguments]) == sorted(plan.runs)
    assert {comment: job.id for comment, job in later.adopted.items()} == {
        comment_of("train", name): "7",
        comment_of("prepare", dataset): "8",
    }

    squeue("")
    assert not invocations.earlier_jobs(workspace)
    assert earlier.exists()
    invocations._own_folders.pop(earlier).release()  # as if its process had died
    invocations.earlier_jobs(workspace)
    assert not earlier.exists()


def test_an_adopted_job_that_slurm_has_forgotten_still_ends(squeue, tmp_path):
    adopted = {n: QueuedJob(n, "RUNNING", "a", comment_of("train", n), "earlier") for n in "123"}
    write_text(tmp_path / "earlier/train/2", "")
    (folder := tmp_path / "later").mkdir()
    slurm_wrappers.install(folder, tmp_path / "log", adopted)
    squeue("1|RUNNING\n")
    printed = subprocess.check_output(["squeue", "--name", "later"], text=True)
    assert printed.split() == ["1|RUNNING", "2|COMPLETED", "3|FAILED"]


@pytest.fixture
def submit(squeue, tmp_path):
    """Submits through the wrapper, to an `sbatch` that always times out."""
    script = f"echo >> '{tmp_path}/calls'; echo 'Socket timed out on send/recv' >&2; exit 1"
    write_text(tmp_path / "bin/sbatch", f"#!/bin/sh\n{script}")
    (tmp_path / "bin/sbatch").chmod(0o755)
    (tmp_path / "call").mkdir()
    slurm_wrappers.install(tmp_path / "call", tmp_path / "log", {})
    command = ["sbatch", "--comment", "mine"]
    return lambda: subprocess.run(command, input="", capture_output=True, text=True, timeout=60)


def test_a_submission_that_got_no_answer_is_looked_for_before_it_is_repeated(
    submit, squeue, tmp_path
):
    squeue("11|PENDING|call|mine@another\n12|PENDING|call|mine@call\n")
    assert submit().stdout == "12\n"
    assert (tmp_path / "calls").read_text() == "\n"


def test_an_adopted_job_is_submitted_only_when_it_is_retried(squeue, tmp_path):
    write_text(tmp_path / "bin/sbatch", "#!/bin/sh\necho 8")
    (tmp_path / "bin/sbatch").chmod(0o755)
    (folder := tmp_path / "later").mkdir()
    comment = comment_of("train", "run")
    adopted = {comment: QueuedJob("7", "RUNNING", "a", comment, "earlier")}
    slurm_wrappers.install(folder, tmp_path / "log", adopted)
    command = ["sbatch", "--comment", comment]
    assert subprocess.check_output(command, input="", text=True) == "7\n"
    assert (folder / "train/run").exists()
    assert subprocess.check_output(command, input="", text=True) == "8\n"


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_job_near_its_time_limit_is_requeued_unless_it_was_cancelled(monkeypatch, is_cancelled):
    handlers, requeued = {}, []
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    monkeypatch.setattr(Interruption, "requeue", lambda self: requeued.append(self))
    stop = Interruption()
    for number in [signal.SIGURG, *[signal.SIGTERM] * is_cancelled]:
        handlers[number](number, None)
    assert stop.leave(stalled=False) == 75
    assert bool(requeued) != is_cancelled


@pytest.mark.parametrize(("received", "cancelled"), [("SIGINT", ["7"]), ("SIGTERM", [])])
def test_ctrl_c_cancels_the_jobs_that_snakemake_missed(
    squeue, write_study, workspace, tmp_path, monkeypatch, received, cancelled
):
    monkeypatch.setattr(invocations, "_own_folders", {})
    write_text(tmp_path / "bin/scancel", f"#!/bin/sh\necho $@ > '{tmp_path}/cancelled'")
    (tmp_path / "bin/scancel").chmod(0o755)
    (tmp_path / "cancelled").touch()
    folder = invocations.begin(make_plan(write_study()), workspace, cores=1)
    (folder / slurm_wrappers.SUBMITTED).touch()
    (folder / slurm_wrappers.STOPPING).write_text(received)
    squeue(f"7|RUNNING|ours|job@{folder.name}\n8|RUNNING|theirs|job@another\n")
    invocations.end_all()
    assert (tmp_path / "cancelled").read_text().split() == cancelled

"""What runs are expected to cost, and what their jobs ask of a cluster."""

import pytest

from helpers import prepared
from semibench.common.errors import UserError
from semibench.study.settings.cluster import Cluster
from semibench.study.status import StudyStatus
from semibench.training.run import train
from semibench.workflow import invocations, resources
from semibench.workflow.pending import find_pending_jobs
from semibench.workflow.planning import make_plan
from semibench.workflow.snakefile import Jobs


def test_cost_and_time_limits_follow_the_measured_speed(semibench, write_study, workspace):
    study = write_study("text", tasks=[{"name": "a"}, {"name": "b", "training": {"steps": 800}}])
    plan = prepared(study, workspace)
    short, long = plan.runs
    assert StudyStatus(plan, workspace).state(long).seconds_left is None
    train(plan, short, workspace)
    folder = workspace.run(short)
    folder.result_file.write_text(folder.result().replace(seconds=36).model_dump_json())
    state = StudyStatus(plan, workspace).state(long)
    assert (state.seconds_left, state.megabytes) == (3600, folder.size() / 1e6)
    assert "1 runs need 1.00 more GPU hours" in semibench("plan", study, "-d", workspace.root)

    job = find_pending_jobs(plan, workspace, parallel_jobs=1).jobs["train"][long]
    assert resources.minutes(job, Cluster()) == 90 + 5 + 10
    assert resources.minutes(job, Cluster(slot_minutes=60)) == 60
    assert resources.minutes(job, Cluster(), attempt=2) == Cluster().slot_minutes
    first, second = (resources.megabytes(job, Cluster(), attempt) for attempt in (1, 2))
    assert resources.BASE_MEGABYTES < first < second


def test_only_the_large_runs_ask_for_several_gpus(workspace):
    plan = make_plan("papers")
    jobs = find_pending_jobs(plan, workspace, parallel_jobs=2).jobs["train"]
    assert all(len(job.arguments) == 1 for name, job in jobs.items() if "two_moons" not in name)
    gpus = {
        (name.split("-")[0] == "imagenet", resources.gpus(job, Cluster()))
        for name, job in jobs.items()
    }
    assert gpus == {(True, 4), (False, 1)}


def test_a_mistake_in_the_clusters_file_is_named(workspace):
    workspace.root.mkdir()
    workspace.cluster_file.write_text("partiton: gpu\n")
    with pytest.raises(UserError, match=r"cluster\.yaml: unknown key 'partiton'; did you mean"):
        find_pending_jobs(make_plan("quickstart"), workspace, parallel_jobs=1)


def test_jobs_ask_for_their_threads_and_for_a_gpu_only_if_they_may_use_it(workspace):
    def asked(override):
        folder = invocations.begin(make_plan("quickstart", [override]), workspace, 1)
        return Jobs(folder).resources("train")

    assert asked("execution.threads=16")["cpus_per_gpu"] == 16
    assert "gpu" in asked("execution.device=auto")
    assert "gpu" not in asked("execution.device=cpu")
    with pytest.raises(UserError, match="by `constraint`"):
        Cluster.parse({"gpu_model": "a100-80gb"})

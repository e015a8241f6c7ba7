import json

import numpy as np
import pytest

from helpers import read_csv
from pending_jobs import worked_off
from semibench.analysis.exhibits import per_task
from semibench.analysis.report import write_report
from semibench.common.errors import UserError
from semibench.study.status import StudyStatus
from semibench.training.run import train
from semibench.workflow.pending import find_pending_jobs
from semibench.workflow.planning import make_plan


@pytest.fixture
def study(write_study):
    tuning = {"trials": 4, "validation": 100}
    return write_study(algorithms=["supervised", "fixmatch"], seeds=[0, 1], tuning=tuning)


def trials_of(plan, algorithm):
    (keys,) = {plan.runs[c.run].trials for c in plan.cells if c.algorithm == algorithm}
    return [plan.runs[key] for key in keys]


def test_every_algorithm_gets_as_many_seeded_trials_around_its_settings(study):
    plan = make_plan(study, ["tuning.trials=33"])
    assert len(plan.trials) == 2 * 33
    for algorithm in ("supervised", "fixmatch"):
        trials = trials_of(plan, algorithm)
        assert {(each.seed, each.split.options.validation) for each in trials} == {(1000, 100)}
        rates = np.log10([each.training.learning_rate / 0.003 for each in trials])
        assert rates[0] == 0
        assert np.histogram(rates[1:], 4, (-1.001, 1.001))[0] == pytest.approx([8] * 4, abs=1)
    thresholds = [each.algorithm[0].settings["threshold"] for each in trials]
    assert 0.8 <= min(thresholds) < 0.85 < 0.98 < max(thresholds) <= 0.9875
    assert make_plan(study).trials < plan.trials
    assert not make_plan(study, ["tuning.seed=5"]).trials & plan.trials


def test_every_algorithm_can_be_tuned_on_every_modality(write_study):
    for task in ("image", "text", "audio"):
        plan = make_plan(write_study(task, algorithms="all", tuning={"trials": 9, "validation": 3}))
        assert len(plan.trials) == 9 * len(plan.cells)


def test_the_space_can_be_changed_and_a_mistake_in_it_is_named(study):
    plan = make_plan(study, ["tuning.space.training.learning_rate=null"])
    assert {each.training.learning_rate for each in trials_of(plan, "fixmatch")} == {0.003}
    with pytest.raises(UserError, match="did you mean 'learning_rate'"):
        make_plan(study, ["tuning.space.training.learning_rat={factor: 2}"])
    with pytest.raises(UserError, match="did you mean 'threshold'"):
        make_plan(study, ["tuning.space.algorithm.treshold={factor: 2}"])


def test_the_best_trial_by_validation_error_gives_the_final_settings(study, workspace, monkeypatch):
    monkeypatch.setattr(per_task, "MOST_TASK_FIGURES", 0)  # drawing is slow
    plan = worked_off(make_plan(study, ["training.steps=30"]), workspace)
    for cell in plan.cells:
        trials = plan.runs[cell.run].trials
        errors = [workspace.run(key).result().validation_error for key in trials]
        best = trials[np.argmin(errors)]
        assert len(set(errors)) > 1
        assert workspace.run(cell.run).result().trial == best
        rate = plan.runs[best].training.learning_rate
        assert workspace.run(cell.run).history()[0]["learning_rate"] == rate
        assert not workspace.run(best).weights_file.exists()

    chosen = plan.runs[best]
    settings = [f"per_algorithm.fixmatch={json.dumps(chosen.algorithm[0].settings)}"]
    settings += [f"training={chosen.training.model_dump_json()}", "split.validation=100"]
    (by_hand,) = worked_off(
        make_plan(study, ["tuning=null", "algorithms=fixmatch", "seeds=1", *settings]), workspace
    ).runs
    assert workspace.run(by_hand).history() == workspace.run(cell.run).history()
    rows = read_csv(write_report(plan, workspace).parent / "tables/tuning.csv")
    assert [(row["Algorithm"], row["Trials"]) for row in rows] == [
        ("supervised", "4"),
        ("fixmatch", "4"),
    ]


def test_a_diverged_trial_loses_and_a_missing_one_stops_the_choice(study, workspace):
    wild = ["training.optimiser=sgd", "tuning.space.training.learning_rate={factor: 1e30}"]
    plan = make_plan(study, [*wild, "algorithms=supervised", "seeds=0"])
    with pytest.raises(UserError, match=r"trial .* is not finished"):
        train(plan, plan.cells[0].run, workspace)
    workspace.run(min(plan.trials)).record_failure("out of memory")
    workspace.run(plan.cells[0].run).failure_file.unlink()
    workspace.run(plan.cells[0].run).tidy()
    assert (
        StudyStatus(plan, workspace).state(plan.cells[0].run).cause
        == "a tuning trial: out of memory"
    )
    worked_off(plan, workspace)
    diverged = [key for key in plan.trials if workspace.run(key).diverged]
    assert diverged
    assert workspace.run(plan.cells[0].run).result().trial not in diverged
    more = make_plan(study, [*wild, "algorithms=supervised", "seeds=1"])
    (job,) = find_pending_jobs(more, workspace, parallel_jobs=1).jobs["train"].values()
    assert job.arguments == (more.cells[0].run,)

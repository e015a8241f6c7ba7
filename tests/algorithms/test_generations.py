"""CReST's chains of runs, in which each generation labels examples for the next."""

import dataclasses

import numpy as np
import pytest

from helpers import outcome_of, prepared, read_csv, trained, trainer_for
from pending_jobs import worked_off
from semibench.analysis.report import write_report
from semibench.study.status import StudyStatus
from semibench.workflow.pending import find_pending_jobs
from semibench.workflow.planning import make_plan
from semibench.workflow.steps.train import run_job


def chain(write_study, **changes):
    settings = {"per_algorithm": {"crest": {"generations": 3}}, "split": {"imbalance": 3}}
    return write_study(algorithms="fixmatch_crest", labels=8, **settings | changes)


def test_each_generation_adds_its_parents_recruits_to_the_real_labels(write_study, workspace):
    plan = worked_off(make_plan(chain(write_study)), workspace)
    first, second, last = plan.runs
    assert [run.previous for run in plan.runs.values()] == [None, first, second]
    assert [workspace.run(key).weights_file.exists() for key in plan.runs] == [False, False, True]
    trainer = trainer_for(chain(write_study), workspace)
    split, (positions, labels) = trainer.context.split, np.load(workspace.run(second).recruits_file)
    # The pool begins with the labelled examples.
    assert (
        split.labelled.tolist()
        == split.unlabelled[[*range(8), *positions[positions >= 8]]].tolist()
    )
    assert split.labels[8:].tolist() == labels[positions >= 8].tolist()
    assert trainer.algorithm.task.label_counts.tolist() == [6, 2]
    assert trainer.algorithm.task.generation == 2

    again = dataclasses.replace(workspace, root=workspace.root / "again")
    trained(chain(write_study), again)
    assert outcome_of(again, last) == outcome_of(workspace, last)


def test_a_failed_generation_is_the_cause_shown_for_the_last(write_study, workspace):
    plan = make_plan(chain(write_study))
    workspace.run(next(iter(plan.runs))).record_failure("no memory")
    status, cause, _ = StudyStatus(plan, workspace).unfinished_status(plan.cells[0].run)
    assert (status, cause) == ("failed", "an earlier generation: no memory")


def test_a_quick_chain_shares_a_job_and_a_failure_spares_the_others(write_study, workspace):
    overrides = [
        "algorithms=[uda_crest, fixmatch_crest]",
        "per_algorithm.uda.training={optimiser: sgd, learning_rate: 1e30}",
    ]
    plan = prepared(chain(write_study), workspace, *overrides)
    (job,) = find_pending_jobs(plan, workspace, parallel_jobs=1).jobs["train"].values()
    assert (job.arguments, job.needs) == (tuple(plan.runs), [])
    assert run_job(plan, job.arguments, workspace, lambda: False) == 1
    ruined, sound = (workspace.run(cell.run) for cell in plan.cells)
    assert sound.finished
    assert ruined.failure().startswith("an earlier generation: the loss is not finite")

    hours = read_csv(write_report(plan, workspace).parent / "tables/cost.csv")[1]["Hours in all"]
    seconds = sum(workspace.run(key).result().seconds for key in job.arguments[3:])
    assert float(hours) == pytest.approx(seconds / 3600, rel=0.01)


def test_a_chain_can_be_tuned_though_a_trial_diverges(write_study, workspace):
    plan = make_plan(chain(write_study, tuning={"trials": 2, "validation": 10}))
    ruined, sound = plan.runs[plan.cells[0].run].trials
    first_generation = plan.runs[plan.runs[ruined].previous].previous
    workspace.run(first_generation).record_failure("not finite", diverged=True)
    worked_off(plan, workspace)
    assert workspace.run(plan.cells[0].run).result().trial == sound

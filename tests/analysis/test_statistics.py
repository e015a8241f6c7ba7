"""Intervals, verdicts and ranks, against scipy and by simulation."""

import types

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from semibench.analysis.experiments import experiments_of
from semibench.analysis.gains import Gains
from semibench.analysis.ranks import RankTest, rank_test
from semibench.analysis.scores import Score
from semibench.analysis.statistics import ALPHA, Gain, hoeffding_size, holm, verdict


def test_without_test_sampling_it_is_the_paired_t_test():
    baseline, errors = np.array([30.0, 25, 28, 40]), np.array([20, 19, 21, 27])
    gain, reference = Gain(baseline - errors, 0, 0.1), stats.ttest_rel(baseline, errors)
    interval = (gain.mean - gain.margin(), gain.mean + gain.margin())
    assert interval == pytest.approx(reference.confidence_interval())
    assert gain.p_value() == pytest.approx(reference.pvalue)
    assert (verdict(9, 0.05), verdict(-9, 0.05), verdict(9, 0.051)) == (
        "helps",
        "hurts",
        "cannot tell",
    )


def test_one_seed_a_chance_agreement_or_a_few_test_examples_prove_nothing():
    assert Gain(np.array([40.0]), 0, 0.1).p_value() == 1
    assert Gain(np.ones(3), 0, 1).p_value() > ALPHA
    # Twenty seeds agree that one model gets 7 examples more right and 4 more wrong.
    baseline, other = np.zeros((2, 20, 200), bool)
    baseline[:, :7], other[:, 7:11] = True, True
    assert Gain.paired(baseline, other).p_value() > 0.3


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holm_rejects_what_the_step_down_rule_rejects(p_values):
    rejected = []
    for place, value in enumerate(sorted(p_values)):
        if value * (len(p_values) - place) > 0.3:
            break
        rejected.append(value)
    assert sorted(np.array(p_values)[holm(p_values) <= 0.3]) == rejected


def test_hoeffdings_bound_is_olivers():
    assert hoeffding_size(0.01) == 18_445


def simulated_mistakes(generator, algorithms, seeds, examples, noise, gain=0.0):
    """[algorithm, seed, example]. On new data every algorithm errs on 25%, less its `gain`.

    Each has examples that it gets wrong in every seed, so a test set favours some by chance.
    """
    own = generator.random((algorithms, 1, examples))
    fresh = generator.random((algorithms, seeds, examples))
    luck = np.where(generator.random(fresh.shape) < 0.5, own, fresh)
    labels = generator.normal(0, 0.02, (1, seeds, 1))
    training = noise * generator.normal(size=(algorithms, seeds, 1))
    return luck < 0.25 + labels + training - gain * (np.arange(algorithms) > 0)[:, None, None]


def gains_of(datasets, has_rank_tests=False):
    cells, scores = [], {}
    task = {"part": "p", "protocol": "p", "labels": 1, "backbone": "b", "variant": ""}
    for dataset, mistakes in enumerate(datasets):
        for number, seed in np.ndindex(mistakes.shape[:2]):
            key, wrong = f"{dataset}-{number}-{seed}", mistakes[number, seed]
            name = f"algorithm{number}" if number else "supervised"
            cells.append(
                types.SimpleNamespace(**task, dataset=dataset, algorithm=name, base=None, run=key)
            )
            metrics, packed = {"error": 100 * wrong.mean()}, np.packbits(wrong).tobytes()
            scores[key] = Score(
                "done", metrics=metrics, test_size=len(wrong), packed_mistakes=packed
            )
    return Gains(experiments_of(cells, scores), has_rank_tests)


def summary_of(gains):
    return pd.DataFrame(list(gains.summary.values()))


@pytest.mark.parametrize(
    ("datasets", "reports"),
    [
        (1, 80),
        (4, 20),
        # docs/results.md quotes these two.
        pytest.param(1, 400, marks=pytest.mark.service),
        pytest.param(4, 120, marks=pytest.mark.service),
    ],
)
def test_with_14_equal_algorithms_few_reports_claim_a_difference(datasets, reports):
    generator, claims, covered = np.random.default_rng(0), [], []
    for _ in range(reports):
        noise = generator.uniform(0.005, 0.04, (datasets, 15, 1, 1))
        found = gains_of(
            [simulated_mistakes(generator, 15, 3, 1500, n) for n in noise], datasets > 1
        )
        verdicts = {*summary_of(found)["verdict"], *found.findings["verdict"]}
        errors = summary_of(found).pivot(index="algorithm", columns="dataset", values="mean")
        ranks = rank_test(errors, ALPHA / found.families)
        claims.append(
            bool(verdicts & {"helps", "hurts"} or (ranks and ranks.p_value <= ranks.alpha))
        )
        judged = found.findings.dropna(subset="gain")
        covered += list((judged["gain_low"] < 0) & (judged["gain_high"] > 0))
    assert np.mean(claims) <= 0.05
    assert 0.95 - 0.2 / reports**0.5 < np.mean(covered) < 0.985


def test_a_modest_gain_shows_over_several_datasets_though_not_on_one():
    generator = np.random.default_rng(0)
    found = gains_of([simulated_mistakes(generator, 15, 3, 2000, 0.01, 0.04) for _ in range(5)])
    assert (found.findings["verdict"] == "helps").sum() == 14
    assert (summary_of(found)["verdict"] == "helps").sum() < 7
    assert found.findings["gain"].mean() == pytest.approx(4, abs=0.7)


def test_intervals_cover_far_less_when_some_runs_collapse():
    generator = np.random.default_rng(0)
    gains = generator.normal(5, 1, (500, 3)) - 50 * (generator.random((500, 3)) < 0.15)
    truth, studies = 5 - 50 * 0.15, (Gain(each, 0, 0.01) for each in gains)
    assert np.mean([abs(each.mean - truth) < each.margin() for each in studies]) < 0.5


def test_the_critical_difference_is_demsars():
    errors = pd.DataFrame(np.random.default_rng(0).random((4, 14)), index=list("abcd"))
    assert rank_test(errors).critical_difference == pytest.approx(1.25, abs=0.005)
    assert rank_test(errors * 0).p_value == 1
    assert rank_test(errors[:2]) is None
    ranks = pd.Series([1.0, 1.5, 2.4, 2.6, 5.0])
    assert RankTest(0.01, 1.2, ALPHA).groups(ranks) == [(1, 1.5), (1.5, 2.6)]
    assert RankTest(0.06, 1.2, ALPHA).groups(ranks) == [(1, 5)]

"""Intervals, verdicts and ranks, against scipy and by simulation."""

import types

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from semibench.analysis.experiments import experiments_of
from semibench.analysis.gains import Gains
from semibench.analysis.ranks import RankTest, rank_test
from semibench.analysis.scores import Score
from semibench.analysis.statistics import ALPHA, GainEstimate, hoeffding_size, holm, verdict


def test_without_test_sampling_it_is_the_paired_t_test():
    baseline, errors = np.array([30.0, 25, 28, 40]), np.array([20, 19, 21, 27])
    gain, reference = GainEstimate(baseline - errors, 0, 0.1), stats.ttest_rel(baseline, errors)
    interval = (gain.mean - gain.margin(), gain.mean + gain.margin())
    assert interval == pytest.approx(reference.confidence_interval())
    assert gain.p_value() == pytest.approx(reference.pvalue)
    assert (verdict(9, 0.05), verdict(-9, 0.05), verdict(9, 0.051)) == (
        "helps",
        "hurts",
        "cannot tell",
    )


def test_one_seed_a_chance_agreement_or_a_few_test_examples_prove_nothing():
    assert GainEstimate(np.array([40.0]), 0, 0.1).p_value() == 1
    assert GainEstimate(np.ones(3), 0, 1).p_value() > ALPHA
    # Twenty seeds agree that one model gets 7 examples more right and 4 more wrong.
    baseline, other = np.zeros((2, 20, 200), bool)
    baseline[:, :7], other[:, 7:11] = True, True
    assert GainEstimate.paired(baseline, other).p_value() > 0.3


def test_the_test_set_adds_the_variance_that_the_seeds_share():
    baseline, other = simulated_mistakes(np.random.default_rng(0), 2, 3, 50, noise=0)
    covariance = np.cov(100 * (baseline.astype(float) - other))
    between_seeds = covariance[np.triu_indices(3, k=1)].mean()
    assert GainEstimate.paired(baseline, other).test_sampling == pytest.approx(
        (between_seeds / 50) ** 0.5
    )


def test_holms_adjustment_steps_down_and_never_falls():
    # The p-value after 0.03 is raised to that one's adjusted value.
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
    assert holm([0.7, 0.6]).tolist() == [1, 1]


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


def gains_of(tasks, has_rank_tests=False, datasets=None):
    """From each task's mistakes. By default, each task has its own dataset."""
    cells, scores = [], {}
    for at, mistakes in enumerate(tasks):
        task = {"part": "p", "protocol": "p", "labels": at, "backbone": "b", "variant": ""}
        dataset = datasets[at] if datasets else at
        for number, seed in np.ndindex(mistakes.shape[:2]):
            key, wrong = f"{at}-{number}-{seed}", mistakes[number, seed]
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


def mistakes_of(errors):
    """From errors in percent, by algorithm and seed, on 100 test examples."""
    return np.arange(100) < np.array(errors)[..., None]


def test_each_family_of_tests_gets_its_share_of_the_error_rate():
    task = mistakes_of([[40, 42, 41], [10, 11, 13], [39, 45, 40]])
    p_value = GainEstimate.paired(task[0], task[1]).p_value()

    def adjusted(*arguments):
        return summary_of(gains_of(*arguments))["p_adjusted"][1]

    assert adjusted([task]) == pytest.approx(2 * p_value)  # two algorithms
    assert adjusted([task], True) == pytest.approx(2 * 2 * p_value)  # and rank tests
    assert adjusted([task, task], True) == pytest.approx(3 * 4 * p_value)  # and mean gains


def test_a_mean_gives_each_dataset_the_same_weight():
    tasks = [mistakes_of([[50, 54], [each, each + 4]]) for each in (8, 28, 48)]
    gains = gains_of(tasks, datasets=["a", "a", "b"])
    finding = gains.findings.iloc[1]
    assert (finding["mean"], finding["gain"]) == pytest.approx((35, 17))
    assert summary_of(gains)["std"][0] == pytest.approx(8**0.5)  # that of a sample


def test_a_modest_gain_shows_over_several_datasets_though_not_on_one():
    generator = np.random.default_rng(0)
    found = gains_of([simulated_mistakes(generator, 15, 3, 2000, 0.01, 0.04) for _ in range(5)])
    assert (found.findings["verdict"] == "helps").sum() == 14
    assert (summary_of(found)["verdict"] == "helps").sum() < 7
    assert found.findings["gain"].mean() == pytest.approx(4, abs=0.7)


def test_intervals_cover_far_less_when_some_runs_collapse():
    generator = np.random.default_rng(0)
    gains = generator.normal(5, 1, (500, 3)) - 50 * (generator.random((500, 3)) < 0.15)
    truth, studies = 5 - 50 * 0.15, (GainEstimate(each, 0, 0.01) for each in gains)
    assert np.mean([abs(each.mean - truth) < each.margin() for each in studies]) < 0.5


def test_the_rank_test_is_friedmans_with_demsars_critical_difference():
    errors = pd.DataFrame(np.random.default_rng(0).random((4, 14)), index=list("abcd"))
    assert rank_test(errors).critical_difference == pytest.approx(1.25, abs=0.005)
    # One order in all four settings gives χ² = 8 on 2 degrees of freedom, so p = exp(−8 / 2).
    agreeing = pd.DataFrame([[1] * 4, [2] * 4, [3] * 4], index=list("abc"))
    assert rank_test(agreeing).p_value == pytest.approx(np.exp(-4))
    assert rank_test(errors * 0).p_value == 1
    assert rank_test(errors[:2]) is None
    ranks = pd.Series([1.0, 1.5, 2.4, 2.6, 5.0])
    assert RankTest(0.01, 1.2, ALPHA).groups(ranks) == [(1, 1.5), (1.5, 2.6)]
    assert RankTest(0.06, 1.2, ALPHA).groups(ranks) == [(1, 5)]

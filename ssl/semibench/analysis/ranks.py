"""Ranking algorithms from their mean errors, with a row per algorithm and a column per setting."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from semibench.analysis.statistics import ALPHA

BASELINE = "supervised"
# These use no unlabelled data, so they get neither a rank nor a verdict.
SUPERVISED_ONLY = (BASELINE, "fullysupervised", "linear_probe")
# Means are rounded to this many decimals, so that floating-point noise cannot break a tie.
DECIMALS = 9


def rankable(errors: pd.DataFrame) -> pd.DataFrame:
    """The semi-supervised rows without gaps. Runs rarely fail at random, so a gap would bias."""
    return errors.drop(index=list(SUPERVISED_ONLY), errors="ignore").dropna().round(DECIMALS)


def rank_table(errors: pd.DataFrame) -> pd.DataFrame:
    """USB's summary columns. Ties share the average of their ranks."""
    ranked = rankable(errors)
    friedman = ranked.rank().mean(axis="columns")
    table = pd.DataFrame(
        {
            "friedman_rank": friedman,
            "final_rank": friedman.round(DECIMALS).rank(),
            "mean_error": ranked.mean(axis="columns"),
            "worse_than_supervised": math.nan,
        }
    )
    if BASELINE in errors.dropna().index:
        baseline = errors.round(DECIMALS).loc[BASELINE]
        table["worse_than_supervised"] = ranked.gt(baseline).sum(axis="columns")
    return table


def final_ranks(domains: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Final ranks in each domain, of the algorithms that all domains have, and their range."""
    first, *others = (rankable(errors).index for errors in domains.values())
    common = [name for name in first if all(name in each for each in others)]
    ranks = pd.DataFrame({k: rank_table(v.loc[common])["final_rank"] for k, v in domains.items()})
    return ranks.assign(spread=ranks.max(axis="columns") - ranks.min(axis="columns"))


@dataclass(frozen=True)
class RankTest:
    """Friedman's test that all algorithms are alike, and Nemenyi's critical difference."""

    p_value: float
    critical_difference: float
    alpha: float

    def groups(self, ranks: "pd.Series[float]") -> list[tuple[float, float]]:
        """The widest ranges of mean ranks within which no difference is significant."""
        ordered = np.sort(ranks.to_numpy())
        reach = self.critical_difference if self.p_value <= self.alpha else math.inf
        ends = np.searchsorted(ordered, ordered + reach, side="right") - 1
        starts = [at for at, end in enumerate(ends) if end > at and (not at or end > ends[at - 1])]
        return [(float(ordered[at]), float(ordered[ends[at]])) for at in starts]


def is_testable(algorithms: int, settings: int) -> bool:
    return algorithms >= 3 and settings >= 2


def rank_test(errors: pd.DataFrame, alpha: float = ALPHA) -> RankTest | None:
    ranked = rankable(errors)
    algorithms, settings = ranked.shape
    if not is_testable(algorithms, settings):
        return None
    all_tied = (ranked.nunique() == 1).all()
    p_value = 1.0 if all_tied else stats.friedmanchisquare(*ranked.to_numpy()).pvalue
    quantile = stats.studentized_range.ppf(1 - alpha, algorithms, math.inf) / math.sqrt(2)
    spread = math.sqrt(algorithms * (algorithms + 1) / (6 * settings))
    return RankTest(float(p_value), float(quantile * spread), alpha)

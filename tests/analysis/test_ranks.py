"""USB's summaries from its published cells, and `semibench rank`."""

import json
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from semibench.analysis.rank_file import rank_file
from semibench.analysis.ranks import final_ranks
from semibench.cli import app
from semibench.common.errors import UserError
from semibench.common.installation import CONFIG

CELLS = CONFIG / "published/results.csv"
# The summary columns of Tables 5 to 7, and Tables 8 and 9, of Wang et al. (2022), as printed.
PRINTED = pd.read_csv(Path(__file__).with_name("published") / "usb_ranks.csv")
DOMAINS = {"usb-5": "cv", "usb-6": "nlp", "usb-7": "audio"}
# These share a mean error in some setting. The paper ranks the one in the earlier row first.
TIED = {
    "cv": {"dash", "crmatch", "fixmatch"},
    "nlp": {"fixmatch", "flexmatch", "simmatch"},
    "audio": {"crmatch", "adamatch"},
}


def printed(table, domain, metric):
    rows = PRINTED.query("table in @table and domain == @domain and metric == @metric")
    return rows.set_index("algorithm")["value"]


def rank_command(*arguments):
    return CliRunner().invoke(app, ["rank", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def ranked():
    return pd.DataFrame(json.loads(rank_command(CELLS, "--json")))


@pytest.mark.parametrize(("table", "domain"), DOMAINS.items())
def test_the_published_summaries_follow_from_the_cells(ranked, table, domain):
    ours = ranked[ranked["table"] == table].set_index("algorithm")
    assert len(ours) == (14 if domain == "cv" else 12)

    def differences(metric, tolerance=0.0051):
        gaps = ours[metric] - printed([5, 6, 7, 9], domain, metric)
        assert gaps.notna().all()
        return gaps[gaps.abs() > tolerance].to_dict()

    assert not differences("mean_error")
    assert differences("friedman_rank").keys() <= TIED[domain]
    assert not differences("friedman_rank", 0.1051)
    misprinted = {"fixmatch": 1, "uda": 1} if domain == "nlp" else {}
    assert differences("worse_than_supervised") == misprinted
    shared = set(ours.index[ours["final_rank"].duplicated(keep=False)])
    assert differences("final_rank").keys() <= shared | TIED[domain]
    assert not differences("final_rank", 1)


def errors_of(table):
    cells = pd.read_csv(CELLS).query("table == @table")
    return cells.pivot(index="algorithm", columns=["dataset", "labels"], values="mean")


def test_table_8_follows_from_the_cells():
    ours = final_ranks({domain: errors_of(table) for table, domain in DOMAINS.items()})
    assert len(ours) == 12
    for domain in DOMAINS.values():
        gaps = (ours[domain] - printed([8], domain, "final_rank")).abs()
        shared = set(ours.index[ours[domain].duplicated(keep=False)])
        assert set(gaps.index[gaps != 0]) <= shared | TIED[domain]
        assert gaps.max() <= 1
    assert (ours["spread"] - printed([8], "all", "rank_spread")).abs().max(skipna=False) <= 1


def test_with_ties_broken_as_the_paper_does_table_8_is_exact():
    order = "pimodel pseudolabel meanteacher vat uda fixmatch dash comatch crmatch flexmatch"
    order = [*order.split(), "adamatch", "simmatch"]
    nudges = pd.Series(range(12), index=order) * 1e-6
    ours = final_ranks({d: errors_of(t).loc[order].add(nudges, axis=0) for t, d in DOMAINS.items()})
    ours = ours.drop(columns="spread").loc[order].rank(method="first")
    for domain in DOMAINS.values():
        assert ours[domain].to_dict() == printed([8], domain, "final_rank").to_dict()
    assert (ours.max(axis=1) - ours.min(axis=1)).to_dict() == printed(
        [8], "all", "rank_spread"
    ).to_dict()


CLEAN = """dataset,labels,algorithm,mean
x,1000,supervised,30.5
x,1000,a,10.5
x,1000,b,20
x,1000,c,20
y,40,supervised,2.5
y,40,a,3
y,40,b,1
y,40,c,2
"""


def ranks_of(folder, content, **options):
    (folder / "table.csv").write_text(content, newline="")
    rows = rank_file(folder / "table.csv", **options)
    return {r["algorithm"]: (r["friedman_rank"], r["worse_than_supervised"]) for r in rows}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "My results\n\n" + CLEAN.replace(",", "\t").replace("mean", " Mean "),
        CLEAN.replace("10.5", "10.5 ± 0.3").replace("30.5", "30.5%"),
        CLEAN.replace("x,1000,b", 'X,"1,000",b').replace("y,40,c", "y,40.0,C"),
        CLEAN.replace("supervised", "Supervised") + "x,1000,Fully-Supervised,1\n",
    ],
)
def test_a_table_ranks_alike_however_it_was_saved(tmp_path, content):
    assert ranks_of(tmp_path, content) == {"b": (1.75, 0), "a": (2, 1), "c": (2.25, 0)}


def test_a_tie_with_supervised_is_no_loss(tmp_path):
    assert ranks_of(tmp_path, CLEAN.replace("y,40,a,3", "y,40,a,2.5"))["a"] == (2, 0)


def test_accuracies_rank_the_other_way(tmp_path):
    expected = {"b": (2.25, 2), "a": (2, 1), "c": (1.75, 2)}
    assert ranks_of(tmp_path, CLEAN, higher_is_better=True) == expected
    with_metric = CLEAN.replace("\n", ",accuracy\n").replace("mean,accuracy", "mean,metric")
    assert ranks_of(tmp_path, with_metric) == expected


@pytest.mark.parametrize("gap", ["", "y,40,a,\n", "y,40,a,n/a\n"])
def test_an_algorithm_with_a_gap_is_named_and_not_ranked(tmp_path, gap):
    found = ranks_of(tmp_path, CLEAN.replace("y,40,a,3\n", gap))
    assert found == {"b": (1.25, 0), "c": (1.75, 0), "a": (None, None)}
    if not gap:
        assert "a is not ranked; it lacks y 40." in rank_command(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "y,40,c,5\n", "line 10: c on y 40 appears twice"),
        (CLEAN.replace("10.5", "good"), "line 3: the mean 'good' is not a number"),
        (CLEAN.replace("mean", "means"), "did you mean 'means'"),
        (CLEAN.replace("y,40,b", ",,b"), "line 8: fill in"),
        (CLEAN.splitlines()[0], "no algorithm to rank"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        ranks_of(tmp_path, content)

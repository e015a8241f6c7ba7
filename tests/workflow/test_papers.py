"""Every study of the papers, shrunk, from download to figure on stand-in data."""

import shutil

import pytest

import standins
from helpers import read_csv
from natives import write_translator
from pending_jobs import worked_off
from semibench.analysis.exhibits.error_tables import OPTIMISTIC, OURS, PUBLISHED
from semibench.analysis.report import write_report
from semibench.study import catalogue
from semibench.workflow.planning import make_plan


@pytest.fixture
def stand_in_catalogue(tmp_path, server, samples, workspace, monkeypatch):
    standins.write_config(tmp_path / "config", server, samples, write_translator(tmp_path / "fsmt"))
    standins.hand_over(server, workspace)
    monkeypatch.setattr(catalogue, "CONFIG", tmp_path / "config")
    caches = (catalogue.entries, catalogue.protocol)
    for each in caches:
        each.cache_clear()
    yield
    for each in caches:
        each.cache_clear()


@pytest.mark.service
def test_the_papers_run_from_download_to_figure(stand_in_catalogue, workspace):
    algorithms = "algorithms=[supervised, pimodel, pseudolabel, fixmatch]"
    plan = worked_off(make_plan("papers", [*standins.SHRINKING, algorithms, "seeds=0"]), workspace)
    page = write_report(plan, workspace)
    assert {row["status"] for row in read_csv(page.with_name("runs.csv"))} == {"done"}
    assert "This is not the published protocol" in page.read_text()
    for exhibit in (each for chapter in plan.chapters for each in chapter.exhibits):
        suffixes = {file.suffix for file in page.parent.glob(f"*/{exhibit.name}.*")}
        assert suffixes >= (
            {".png", ".pdf"} if "figure" in exhibit.name else {".csv", ".md", ".tex"}
        )
    sizes = {
        (r["Dataset"], r["Protocol"]): r for r in read_csv(page.parent / "tables/datasets.csv")
    }
    assert [sizes["imdb", "usb"][name] for name in ("Training", "Validation", "Test")] == [
        "8",
        "4",
        "12",
    ]


def test_with_no_run_finished_the_published_values_stand_alone(workspace):
    page = write_report(make_plan("papers"), workspace)
    assert "This is not" not in page.read_text()
    rows = {
        (r["Algorithm"], r["Source"]): r for r in read_csv(page.parent / "tables/usb-table5.csv")
    }
    for source in (OURS, OPTIMISTIC):
        ours = rows["pimodel", source]
        assert (ours["stl10 40"], ours["Friedman rank"]) == ("0 of 3 runs", "not ranked")
    theirs = rows["pimodel", PUBLISHED]
    assert (theirs["Friedman rank"], theirs["Mean error"]) == ("10.11", "34.72")
    assert rows["fixmatch", PUBLISHED]["stl10 40"].startswith("42.06 ± ")
    assert rows["meanteacher", PUBLISHED]["stl10 40"].endswith("†")
    assert "† A bug made Mean Teacher" in (page.parent / "tables/usb-table5.md").read_text()
    assert read_csv(page.parent / "tables/usb-table1.csv")[-1]["Published in all"] == "924"
    losses = {r["Algorithm"]: r for r in read_csv(page.parent / "tables/usb-table9.csv")}
    assert losses["meanteacher"]["Source"] == f"{PUBLISHED} †"
    assert (losses["uda"]["Source"], losses["uda"]["usb-nlp"]) == (PUBLISHED, "3")


def test_unlike_protocols_and_unfinished_algorithms_are_not_ranked_together(write_study, workspace):
    study = write_study(
        algorithms=["supervised", "pimodel", "pseudolabel", "vat", "fixmatch"],
        labels=[4, 6],
        tasks=[{"name": "a"}, {"name": "b", "protocol": "finetune"}],
        exhibits=[{"kind": "benchmark", "name": "both", "title": "Both"}],
    )
    plan = worked_off(make_plan(study), workspace)
    shutil.rmtree(workspace.run(plan.cells[-1].run).path)
    folder = write_report(plan, workspace).parent
    whole, partial = (
        read_csv(folder / f"tables/both-{name}.csv") for name in ("scratch", "finetune")
    )
    assert sum(float(row["Friedman rank"]) for row in whole[1:]) == 1 + 2 + 3 + 4
    assert sum(float(row["Friedman rank"]) for row in partial[1:-1]) == 1 + 2 + 3
    assert (partial[-1]["two_moons 6"], partial[-1]["Friedman rank"]) == (
        "0 of 1 runs",
        "not ranked",
    )
    assert "Not ranked, for lack of runs: fixmatch." in (folder / "report.html").read_text()
    findings = [(row["protocol"], row["verdict"]) for row in read_csv(folder / "findings.csv")]
    assert (findings[4], findings[9]) == (("scratch", "cannot tell"), ("finetune", "incomplete"))


@pytest.mark.parametrize("task", ["text", "audio"])
def test_olivers_stress_tests_run_on_other_modalities(write_study, workspace, task):
    study = write_study(
        task,
        algorithms=["supervised", "softmatch"],
        split={"without": 2, "unlabelled": 8},
        sweep={"split.mismatch": [0.25, 1], "split.mismatch_mode": ["replace", "add"]},
        exhibits=[
            {"kind": "trend", "name": "t", "title": "T", "x": "split.mismatch", "label": "x"}
        ],
    )
    plan = worked_off(make_plan(study), workspace)
    assert len(plan.runs) == 1 + 4
    rows = read_csv(write_report(plan, workspace).parent / "tables/t.csv")
    assert [(row["Task"].rpartition("=")[2], row["Algorithm"]) for row in rows] == [
        (mode, name) for mode in ("replace", "add") for name in ("supervised", "softmatch")
    ]
    assert rows[0]["0.25"] == rows[2]["1"]

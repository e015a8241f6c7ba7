import dataclasses
import json
import shutil

import numpy as np
import pytest

from helpers import read_csv, trained
from pending_jobs import worked_off
from semibench.analysis.exhibits import per_task
from semibench.analysis.report import write_report
from semibench.analysis.scores import Scorer
from semibench.analysis.statistics import GainEstimate
from semibench.data.store import read_truth
from semibench.study.run_folder import Predictions
from semibench.study.workspace import Workspace
from semibench.workflow.planning import make_plan

HOSTILE = "<img src=x onerror=\"document.title='hacked'\"> $x^$ [/b]"


STUDY = {
    "description": HOSTILE,
    "protocol": "scratch",
    "dataset": "two_moons",
    "backbone": {"name": "mlp", "width": 16},
    "labels": 6,
    "algorithms": ["supervised", "fixmatch", "vat"],
    "seeds": [0, 1],
    "split": {"validation": 20},
    "training": {"steps": 8, "labelled_batch": 4, "unlabelled_batch": 6, "evaluations": 4},
    "execution": {"device": "cpu"},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("reported")


@pytest.fixture(scope="module")
def plan(root):
    (root / "study.yaml").write_text(json.dumps(STUDY))
    plan = trained(str(root / "study.yaml"), Workspace(root))
    write_report(plan, Workspace(root))
    return plan


@pytest.fixture
def workspace(plan, root, tmp_path):
    """A copy of the trained and reported study."""
    return Workspace(shutil.copytree(root, tmp_path / "work space"))


@pytest.fixture
def folder(plan, workspace):
    return workspace.results(plan.name)


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(per_task, "MOST_TASK_FIGURES", 0)


def test_the_tables_score_the_selected_predictions(plan, workspace, folder):
    wrong = {}
    for row in read_csv(folder / "runs.csv"):
        run = workspace.run(row["run"])
        rows = Predictions.read(run.predictions_file).rows
        labels = read_truth(workspace.store(plan.runs[row["run"]].dataset)).labels[rows]
        mistakes = np.load(run.probabilities_file).argmax(1) != labels
        assert (row["status"], float(row["error"])) == (
            "done",
            pytest.approx(100 * mistakes.mean()),
        )
        assert float(row["best_checkpoint_error"]) <= float(row["error"])
        wrong.setdefault(row["algorithm"], []).append(mistakes)
    summary = {row["algorithm"]: row for row in read_csv(folder / "summary.csv")}
    gain = GainEstimate.paired(np.array(wrong["supervised"]), np.array(wrong["vat"]))
    found = [float(summary["vat"][name]) for name in ("mean", "gain", "gain_high")]
    expected = [100 * np.mean(wrong["vat"]), gain.mean, gain.mean + gain.margin()]
    assert found == pytest.approx(expected, abs=1e-4)
    assert int(summary["vat"]["wins"]) == (gain.by_seed > 0).sum()
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["two_moons, 6 labels, mlp"]["vat"] == float(summary["vat"]["mean"])


def test_the_selected_checkpoint_is_scored_and_a_new_result_is_scored_again(plan, workspace):
    key = plan.cells[0].run
    run, (predictions, labels) = workspace.run(key), Scorer(plan, workspace).load(key)
    classes = np.tile(labels[predictions.rows], (4, 1))
    for row, percent in zip(classes, [40, 10, 20, 30], strict=True):
        row[: len(row) * percent // 100] ^= 1
    dataclasses.replace(predictions, classes=classes).write(run.predictions_file)
    for evaluation, error in [(0, 40), (2, 20)]:
        result = run.result().replace(selected_step=int(predictions.steps[evaluation]), seconds=0)
        run.result_file.write_text(result.model_dump_json())
        score = Scorer(plan, workspace).score(key)
        found = [score.metrics["error"], score.metrics["best_checkpoint_error"]]
        assert [*found, 100 * score.mistakes.mean()] == pytest.approx([error, 10, error])


def test_a_report_removes_its_own_earlier_files_and_no_others(plan, workspace, folder):
    assert list(folder.glob("figures/*.png"))
    (folder / "figures/mine.png").write_text("mine")
    shutil.rmtree(workspace.root / "results/runs")
    write_report(plan, workspace)
    assert [file.name for file in (folder / "figures").iterdir()] == ["mine.png"]


def test_results_are_the_same_bytes_each_time_and_name_no_folder(plan, workspace, folder, root):
    def written():
        return {file: file.read_bytes() for file in folder.rglob("*.*")}

    first = written()
    shutil.rmtree(folder)
    write_report(plan, workspace)
    assert written() == first
    assert not any(str(root).encode() in content for content in first.values())


@pytest.mark.usefixtures("no_figures")
def test_an_algorithm_with_a_failed_seed_gets_no_mean(plan, workspace):
    failed = workspace.run(plan.cells[-1].run)
    failed.result_file.unlink()
    failed.record_failure(HOSTILE)
    page = write_report(plan, workspace)
    *_, fixmatch, vat = read_csv(page.parent / "summary.csv")
    assert (vat["mean"], vat["gain"], vat["done"], vat["verdict"]) == ("", "", "1", "incomplete")
    assert fixmatch["gain"]
    assert "1 of 6 runs have no score" in page.read_text()
    assert "<img src=x" not in page.read_text()


def test_a_report_is_written_when_nothing_has_run(plan, workspace):
    shutil.rmtree(workspace.root)
    assert "6 of 6 runs have no score" in write_report(plan, workspace).read_text()


@pytest.mark.usefixtures("no_figures")
def test_a_run_on_other_data_is_not_scored(plan, workspace):
    folder = workspace.run(plan.cells[0].run)
    folder.result_file.write_text(
        folder.result().replace(digests={"data": "other"}).model_dump_json()
    )
    first = read_csv(write_report(plan, workspace).parent / "runs.csv")[0]
    assert (first["status"], first["error"]) == ("stale", "")


def test_the_report_flags_an_empty_mask(folder):
    page = folder / "report.html"
    flags = {row["algorithm"]: row["flags"] for row in read_csv(page.parent / "summary.csv")}
    assert "mask stayed empty in 2 of 2" in flags["fixmatch"]
    assert "mask" not in flags["vat"] + flags["supervised"]
    assert "mask stayed empty in 2 of 2" in page.read_text()


def test_a_good_models_pseudo_labels_score_as_good(workspace):
    longer = ["labels=100", "training.steps=150", "training.learning_rate=0.03"]
    plan = trained(
        str(workspace.root / "study.yaml"), workspace, "algorithms=fixmatch", "seeds=0", *longer
    )
    scorer, (key,) = Scorer(plan, workspace), plan.runs
    assert scorer.curves(key)["pseudo_label_accuracy"][150] > 90
    assert scorer.score(key).flags == []


@pytest.mark.usefixtures("no_figures")
def test_the_report_judges_each_remedy_against_its_base(workspace):
    changes = {
        "dataset": "digits",
        "backbone": "mlp",
        "labels": 60,
        "split": {"imbalance": 10, "without": "6-9", "mismatch": 0.3},
        "algorithms": ["supervised", "fixmatch", "fixmatch_saw", "openmatch", "softmatch_saw"],
        "seeds": [0, 1],
    }
    study = workspace.root / "tail.yaml"
    study.write_text(json.dumps(STUDY | changes))
    plan = worked_off(make_plan(str(study), ["training.steps=30"]), workspace)
    folder = write_report(plan, workspace).parent
    summary = {row["algorithm"]: row for row in read_csv(folder / "summary.csv")}
    rows = read_csv(folder / "tables/remedies-tail.csv")
    assert [row["Algorithm"] for row in rows] == ["fixmatch_saw", "openmatch"]
    for row in rows:
        saved = float(summary["fixmatch"]["mean"]) - float(summary[row["Algorithm"]]["mean"])
        assert float(row["Gain over its base"]) == pytest.approx(saved, abs=0.01)
    supervised = summary["supervised"]
    assert float(supervised["head_recall"]) > float(supervised["tail_recall"])
    assert float(supervised["auroc"]) > 55


@pytest.mark.browser
def test_the_page_stands_alone_in_a_browser(plan, workspace):
    from playwright.sync_api import sync_playwright

    address = write_report(plan, workspace).as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 400, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert requests == [address]
        assert page.title() == "study · semibench"
        assert page.get_by_text(HOSTILE).is_visible()
        assert page.locator("img").first.evaluate("image => image.naturalWidth") > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        page.locator("summary", has_text="Runs").click()
        assert page.get_by_text(plan.cells[0].run).is_visible()

"""A call with `--set` marks its tables, and takes no row out of a fuller report."""

import pytest

from helpers import read_csv
from semibench.analysis.report import write_report
from semibench.study.report_folder import report_folder
from semibench.workflow.planning import make_plan


@pytest.fixture
def study(write_study, tasks):
    return write_study(algorithms=["supervised", "fixmatch"], tasks=[{}, tasks["image"]])


def files_in(folder):
    found = [*folder.glob("*.*"), *folder.glob("tables/*"), *folder.glob("figures/*")]
    return {file: file.read_bytes() for file in found}


def test_a_narrower_call_leaves_the_full_tables_alone(study, workspace):
    folder = write_report(make_plan(study), workspace).parent
    full = files_in(folder)
    page = write_report(make_plan(study, ["only=two_moons"]), workspace)
    assert files_in(folder) == full
    assert page == folder / "partial/report.html"
    assert "only a part of the study" in page.read_text()
    assert len(read_csv(page.with_name("runs.csv"))) == 2
    assert r"Made with --set only=two\_moons." in (page.parent / "tables/errors.tex").read_text()
    assert page.with_name("made-with.txt").read_text() == "--set only=two_moons\n"


@pytest.mark.parametrize(
    ("earlier", "places"),
    [
        (
            [],
            {
                "algorithms=supervised": "partial",
                "algorithms=[supervised, vat]": "partial",
                "seeds=[0, 1]": "study",
                "training.steps=3": "study",
                "execution.threads=2": "study",
            },
        ),
        (["seeds=[0, 1]"], {"seeds=1": "partial", "seeds=[1, 2]": "study", "gpus=1": "study"}),
    ],
)
def test_only_calls_that_would_lose_rows_write_aside(study, workspace, earlier, places):
    write_report(make_plan(study, earlier), workspace)
    assert {
        each: report_folder(make_plan(study, [each]), workspace).name for each in places
    } == places


def test_the_study_as_written_replaces_any_report_and_its_mark(study, workspace):
    page = write_report(make_plan(study, ["seeds=[0, 1]"]), workspace)
    assert page.with_name("made-with.txt").exists()
    assert write_report(make_plan(study), workspace) == page
    assert not [file for file, text in files_in(page.parent).items() if b"--set" in text]

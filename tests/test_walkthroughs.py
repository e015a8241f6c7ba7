"""The walk-throughs work as printed: their files are written, their commands run, in order."""

import glob
import re
import runpy
import shlex
from pathlib import Path

import pytest

from helpers import python, read_csv
from semibench.cli import app
from semibench.common.installation import ROOT

# A code block, with the file name that stands on the line above it, if there is one.
BLOCK = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.S | re.M)


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Does what a page says. A `text` block must be among what the block before it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def follow(page):
        printed = ""
        for name, language, code in BLOCK.findall((ROOT / "docs" / page).read_text("utf-8")):
            if name:
                Path(name).write_text(code, "utf-8")
            elif language == "text":
                remaining = iter(wording(printed))
                assert not [line for line in wording(code) if line not in remaining], printed
            elif language == "python":
                exec(code, {})
            else:
                assert language == "sh"
                for line in code.splitlines():
                    execute(*shlex.split(line, comments=True))
            printed = "".join(capsys.readouterr())

    return follow


def execute(program, *words):
    """In this process where possible, since importing PyTorch takes longer than most commands."""
    words = [each for word in words for each in glob.glob(word) or [word]]  # noqa: PTH207
    match program, *words:
        case "semibench", "run", *_:
            print(python("semibench", *words))
        case "semibench", *_:
            assert not app(words, standalone_mode=False)
        case "python", script:
            runpy.run_path(script)
        case "cat" | "head", *_, file:
            print(Path(file).read_text("utf-8"))
        case _:
            pytest.fail(f"cannot run {program}")


def wording(output):
    """Its lines, without numbers and the tables' verdicts, which depend on how a CPU rounds."""
    plain = re.sub(r"[+-]?\d+([.,]\d+)*|─+|helps|hurts|cannot tell", "#", output)
    return [line.split() for line in plain.splitlines() if line.strip() not in ("", "...")]


def error_of(predictions, table, column):
    pairs = zip(read_csv(Path(predictions)), read_csv(Path(table)), strict=True)
    wrong = [predicted["label"] != true[column] for predicted, true in pairs]
    return 100 * sum(wrong) / len(wrong)


def test_the_first_hour(follow):
    follow("first-hour.md")
    assert error_of("labels.csv", "new.csv", "label") < 12


def test_from_a_new_loss_to_a_table(follow):
    follow("new-algorithm.md")
    errors = {row["algorithm"]: row["mean"] for row in read_csv(Path("results/gce/summary.csv"))}
    assert errors["gcematch"] != errors["fixmatch"]
    assert error_of("labels.csv", "digits.csv", "target") < 35

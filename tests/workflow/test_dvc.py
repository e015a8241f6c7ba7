"""DVC around the workflow, in real clones."""

import shutil
import subprocess

import pytest

from helpers import python, trained
from semibench.common.files import write_text
from semibench.common.installation import ROOT
from semibench.workflow.steps.pin import pin_runs, restore


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    subprocess.run(
        ["git", *identity, *map(str, words)], cwd=folder, check=True, capture_output=True
    )


def results_of(clone):
    return {
        file.parent.name: file.read_bytes() for file in clone.glob("results/runs/*/result.json")
    }


@pytest.mark.service
def test_results_are_pinned_compared_and_carried_to_another_clone(write_study, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for name in ("workflow", "config", "ssl"):
        shutil.copytree(ROOT / name, first / name)
    (first / ".dvc").mkdir()
    for name in ("Snakefile", "dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(ROOT / name, first / name)
    (first / ".gitignore").write_text((ROOT / ".gitignore").read_text().replace("laptop", "tiny"))
    # A study's name is also the name of its results folder, so this stands in for a shipped one.
    tiny = {"name": "tiny", "algorithms": ["supervised", "fixmatch"], "training": {"steps": 50}}
    tiny["plugins"] = "mine.py"
    (first / "mine.py").write_text("MARGIN = 1\n")
    shutil.copy(write_study(**tiny), first / "tiny")
    (first / "params.yaml").write_text("study: tiny\n")
    git(first, "init")
    python("dvc", "remote", "add", "--default", "shelf", tmp_path / "shelf", cwd=first)
    private = [first / "results/runs/another/notes", first / "data/prepared/another/texts"]
    for file in private:
        write_text(file, "a secret")
    python("dvc", "repro", cwd=first)
    python("dvc", "plots", "show", cwd=first)
    assert "tiny: fixmatch" in (first / "dvc_plots/index.html").read_text()
    git(first, "add", ".")
    git(first, "commit", "--message=First results")
    python("dvc", "push", cwd=first)
    assert b"a secret" not in {file.read_bytes() for file in tmp_path.glob("shelf/files/md5/*/*")}

    git(tmp_path, "clone", first, second)
    python("dvc", "pull", cwd=second)
    assert "up to date" in python("dvc", "status", cwd=second)
    for name in ("mine.py", "tiny"):
        (second / name).write_text((second / name).read_text() + "\n")
        assert "results/tiny/.sources" in python("dvc", "status", cwd=second)
        git(second, "checkout", name)
    page = second / "results/tiny/report.html"
    page.unlink()
    assert "2 runs restored" in python("semibench", "restore", "tiny", cwd=second)
    assert "0 to train" in python("semibench", "run", "tiny", cwd=second)
    assert page.read_bytes() == (first / "results/tiny/report.html").read_bytes()
    assert results_of(second) == results_of(first)

    (inputs,) = second.glob("data/prepared/*/inputs.bin")
    inputs.write_bytes(inputs.read_bytes()[::-1])
    refusal = python("dvc", "repro", "--force", cwd=second, status=255)
    assert "has changed since it was made" in refusal
    assert (second / "dvc.lock").read_bytes() == (first / "dvc.lock").read_bytes()

    shutil.copy(write_study(**tiny, seeds=[0, 1]), first / "tiny")
    python("semibench", "run", "tiny", cwd=first)
    assert "fixmatch" in python("dvc", "metrics", "diff", cwd=first)
    python("dvc", "checkout", "--force", cwd=first)
    assert len(results_of(first)) == 4
    assert all(file.exists() for file in private)


def test_only_finished_runs_are_pinned_and_restoring_replaces_none(write_study, workspace):
    plan = trained(write_study(seeds=[0, 1, 2]), workspace)
    lost, kept, unfinished = map(workspace.run, plan.runs)
    unfinished.result_file.unlink()
    pin_runs(plan, workspace)
    for folder in (lost, unfinished):
        shutil.rmtree(folder.path)
    kept.history_file.write_text("newer")
    assert restore(plan, workspace) == 1
    assert lost.finished
    assert kept.history_file.read_text() == "newer"

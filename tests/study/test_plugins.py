"""Plug-ins, through the example in the docs. test_walkthroughs.py runs one through Snakemake."""

import re
import sys

import pytest

from helpers import SEMI_SUPERVISED, prepared, python, trained, trainer_for
from semibench.algorithms.registry import Registry
from semibench.analysis.scores import Scorer
from semibench.common.errors import UserError
from semibench.common.installation import ROOT
from semibench.training.run import train
from semibench.workflow.planning import make_plan


@pytest.fixture
def study(tmp_path):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", page, flags=re.DOTALL):
        (tmp_path / name).write_text(content)
    return tmp_path / "rings.yaml"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_documented_example_learns(study, workspace):
    # The workflow's jobs get only the plan, and must load the plug-in's reader from that.
    workspace.root.mkdir()
    (workspace.root / "plan.json").write_text(make_plan(str(study)).model_dump_json())
    python("semibench", "prepare", "plan.json", cwd=workspace.root)
    plan = trained(str(study), workspace)
    scorer = Scorer(plan, workspace)
    assert [cell.algorithm for cell in plan.cells] == ["supervised", "marginmatch"]
    assert all(scorer.score(cell.run).metrics["error"] < 25 for cell in plan.cells)


def test_an_edit_changes_the_ids_of_the_runs_that_use_the_plugin(study):
    built_in = ["dataset=two_moons", "backbone=mlp"]
    before = list(make_plan(str(study), built_in).runs), make_plan(str(study)).runs.keys()
    edit(study.with_name("mine.py"), ">=", ">")
    after = list(make_plan(str(study), built_in).runs)
    assert [old == new for old, new in zip(before[0], after, strict=True)] == [True, False]
    assert before[1].isdisjoint(make_plan(str(study)).runs)


def test_an_edit_after_planning_is_refused(study, workspace):
    plan = prepared(str(study), workspace)
    edit(study.with_name("mine.py"), ">=", ">")
    with pytest.raises(UserError, match="changed after the study was planned"):
        train(plan, plan.cells[0].run, workspace)


def test_a_package_counts_with_all_its_files(study, workspace, monkeypatch):
    package = study.with_name("my_lab")
    package.mkdir()
    study.with_name("mine.py").rename(package / "parts.py")
    (package / "__init__.py").write_text("from my_lab.parts import *")
    monkeypatch.syspath_prepend(study.parent)
    plan = trained(str(study), workspace, "plugins=my_lab", "training.steps=2")
    edit(package / "parts.py", ">=", ">")
    assert plan.runs.keys().isdisjoint(
        make_plan(str(study), ["plugins=my_lab", "training.steps=2"]).runs
    )
    del sys.modules["my_lab"], sys.modules["my_lab.parts"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"marginmatch"', '"fixmatch"', "named 'fixmatch', which is taken"),
        ("margin: float", "margins: float", "did you mean 'margins'"),
        ("def read_rings", "def read_ring", "did you mean 'read_ring'"),
        ("class OneLayer", "class OneLayers", "did you mean 'OneLayers'"),
        ("import numpy as np", "import nunpy", "cannot load the plug-in .*nunpy"),
        (", dtype=np.float32", "", "0 must be a finite float32 vector"),
    ],
)
def test_mistakes_in_a_plugin_are_named(study, workspace, old, new, message):
    edit(study.with_name("mine.py"), old, new)
    with pytest.raises(UserError, match=message):
        prepared(str(study), workspace)


def test_a_readers_data_is_hashed_wherever_it_comes_from(study, monkeypatch):
    edit(study.with_name("mine.py"), "range(400)", "range(int(__import__('os').environ['ROWS']))")
    keys = []
    for rows in ("40", "50"):
        monkeypatch.setenv("ROWS", rows)
        keys += make_plan(str(study)).datasets
    assert len(set(keys)) == 2


@pytest.mark.parametrize("base", [each for each in SEMI_SUPERVISED if each in Registry().parts])
def test_any_algorithm_can_be_extended_or_wrapped(base, write_study, workspace, tmp_path):
    parent = Registry().parts[base]
    (tmp_path / "more.py").write_text(f"""
from {parent.__module__} import {parent.__name__} as Parent
from semibench.algorithms.wrapper import Wrapper

class Longer(Parent):
    name = "longer"
    def extra_losses(self, step, targets):
        return super().extra_losses(step, targets) | dict(added=targets.weights.new_ones(()))

class Same(Wrapper):
    name = "same"
""")
    wrappable = f"{base}_abc" in Registry().names
    plain, wrapped, longer = (
        trainer_for(
            write_study(algorithms=name, plugins="more.py"),
            workspace,
            f"per_algorithm.{base}.training.unlabelled_batch=6",
        )
        for name in (base, f"{base}_same" if wrappable else base, "longer")
    )
    for _ in range(3):
        scalars = plain.step().scalars
        assert wrapped.step().scalars == scalars
        assert longer.step().scalars["loss"].item() == pytest.approx(scalars["loss"].item() + 1)


def test_a_hook_that_would_never_be_called_is_refused(study, workspace):
    edit(study.with_name("mine.py"), "def decide", "def decides")
    with pytest.raises(UserError, match="MarginMatch needs `decide` or `targets`"):
        trained(str(study), workspace, "training.steps=1")


def test_an_error_in_a_plugin_is_named_with_its_line(study, workspace):
    file = study.with_name("mine.py")
    edit(file, "topk(2)", "topk(5)")
    line = file.read_text().partition("topk(5)")[0].count("\n") + 1
    plan = prepared(str(study), workspace)
    with pytest.raises(RuntimeError):
        train(plan, plan.cells[1].run, workspace)
    assert workspace.run(plan.cells[1].run).failure().endswith(f"(mine.py, line {line})")
    edit(file, "import numpy", "import numpi")
    with pytest.raises(UserError, match=r"No module named 'numpi' \(mine.py, line 1\)"):
        make_plan(str(study))


def test_files_in_an_override_are_read_from_the_current_folder(study, monkeypatch):
    monkeypatch.chdir(study.parent)
    plan = make_plan("quickstart", ["plugins=mine.py", "algorithms=[supervised, marginmatch]"])
    assert list(plan.plugins.values()) == [str(study.with_name("mine.py"))]
    assert make_plan("usb", ["include=[rings.yaml]"]).runs == make_plan(str(study)).runs

"""A run's id changes when its method does, and only then."""

import importlib
import json
import runpy
import shutil
import sys
import typing

import pytest

from helpers import REGISTRY, prepared
from semibench.algorithms import source_digests
from semibench.cli.arguments import load_plan
from semibench.common.errors import UserError
from semibench.common.files import value_digest
from semibench.common.installation import ROOT
from semibench.study.plan import Embedding, RunSpec
from semibench.study.settings import Settings, _newer_defaults
from semibench.training.run import train
from semibench.workflow.planning import make_plan

# Digests of the sorted keys of the studies' runs, as the first release planned them.
RELEASED = {
    "papers": "4357f5db72e6",
    "classic": "65af494d26d2",
    "imbalanced": "5e10135a3232",
    "open-set": "eb07fdeb3bc1",
    "laptop": "c7f2be2d62e5",
}


@pytest.mark.parametrize("study", RELEASED)
def test_the_shipped_studies_keep_their_released_ids(study):
    assert value_digest(sorted(make_plan(study).runs))[:12] == RELEASED[study]


def test_the_record_has_the_algorithms_as_they_are():
    advice = "raise `version` if the edit alters results, and then run `make digests`"
    assert source_digests.current_digests() == json.loads(source_digests.RECORD.read_bytes()), (
        advice
    )


@pytest.fixture
def edit(tmp_path):
    """Edits a file in a copy of the package."""
    shutil.copytree(ROOT / "ssl", tmp_path / "ssl")
    (tmp_path / "config").symlink_to(ROOT / "config")

    def replace(name, old, new):
        file = tmp_path / "ssl/semibench" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))

    return replace


@pytest.fixture
def edit_algorithm(edit, tmp_path, monkeypatch):
    """Likewise, and has this process take its digests from the copy."""

    def forget():
        source_digests._files.cache_clear()
        source_digests._read.cache_clear()

    monkeypatch.setattr(source_digests, "SOURCE_ROOT", tmp_path / "ssl")
    yield lambda *change: (edit(*change), forget())
    forget()


PLUGIN = """
from semibench.algorithms.supervised import Supervised
from semibench.algorithms import vat

class Mine(Supervised):
    name = "mine"
"""


@pytest.mark.parametrize(
    ("change", "renewed"),
    [
        (("algorithms/flexmatch.py", "= True", "= not False"), {"flexmatch"}),
        (
            ("algorithms/fixmatch.py", "self.settings.weight *", "2 *"),
            {"fixmatch", "flexmatch", "fixmatch_adsh"},
        ),
        (("algorithms/adsh.py", "import torch", "import torch, os"), {"fixmatch_adsh"}),
        (("algorithms/vat.py", "import torch", "import torch, os"), {"vat", "mine"}),
        (("algorithms/shallow/heads.py", "+ self.bias", "- self.bias"), {"linear_probe"}),
        (("algorithms/fixmatch.py", "Confident predictions", "Sure ones"), set()),
        (("algorithms/base.py", "import numpy as np", "import   numpy as np  # arrays\n"), set()),
    ],
)
def test_an_edit_renews_the_runs_that_depend_on_the_code(
    write_study, edit_algorithm, tmp_path, change, renewed
):
    (tmp_path / "mine.py").write_text(PLUGIN)
    names = ["supervised", "fixmatch", "flexmatch", "fixmatch_adsh", "vat", "linear_probe", "mine"]
    study = write_study("vit", algorithms=names, plugins="mine.py")
    before = make_plan(study).runs
    edit_algorithm(*change)
    assert {c.algorithm for c in make_plan(study).cells if c.run not in before} == renewed


def test_an_edit_after_planning_is_refused(write_study, workspace, edit_algorithm):
    plan = prepared(write_study(), workspace)
    edit_algorithm("algorithms/fixmatch.py", "self.settings.weight *", "2 *")
    with pytest.raises(UserError, match="fixmatch was edited after the study was planned"):
        train(plan, plan.cells[0].run, workspace)


def test_a_new_version_after_planning_is_refused(write_study, workspace, monkeypatch):
    plan = prepared(write_study(), workspace)
    monkeypatch.setattr("semibench.algorithms.fixmatch.WeakToStrong.version", 1, raising=False)
    with pytest.raises(UserError, match="fixmatch was edited after the study was planned"):
        train(plan, plan.cells[0].run, workspace)

    older = plan.replace(runs={key: run.replace(version=0) for key, run in plan.runs.items()})
    (workspace.root / "plan.json").write_text(older.model_dump_json())
    with pytest.raises(UserError, match="has changed since the study was planned"):
        load_plan(str(workspace.root / "plan.json"), None)


def test_a_default_that_ids_leave_out_never_changes():
    """Add a new setting here. To change what runs get, set it in a protocol or raise a version."""

    def kinds_in(annotation):
        if isinstance(annotation, type) and issubclass(annotation, Settings):
            yield annotation
            parts = [field.annotation for field in annotation.model_fields.values()]
        else:
            parts = typing.get_args(annotation)
        for part in parts:
            yield from kinds_in(part)

    roots = [RunSpec, Embedding, *(kind.Settings for kind in REGISTRY.parts.values())]
    kinds = {kind for root in roots for kind in kinds_in(root)}
    assert {k.__qualname__: found for k in kinds if (found := _newer_defaults(k))} == {
        "AlgorithmPart": {"unhashed_settings": (), "edits": {}},
        "Embedding": {"version": 1},
        "SplitSpec": {"version": 1},
        "TableLayout": {"input": ()},
        "Translation": {"version": 1},
        "Whitening": {"version": 1},
    }


@pytest.fixture
def import_copy(tmp_path):
    """After a call, `semibench` means the edited copy. A new process would take seconds."""

    def own_modules():
        return {k: v for k, v in sys.modules.items() if k.partition(".")[0] == "semibench"}

    def forget():
        for name in own_modules():
            del sys.modules[name]

    originals = own_modules()
    sys.path.insert(0, str(tmp_path / "ssl"))
    yield forget
    sys.path.remove(str(tmp_path / "ssl"))
    forget()
    sys.modules.update(originals)


@pytest.fixture
def ids(write_study):
    """Gives the ids of a run, its split and its derived data."""
    study = write_study("vit", training={"depth": "frozen"})

    def of(*overrides):
        plan = importlib.import_module("semibench.workflow.planning").make_plan(study, overrides)
        (run,) = plan.runs.values()
        return [run.id, run.split.id, run.embedding.id, *plan.whitenings]

    return of


def test_a_new_setting_changes_ids_only_when_it_is_used(edit, ids, import_copy):
    before = ids()
    edit("study/settings/training.py", "    lora_rank:", "    clip: float = 0\n    lora_rank:")
    edit(
        "study/settings/split.py",
        "    keep_copies:",
        "    groups: tuple[str, ...] = ()\n    keep_copies:",
    )
    edit("algorithms/fixmatch.py", "        weight:", "        hard: bool = True\n        weight:")
    import_copy()
    runpy.run_module("semibench.algorithms.source_digests", run_name="__main__")  # `make digests`
    assert ids() == ids("training.clip=0.0") == before
    changed = map(ids, ["training.clip=1", "split.groups=[a]", "per_algorithm.fixmatch.hard=false"])
    assert len({each[0] for each in (before, *changed)}) == 4


def test_a_new_version_of_all_runs_renews_their_splits_and_derived_data(edit, ids, import_copy):
    before = ids("image.whiten=true")
    edit("study/plan.py", "    version: int = 1", "    version: int = 2")
    import_copy()
    assert len({*before, *ids("image.whiten=true")}) == 2 * 4

"""Which package may import which, and which modules must start quickly."""

import ast
import functools
import graphlib
import subprocess
import sys

import pytest

from semibench.common.installation import ROOT

TOOLS = {"snakemake", "dvc", "mlflow"}
LEVELS = [
    {"common"},
    {"study"},
    {"data"},
    {"augment", "models", "analysis"},
    {"algorithms"},
    {"training"},
    {"inference"},
    {"workflow"},
    {"compare"},
    {"estimator"},
    {"cli", "__init__"},
    {"__main__"},
]


def imported_by(*modules):
    program = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def modules_in(*packages):
    files = (file for name in packages for file in (ROOT / "ssl/semibench" / name).glob("[!_]*.py"))
    return [".".join(file.relative_to(ROOT / "ssl").with_suffix("").parts) for file in files]


@pytest.mark.parametrize(
    ("modules", "forbidden"),
    [
        (
            [*modules_in("study", "analysis", "data/sources"), "semibench.workflow.snakefile"],
            {"torch", *TOOLS},
        ),
        (["semibench.cli"], {"torch", "numpy", "pandas", "pydantic", *TOOLS}),
    ],
)
def test_modules_that_must_start_quickly_import_no_heavy_library(modules, forbidden):
    assert not imported_by(*modules) & forbidden


@functools.cache
def all_imports():
    """The names that each module imports, lazily or not."""

    def names(node):
        if isinstance(node, ast.ImportFrom):
            return [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
        return [each.name for each in node.names] if isinstance(node, ast.Import) else []

    return {
        ".".join(file.relative_to(ROOT / "ssl").with_suffix("").parts): {
            name for node in ast.walk(ast.parse(file.read_bytes())) for name in names(node)
        }
        for file in (ROOT / "ssl").rglob("*.py")
    }


def own_imports():
    return {module: names & all_imports().keys() for module, names in all_imports().items()}


def test_only_the_track_step_imports_a_workflow_tool():
    def importers(is_wanted):
        return [module for module, names in all_imports().items() if any(map(is_wanted, names))]

    track = "semibench.workflow.steps.track"
    assert importers(lambda name: name.split(".")[0] in TOOLS) == [track]
    assert importers(lambda name: name == track) == ["semibench.cli.steps"]


def test_no_modules_import_each_other_in_a_cycle():
    assert list(graphlib.TopologicalSorter(own_imports()).static_order())


def test_a_package_imports_only_from_the_levels_before_it():
    def level(module):
        return next(at for at, parts in enumerate(LEVELS) if module.split(".")[1] in parts)

    backwards = [
        (module, imported)
        for module, imports in own_imports().items()
        for imported in imports
        if level(imported) >= level(module) and imported.split(".")[1] != module.split(".")[1]
    ]
    assert not backwards


def test_only_splitting_and_analysis_can_read_hidden_labels():
    files = (ROOT / "ssl/semibench").rglob("*.py")
    readers = {f"{f.parent.name}/{f.stem}" for f in files if "read_truth" in f.read_text("utf-8")}
    # These only find the training rows.
    readers -= {"data/whitening", "data/back_translation", "steps/embed"}
    assert readers == {"data/store", "data/splits", "analysis/scores"}


def test_the_source_root_does_not_shadow_pythons_ssl():
    assert not (ROOT / "ssl/__init__.py").exists()


def test_telemetry_is_off_in_the_libraries():
    program = (
        "import semibench, dvc.analytics, huggingface_hub.constants, mlflow.telemetry.utils;"
        "print(dvc.analytics.is_enabled(), not huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY,"
        " not mlflow.telemetry.utils.is_telemetry_disabled())"
    )
    # An empty environment, because the libraries also fall silent in CI and under pytest.
    printed = subprocess.check_output([sys.executable, "-c", program], env={}, cwd="/", text=True)
    assert printed.split() == ["False"] * 3

"""Imports follow the flow of data."""

import ast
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
            [*modules_in("study", "analysis", "data/sources"), "semibench.workflow.launch"],
            {"torch", *TOOLS},
        ),
        (modules_in("training", "algorithms", "models", "augment", "data", "compare"), TOOLS),
        (["semibench.cli"], {"torch", "numpy", "pandas", "pydantic", *TOOLS}),
    ],
)
def test_layers_stay_light(modules, forbidden):
    assert not imported_by(*modules) & forbidden


def own_imports():
    """Each module's imports from the package, lazy ones too."""
    files = {
        ".".join(f.relative_to(ROOT / "ssl").with_suffix("").parts): f
        for f in (ROOT / "ssl").rglob("*.py")
    }
    return {
        name: {
            module
            for node in ast.walk(ast.parse(file.read_bytes()))
            if isinstance(node, ast.ImportFrom)
            for module in (node.module, *(f"{node.module}.{each.name}" for each in node.names))
            if module in files
        }
        for name, file in files.items()
    }


def test_no_modules_import_each_other_in_a_cycle():
    assert list(graphlib.TopologicalSorter(own_imports()).static_order())


def test_a_part_imports_only_from_those_before_it():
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

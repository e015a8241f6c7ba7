"""Noticing that the code of a built-in algorithm has been edited.

`digests.json` holds a digest of each file in this package. If a file no longer matches, its new
digest enters the id of every run that uses it, so those train again. `make digests` rewrites it.
"""

import ast
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from semibench.common.files import value_digest, write_json
from semibench.study.settings import ID_LENGTH

SOURCE_ROOT = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("digests.json")
PACKAGE = "semibench.algorithms"
# These only look algorithms up, so editing them changes no result.
UNWATCHED = (PACKAGE, f"{PACKAGE}.source_digests", f"{PACKAGE}.registry")
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def edits(modules: Iterable[str]) -> dict[str, str]:
    """The digests of the edited ones among these modules and all that they import."""
    found: dict[str, str] = {}
    left = set(modules) & _files().keys()
    while left:
        module = left.pop()
        found[module], imported = _read(module)
        left |= imported - found.keys()
    return {name: found[name] for name in sorted(found) if found[name] != _recorded().get(name)}


def imported_by(tree: ast.AST) -> set[str]:
    """The modules of built-in algorithms that some code imports."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            origin = ".".join(filter(None, [PACKAGE * bool(node.level), node.module]))
            names |= {origin, *(f"{origin}.{each.name}" for each in node.names)}
    return names & _files().keys()


def current_digests() -> dict[str, str]:
    return {module: _read(module)[0] for module in _files()}


@cache
def _files() -> dict[str, Path]:
    files = {
        ".".join(file.relative_to(SOURCE_ROOT).with_suffix("").parts): file
        for file in sorted(SOURCE_ROOT.joinpath(*PACKAGE.split(".")).rglob("*.py"))
    }
    modules = {name.removesuffix(".__init__"): file for name, file in files.items()}
    return {name: file for name, file in modules.items() if name not in UNWATCHED}


@cache
def _read(module: str) -> tuple[str, set[str]]:
    """A module's digest, which ignores comments, docstrings and layout, and its imports."""
    tree = ast.parse(_files()[module].read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node) is not None:
            del node.body[0]
    return value_digest(ast.unparse(tree))[:ID_LENGTH], imported_by(tree)


@cache
def _recorded() -> dict[str, str]:
    return dict(json.loads(RECORD.read_bytes()))


if __name__ == "__main__":
    write_json(RECORD, current_digests())

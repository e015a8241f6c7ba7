"""Users' own algorithms, readers and backbones, in a file or an installed package.

A plug-in is known by the digest of its source, which is part of the id of every run that uses it.
"""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from platformdirs import user_cache_path

from semibench.common.errors import UserError
from semibench.common.files import atomic, file_digest, value_digest

FILE_MODULE = "semibench_plugin_"

_loaded: dict[str, ModuleType] = {}


def load(location: str) -> str:
    """Import a `.py` file or a module's name, and return the digest of its source."""
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise UserError(f"there is no plug-in file {location}")
    try:
        digest = _load_file(Path(location)) if is_file else _load_module(location)
    except Exception as error:
        raise UserError(f"cannot load the plug-in {location}: {described(error)}") from error
    with suppress(OSError):  # the home folder may be read-only
        if not (copy := _copies() / f"{digest}.{'py' if is_file else 'module'}").exists():
            with atomic(copy) as stream:
                stream.write(Path(location).read_bytes() if is_file else location.encode())
    return digest


def load_used(digest: str) -> None:
    """Load the plug-in that a finished run used, even if its file has been edited since.

    It comes from this user's cache, never from the run, so predicting runs no stranger's code.
    """
    for copy in (
        () if digest in _loaded else (each for each in _copies().glob("*") if each.stem == digest)
    ):
        load(str(copy) if copy.suffix == ".py" else copy.read_text("utf-8"))
    if digest not in _loaded:
        raise UserError(
            "the run used a plug-in that this machine does not know in that version; "
            "run `semibench plan` on its study, with the plug-in as it was"
        )


def _copies() -> Path:
    return user_cache_path("semibench") / "plugins"


def described(error: Exception) -> str:
    """An unforeseen error in one line, with the last place in a plug-in that it came through."""
    own = {module.__name__.partition(".")[0] for module in _loaded.values()}
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (top := frame.f_globals.get("__name__", "").partition(".")[0]) in own
        or top.startswith(FILE_MODULE)
    ]
    return f"{type(error).__name__}: {error}{''.join(places[-1:])}"


def _load_file(file: Path) -> str:
    source = file.read_bytes()
    digest = value_digest(source.hex())
    if digest not in _loaded:
        module = ModuleType(FILE_MODULE + digest)
        module.__file__ = str(file)
        sys.modules[module.__name__] = module  # pydantic and dataclasses look classes up there
        # From the bytes that were hashed: cached bytecode can miss an edit made in the same second.
        exec(compile(source, file, "exec"), vars(module))
        _loaded[digest] = module
    return digest


def _load_module(name: str) -> str:
    module = importlib.import_module(name)
    digest = value_digest([name, *map(file_digest, _files(module))])
    _loaded[digest] = module
    return digest


def _files(module: ModuleType) -> list[Path]:
    """A module's behaviour depends on the rest of its package."""
    folders = getattr(sys.modules[module.__name__.partition(".")[0]], "__path__", ())
    found = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    return found or [Path(str(module.__file__))]


def files(digest: str) -> list[Path]:
    """A plug-in's source files."""
    return [file for file in _files(_loaded[digest]) if file.suffix == ".py"]


def load_planned(locations: Mapping[str, str]) -> None:
    """Load a plan's plug-ins in another process."""
    for digest, location in locations.items():
        if load(location) != digest:
            raise UserError(f"{location} changed after the study was planned; run it again")


def members(digest: str) -> dict[str, Any]:
    return {name: value for name, value in vars(_loaded[digest]).items() if name[0] != "_"}


def defined(digests: Iterable[str]) -> dict[str, str]:
    """The functions and classes that plug-ins define themselves, each with its plug-in's digest."""
    found: dict[str, str] = {}
    for digest in digests:
        package = _loaded[digest].__name__.partition(".")[0]
        for name, value in members(digest).items():
            is_own = str(getattr(value, "__module__", "")).partition(".")[0] == package
            if is_own and callable(value) and found.setdefault(name, digest) != digest:
                raise UserError(f"two plug-ins define {name}; rename one")
    return found

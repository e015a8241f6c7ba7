"""Atomic writes, locks and digests. A crash never leaves a partial file under its final name."""

import codecs
import csv
import fcntl
import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from semibench.common.errors import UserError

SEAL = "sha256.json"
# Text that a spreadsheet would run: it starts like a formula, and is not a number.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)[=+\-@\t\r]")


@contextmanager
def atomic(path: Path, keep_old_as: Path | None = None) -> Iterator[IO[bytes]]:
    """A stream whose content replaces `path` once it is completely on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if keep_old_as:
            path.replace(keep_old_as)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as stream:
        stream.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(path.read_bytes()), dict):
            return value
    raise UserError(f"{path} is damaged, or is not the JSON object that it should be")


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    """The rows are written as they come."""
    with atomic(path) as stream:
        writer = csv.writer(codecs.getwriter("utf-8")(stream), lineterminator="\n")
        for row in itertools.chain([header], rows):
            writer.writerow(f"'{each}" if FORMULA.match(each) else each for each in row)


def file_digest(path: Path, kind: str = "sha256") -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, kind).hexdigest()


def value_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digests(folder: Path) -> dict[str, str]:
    """The digest of each visible file directly in a folder."""
    return {
        path.name: file_digest(path)
        for path in sorted(folder.iterdir())
        if path.is_file() and path.name != SEAL and not path.name.startswith(".")
    }


def folder_digest(folder: Path) -> str:
    return value_digest(file_digests(folder))


def lock(path: Path) -> FileLock:
    """A lock on creating `path`, released by the operating system if its holder dies."""
    return FileLock(path.with_name(f".{path.name}.lock"))


@contextmanager
def any_lock(paths: Sequence[Path]) -> Iterator[Path]:
    """Hold the `lock` of whichever path is free first, and give that path."""
    for path in itertools.cycle(paths):
        with suppress(Timeout):
            (candidate := lock(path)).acquire(timeout=0.1)
            break
    try:
        yield path
    finally:
        candidate.release()


def is_locked(path: Path) -> bool:
    """Whether some process holds the `lock` of `path`. Needs no right to write."""
    try:
        with Path(lock(path).lock_file).open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def remove_partial_files(folder: Path) -> None:
    """Those that `atomic` left when its process was killed. Nobody else may be writing there."""
    for file in folder.glob(".*.partial"):
        file.unlink()


def build_folder(folder: Path, build: Callable[[Path], object]) -> None:
    """Have `build` fill a new folder, which gets its name once it is whole. Does nothing twice."""
    with lock(folder):
        if folder.exists():
            return
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            build(partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def build_sealed(folder: Path, build: Callable[[Path], None]) -> None:
    """`build_folder`, with a record of the digests of its files."""

    def build_and_seal(partial: Path) -> None:
        build(partial)
        write_json(partial / SEAL, file_digests(partial))

    build_folder(folder, build_and_seal)


def sealed_digest(folder: Path) -> str:
    """The digest that a folder had when it was built."""
    return value_digest(json.loads((folder / SEAL).read_bytes()))


def verified_digest(folder: Path, only: Iterable[str] = ()) -> str:
    """The digest of a sealed folder, after checking all its files, or those that will be read."""
    seal = json.loads((folder / SEAL).read_bytes())
    found = (
        seal | {name: file_digest(folder / name) for name in only} if only else file_digests(folder)
    )
    if found != seal:
        raise UserError(f"{folder} has changed since it was made; delete it to make it again")
    return value_digest(seal)

"""Tracking whether compilation and CUDA graphs work, so that a run goes on if they fail."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from semibench.common.errors import WARNING_PREFIX
from semibench.study.run_folder import FastPath

WITHOUT: dict[FastPath, str] = {"compile": "uncompiled", "cuda_graphs": "without CUDA graphs"}


class FastPaths:
    def __init__(self) -> None:
        self._worked: set[FastPath] = set()
        self._failed: set[FastPath] = set()

    @property
    def in_use(self) -> tuple[FastPath, ...]:
        return tuple(sorted(self._worked - self._failed))

    def has_failed(self, path: FastPath) -> bool:
        return path in self._failed

    @contextmanager
    def attempt(self, path: FastPath) -> Iterator[None]:
        """Give up the path on any error. If the model is at fault, the eager pass fails too."""
        try:
            yield
        except Exception as error:
            self.give_up(path, str(error).strip().partition("\n")[0])
        else:
            self._worked.add(path)

    def give_up(self, path: FastPath, reason: str) -> None:
        if path not in self._failed:
            print(f"{WARNING_PREFIX}training goes on {WITHOUT[path]}: {reason}", file=sys.stderr)
        self._failed.add(path)

"""One library's training in a process of its own, which takes steps only when it is told to."""

import contextlib
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, Self

import torch

from workloads import MODELS, OutOfSteps, Workload, write_model

# A bare machine has the checkout, but not an installed package.
sys.path.append(str(Path(__file__).resolve().parents[1] / "ssl"))

# Runs in the contestant's process. Each `yield` is a training step, and the result is the answer.
type Steps[Answer] = Generator[None, None, Answer]
type Order = Callable[..., Steps[Any]]

SECONDS_TO_EXIT = 10


class Failed(Exception):  # noqa: N818
    pass


class Contestant:
    def __init__(
        self,
        side: str,
        workload: Workload,
        device: str,
        precision: str,
        threads: int = 1,
        start: Literal["spawn", "fork"] = "spawn",
    ) -> None:
        """`side` is the module whose `train` runs. A fork saves the imports, but holds them all."""
        self._name = f"{side} in {precision}"
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        if workload.modality in MODELS:
            link = folder / MODELS[workload.modality]
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(_model_folder(workload.modality).name)
        self._log = folder / "log"
        self._log.touch()
        self._connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context(start).Process(
            target=_serve, args=(theirs, self._log, side, workload, device, precision, threads)
        )
        self._process.start()

    def tell(self, order: Order, *arguments: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # `answer` gives the cause
            self._connection.send((order, arguments))

    def answer(self, seconds: float = float("inf")) -> Any:
        """That of the last order, or what `train` returns if training ends."""
        deadline = time.monotonic() + seconds
        with contextlib.suppress(EOFError, ConnectionResetError):
            while self._process.is_alive() and time.monotonic() < deadline:
                if self._connection.poll(0.1):
                    break
            if self._connection.poll():
                return self._connection.recv()
        raise Failed(f"{self._name} gave no answer:\n{self.output()[-3000:]}")

    def ask(self, order: Order, *arguments: object) -> Any:
        self.tell(order, *arguments)
        return self.answer()

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.tell(stop)
        self._process.join(SECONDS_TO_EXIT)
        self._process.kill()
        self._folder.cleanup()


def take(steps: int) -> Steps[None]:
    for _ in range(steps):
        yield
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def timed(steps: int, seconds: float = 0) -> Steps[float]:
    """Milliseconds a step, over as many blocks of `steps` as fill the time.

    It waits for the device only at the end.
    """
    began, done = time.perf_counter(), 0
    while not done or done % steps or time.perf_counter() - began < seconds:
        yield
        done += 1
    yield from take(0)
    return 1000 * (time.perf_counter() - began) / done


def finish() -> Steps[None]:
    while True:
        yield


def stop() -> Steps[None]:
    raise OutOfSteps


def _serve(
    connection: Connection,
    log: Path,
    side: str,
    workload: Workload,
    device: str,
    precision: str,
    threads: int,
) -> None:
    def orders() -> Steps[None]:
        while True:
            order, arguments = connection.recv()
            connection.send((yield from order(*arguments)))

    with log.open("a") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    os.chdir(log.parent)
    torch.set_num_threads(threads)
    train = importlib.import_module(side).train
    connection.send(train(workload, device, precision, orders().__next__))


@cache
def _model_folder(modality: str) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    write_model(modality, Path(folder.name))
    return folder


def prepare_to_fork() -> None:
    """Import once what takes every contestant seconds. Neither threads nor CUDA survive a fork."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    torch.set_num_threads(1)
    importlib.import_module("peer").import_semilearn("cuda")
    for module in ("ours", "semibench.models.transformers_encoders", "torch._dynamo"):
        importlib.import_module(module)

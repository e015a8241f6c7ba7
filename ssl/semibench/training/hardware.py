"""Choosing the device and the precision."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from semibench.errors import UserError
from semibench.files import any_lock
from semibench.interrupts import in_slurm_job
from semibench.models.encoder import Encoder
from semibench.study.plan import RunSpec
from semibench.study.training import Execution
from semibench.training.team import ALONE, Team

# On a CPU, such a run would hold its GPU for weeks.
LONG_RUN_EXAMPLES = 1_000_000


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    team: Team = ALONE

    @classmethod
    def choose(cls, spec: RunSpec, execution: Execution, team: Team = ALONE) -> Self:
        device = choose_device(execution)
        if (
            device.type == "cpu"
            and execution.device == "auto"
            and in_slurm_job()
            and spec.examples > LONG_RUN_EXAMPLES
        ):
            raise UserError(
                "PyTorch cannot use this job's GPU; check the driver, or set execution.device: cpu"
            )
        return cls.of(device, spec.training.precision, spec.small, team)

    @classmethod
    def of(cls, device: torch.device, precision: str, small: bool, team: Team = ALONE) -> Self:
        if precision == "auto":
            return cls(device, has_fast_bfloat16(device) and not small, team)
        return cls(device, precision == "bfloat16", team)

    def suit(self, encoder: Encoder) -> None:
        if self.device.type != "cpu":
            return
        if self.bfloat16:
            encoder.adapt_to_cpu_bfloat16()
        elif not has_fast_bfloat16(self.device):
            encoder.adapt_to_cpu_float32()

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    def reserved(self, folder: Path, runs: int = 1) -> AbstractContextManager[object]:
        """Only so many jobs use a GPU at once, or they would exhaust its memory."""
        if self.device.type != "cuda" or not self.team.leads:
            return nullcontext()
        name = f"gpu-{torch.cuda.get_device_properties(self.device).uuid}"
        return any_lock([folder / f"{name}-{number}" for number in range(runs)])

    @contextmanager
    def computing(self, exact: bool = False) -> Iterator[None]:
        """The precision of one pass. An `exact` one is float32 throughout."""
        if exact:
            # cuDNN rounds float32 convolutions to ten bits unless it is told not to.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                yield
        elif self.bfloat16:
            with torch.autocast(self.device.type, torch.bfloat16):
                yield
        else:
            yield


def choose_device(execution: Execution) -> torch.device:
    if execution.device == "cuda" and not torch.cuda.is_available():
        raise UserError("execution.device is cuda, but PyTorch finds no GPU")
    if execution.device != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default each step's activations are paged in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(most_mappings, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is computed by the hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())

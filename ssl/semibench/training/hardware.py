"""Choosing the device and the precision."""

import ctypes
import dataclasses
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from semibench.common.environment import in_slurm_job
from semibench.common.errors import UserError, warn_once
from semibench.common.files import any_lock, lock
from semibench.models.encoder import Encoder
from semibench.study.plan import RunSpec
from semibench.study.settings.training import Execution
from semibench.training.distributed import SINGLE_PROCESS, ProcessGroup
from semibench.training.gpus import usable_gpus, why_no_gpu

# A SLURM job that fell back to the CPU with this many examples would keep its GPU idle for weeks.
LONG_RUN_EXAMPLES = 1_000_000
# One that embeds or translates this many would keep it idle for an hour.
LONG_PASS_EXAMPLES = 10_000
# Cards that are sold as having the same memory differ by a few percent.
SAME_MEMORY = 0.9
NO_GPU = "PyTorch finds no GPU, and nvidia-smi lists none"


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    process_group: ProcessGroup = SINGLE_PROCESS

    @classmethod
    def choose(
        cls, spec: RunSpec, execution: Execution, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> Self:
        device = choose_device(execution, is_long=spec.examples > LONG_RUN_EXAMPLES)
        return cls.of(device, spec.training.precision, spec.small, process_group)

    @classmethod
    def of(
        cls,
        device: torch.device,
        precision: str,
        small: bool,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> Self:
        if precision == "auto":
            return cls(device, has_fast_bfloat16(device) and not small, process_group)
        return cls(device, precision == "bfloat16", process_group)

    def optimise_for_cpu(self, encoder: Encoder) -> None:
        """Switch an encoder to the kernels that are fastest on this CPU."""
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

    @contextmanager
    def reserved(self, folder: Path, runs: int = 1) -> Iterator[Self]:
        """Wait for a GPU that has fewer than `runs` jobs, lock it, and yield it as hardware.

        More jobs on one GPU would exhaust its memory. `folder` holds the lock files.
        """
        if self.device.type != "cuda" or not self.process_group.is_main:
            yield self
            return
        with ExitStack() as held:
            if self.process_group.size > 1:
                for gpu in range(self.process_group.size):
                    held.enter_context(lock(_lock_file(folder, gpu, 0)))
                yield self
                return
            # Every GPU gets its first job before any gets its second.
            gpus = gpus_as_good_as(self.device)
            files = {_lock_file(folder, gpu, job): gpu for job in range(runs) for gpu in gpus}
            device = torch.device("cuda", files[held.enter_context(any_lock(list(files)))])
            held.enter_context(torch.cuda.device(device))
            held.callback(torch.cuda.empty_cache)  # the job's next run may get another GPU
            yield dataclasses.replace(self, device=device)

    def computing(self, exact: bool = False) -> AbstractContextManager[object]:
        """Set the precision of a forward pass. An `exact` pass is float32 throughout."""
        if exact:
            # cuDNN rounds float32 convolutions to ten bits unless it is told not to.
            return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        return torch.autocast(self.device.type, torch.bfloat16) if self.bfloat16 else nullcontext()


def choose_device(execution: Execution, is_long: bool = False) -> torch.device:
    """A usable GPU, or else the CPU. In a SLURM job, an unusable GPU is an error."""
    if execution.device == "cpu":
        return torch.device("cpu")
    if gpus := usable_gpus():
        current = torch.cuda.current_device()
        return torch.device("cuda", current if current in gpus else gpus[0])
    cause = why_no_gpu()
    if execution.device == "cuda":
        raise UserError(f"execution.device is cuda, but {cause or NO_GPU}")
    if in_slurm_job() and (cause or is_long):
        raise UserError(
            f"{cause or NO_GPU}. Choose other GPUs with `gpu_model`, `constraint` or `partition` "
            "in cluster.yaml, or set execution.device: cpu"
        )
    if cause or in_slurm_job():
        warn_once(f"{cause or NO_GPU}. The CPU is used instead.")
    return torch.device("cpu")


def gpus_as_good_as(device: torch.device) -> list[int]:
    """The GPUs with as much memory and the same precision, so not a small card for a screen."""

    def memory(gpu: int | torch.device) -> int:
        return int(torch.cuda.get_device_properties(gpu).total_memory)

    return [
        gpu
        for gpu in usable_gpus()
        if memory(gpu) >= SAME_MEMORY * memory(device)
        and has_fast_bfloat16(torch.device("cuda", gpu)) == has_fast_bfloat16(device)
    ]


def _lock_file(folder: Path, gpu: int, number: int) -> Path:
    return folder / f"gpu-{torch.cuda.get_device_properties(gpu).uuid}-{number}"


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
        return bool(torch.cuda.get_device_properties(device).major >= 8)  # Ampere and later
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

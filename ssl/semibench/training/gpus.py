"""Which of this machine's GPUs PyTorch can use, and why it cannot use the others."""

import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import torch

# By CUDA's major version, from NVIDIA's table of minor version compatibility.
OLDEST_DRIVERS = {"12": 525, "13": 580}
VISIBLE = "CUDA_VISIBLE_DEVICES"


class Gpu(NamedTuple):
    name: str
    driver: str
    # As (major, minor). Drivers before 510 do not tell it.
    capability: tuple[int, ...] | None


def usable_gpus() -> list[int]:
    with warnings.catch_warnings(action="ignore"):  # `why_no_gpu` says the same more briefly
        if not torch.cuda.is_available():
            return []
        numbers = range(torch.cuda.device_count())
        return [each for each in numbers if _has_kernels(torch.cuda.get_device_capability(each))]


def seeing_only(gpus: Sequence[int]) -> dict[str, str]:
    """Environment variables that let a child process see only these GPUs, numbered from 0."""
    names = os.environ.get(VISIBLE, "").split(",")
    return {VISIBLE: ",".join(names[each] if names[0] else str(each) for each in gpus)}


def why_no_gpu() -> str | None:
    """Why PyTorch cannot use the GPUs that nvidia-smi lists, or `None` if it lists none."""
    if os.environ.get(VISIBLE) in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    answer = _query("name,driver_version,compute_cap")
    answer = _query("name,driver_version") if answer.returncode else answer
    if answer.returncode and "No devices" not in answer.stdout:
        complaint = (answer.stdout + answer.stderr).strip().partition("\n")[0]
        return f"PyTorch finds no GPU, and nvidia-smi says: {complaint.removesuffix('.')}"
    rows = (line.split(", ") for line in answer.stdout.splitlines() if ", " in line)
    cards = dict.fromkeys(Gpu(name, driver, _version(*rest)) for name, driver, *rest in rows)
    if not cards:
        return None
    return "; ".join(
        f"PyTorch {torch.__version__} cannot use the {card.name} with driver {card.driver}: "
        + ", and ".join(_problems(card))
        for card in cards
    )


def _problems(card: Gpu) -> list[str]:
    if not torch.version.cuda:
        return ["it was built without CUDA"]
    problems = []
    oldest = OLDEST_DRIVERS.get(torch.version.cuda.partition(".")[0], 0)
    if int(card.driver.partition(".")[0]) < oldest:
        problems.append(f"its CUDA {torch.version.cuda} needs driver {oldest} or later")
    if card.capability and not _has_kernels(card.capability):
        built_for = ", ".join(f"{major}.{minor}" for _, major, minor in _architectures())
        own = ".".join(map(str, card.capability))
        problems.append(f"it has no kernels for compute capability {own}, only for {built_for}")
    return problems or ["CUDA does not start"]


def _architectures() -> list[tuple[str, int, int]]:
    found = (re.match(r"(sm|compute)_(\d+)(\d)", each) for each in torch.cuda.get_arch_list())
    return [(each[1], int(each[2]), int(each[3])) for each in found if each]


def _has_kernels(capability: tuple[int, ...]) -> bool:
    """Machine code (sm) serves later cards of its major version, and PTX (compute) all of them."""
    architectures = _architectures()  # none for AMD's cards
    return not architectures or any(
        (major, minor) <= capability and (kind == "compute" or major == capability[0])
        for kind, major, minor in architectures
    )


def _version(text: str = "") -> tuple[int, ...] | None:
    return tuple(map(int, re.findall(r"\d+", text))) or None


def _query(fields: str) -> subprocess.CompletedProcess[str]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "nothing within a minute", "")

"""Checking and sharing out GPUs, on machines that are pretended."""

import contextlib
import os
import types

import pytest
import torch

from helpers import prepared
from natives import write_translator
from semibench.common.errors import UserError, warn_once
from semibench.study.settings.training import Execution
from semibench.training.distributed import ProcessGroup
from semibench.training.hardware import Hardware, choose_device
from semibench.workflow.planning import make_plan
from semibench.workflow.steps import train
from semibench.workflow.steps.embed import write_embedding
from semibench.workflow.steps.translate import translate

V100, A100 = ("Tesla V100-SXM2-32GB", (7, 0), 32), ("NVIDIA A100", (8, 0), 40)
ADA, SMALL = ("NVIDIA L40", (8, 9), 48), ("NVIDIA A400", (8, 6), 4)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Pretends that a machine has these cards, and PyTorch's build for CUDA 13."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    warn_once.cache_clear()

    def pretend(*cards, driver="580.65.06", in_job=False):
        lines = "\n".join(f"{name}, {driver}, {major}.{minor}" for name, (major, minor), _ in cards)
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{lines}'")
        (tmp_path / "nvidia-smi").chmod(0o755)

        def properties(gpu):
            number = gpu.index if isinstance(gpu, torch.device) else gpu
            _, (major, _), memory = cards[number]
            return types.SimpleNamespace(uuid=number, major=major, total_memory=memory)

        for name, value in {
            "is_available": lambda: bool(cards) and driver > "580",
            "device_count": lambda: len(cards),
            "current_device": lambda: 0,
            "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90a", "sm_120"],
            "get_device_capability": lambda gpu: cards[gpu][1],
            "get_device_properties": properties,
            "device": contextlib.nullcontext,
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)
        monkeypatch.setattr(torch.version, "cuda", "13.2")
        for name in ("SLURM_JOB_ID", "SEMIBENCH_SUBMITTED") if in_job else ():
            monkeypatch.setenv(name, "1")

    return pretend


KERNELS = "it has no kernels for compute capability 7.0, only for 7.5, 8.0, 9.0, 12.0"
DRIVER = "its CUDA 13.2 needs driver 580 or later"


@pytest.mark.parametrize(
    ("card", "driver", "lack"),
    [
        (V100, "580.65.06", KERNELS),
        (A100, "535.104.05", DRIVER),
        (V100, "535.104.05", f"{DRIVER}, and {KERNELS}"),
    ],
)
def test_an_unusable_card_is_named_with_what_it_lacks(machine, capsys, card, driver, lack):
    message = f"cannot use the {card[0]} with driver {driver}: {lack}"
    machine(card, driver=driver)
    assert choose_device(Execution()).type == "cpu"
    assert f"{message}. The CPU is used instead." in capsys.readouterr().err
    with pytest.raises(UserError, match=message):
        choose_device(Execution(device="cuda"))
    machine(card, driver=driver, in_job=True)
    with pytest.raises(UserError, match=message):
        choose_device(Execution())
    assert choose_device(Execution(device="cpu")).type == "cpu"


def test_a_laptop_without_a_card_hears_nothing(machine, capsys):
    machine()
    assert choose_device(Execution(), is_long=True).type == "cpu"
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("cards", "cause"), [([V100], "Tesla V100"), ([], "finds no GPU")])
def test_embedding_and_translating_check_the_card_too(
    machine, write_study, workspace, tmp_path, monkeypatch, cards, cause
):
    routes = [[write_translator(tmp_path / "fsmt")]]
    study = write_study("text", back_translation={"routes": routes}, execution={})
    plan, frozen = prepared(study, workspace), make_plan(study, ["training.depth=frozen"])
    for module in ("embed", "translate"):
        monkeypatch.setattr(f"semibench.workflow.steps.{module}.LONG_PASS_EXAMPLES", 10)
    machine(*cards, in_job=True)
    with pytest.raises(UserError, match=cause):
        translate(*plan.translations.values(), plan, workspace)
    with pytest.raises(UserError, match=cause):
        write_embedding(*frozen.embeddings.values(), frozen, workspace)


def test_local_jobs_spread_over_the_cards_that_can_take_them(machine, tmp_path):
    machine(V100, A100, SMALL, ADA)
    chosen = Hardware(choose_device(Execution()), bfloat16=True)
    with contextlib.ExitStack() as held:
        jobs = [held.enter_context(chosen.reserved(tmp_path, runs=2)) for _ in range(4)]
    assert [each.device.index for each in jobs] == [1, 3, 1, 3]


def test_a_run_on_several_cards_holds_them_all(machine, tmp_path):
    machine(A100, A100, A100)
    device = choose_device(Execution())
    with (
        Hardware(device, True, ProcessGroup(0, 2)).reserved(tmp_path),
        Hardware(device, True).reserved(tmp_path) as other,
    ):
        assert other.device.index == 2


@pytest.mark.parametrize(("visible", "chosen"), [(None, "1,3"), ("4,5,6,GPU-a", "5,GPU-a")])
def test_a_run_on_several_cards_gets_only_those_that_can_take_it(
    machine, write_study, workspace, monkeypatch, visible, chosen
):
    machine(V100, A100, SMALL, ADA)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(
        train, "launch_processes", lambda count, _, __, variables: (count, variables)
    )
    plan = make_plan(write_study(gpus=8, execution={}))
    started = train.run_job(plan, list(plan.runs), workspace, None)
    assert started == (2, {"CUDA_VISIBLE_DEVICES": chosen})


def test_a_broken_driver_is_quoted(machine, tmp_path, capsys):
    machine()
    complaint = "Failed to initialize NVML: Driver/library version mismatch"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{complaint}'; exit 18")
    assert choose_device(Execution()).type == "cpu"
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("capability", "expected"), [("avx2", False), ("avx512_bf16", True), ("amx_bf16", True)]
)
def test_a_cpu_uses_bfloat16_if_it_has_instructions_for_it(capability, expected, monkeypatch):
    real = torch.cpu.get_capabilities()
    assert capability in real or "avx" not in real  # PyTorch lists all of an architecture's
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {capability: True})
    assert Hardware.of(torch.device("cpu"), "auto", small=False).bfloat16 == expected
    assert not Hardware.of(torch.device("cpu"), "auto", small=True).bfloat16

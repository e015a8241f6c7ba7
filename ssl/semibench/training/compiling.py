"""Compiling a backbone, such that a failure cannot end a run."""

from typing import Any

import torch
from torch import nn

from semibench.models.encoder import Encoder
from semibench.models.patches import compiling_backward_with_forward, replace_forward
from semibench.training.fast_paths import FastPaths


def compile_training_passes(encoder: Encoder, paths: FastPaths) -> None:
    """Evaluation stays as it is: its last batch has another shape, and it is soon over."""
    # By the same parts as CUDA graphs, which can then record the compiled kernels.
    for module in encoder.replayable() or [encoder]:
        _compile(module, paths)


def _compile(module: nn.Module, paths: FastPaths) -> None:
    plain = module.forward
    compiled = torch.compile(plain)

    def forward(*arguments: Any, **options: Any) -> Any:
        if module.training and not paths.has_failed("compile"):
            # Or a failure in the backward pass would come when the step is half done.
            with paths.attempt("compile"), compiling_backward_with_forward():
                return compiled(*arguments, **options)
        return plain(*arguments, **options)

    replace_forward(module, forward)

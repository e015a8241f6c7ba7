"""Compiling a backbone with `torch.compile`, falling back to eager mode if that fails."""

from typing import Any

import torch
from torch import nn

from semibench.models.encoder import Encoder
from semibench.models.patches import compiling_backward_with_forward, replace_forward
from semibench.training.fast_paths import FastPaths


def compile_training_passes(encoder: Encoder, paths: FastPaths) -> None:
    """Evaluation is not compiled: it is short, and its last batch has another shape."""
    # The same modules as for CUDA graphs, which can then record the compiled kernels.
    for module in encoder.replayable() or [encoder]:
        _compile(module, paths)


def _compile(module: nn.Module, paths: FastPaths) -> None:
    eager = module.forward
    compiled = torch.compile(eager)

    def forward(*arguments: Any, **options: Any) -> Any:
        if module.training and not paths.has_failed("compile"):
            # A failure to compile the backward pass must come now, while falling back is possible.
            with paths.attempt("compile"), compiling_backward_with_forward():
                return compiled(*arguments, **options)
        return eager(*arguments, **options)

    replace_forward(module, forward)

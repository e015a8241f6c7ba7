"""Dropout with cheaper random masks for a CPU, where it shortens training on long texts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`F.dropout` from 16 random bits a value. Its seed comes from PyTorch's generator."""
    if not training or p in (0, 1):
        return F.dropout(input, p, training)
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = torch.from_numpy(source.random_raw(input.numel() // 4 + 1).view(np.int16))
    kept = bits[: input.numel()].view(input.shape).ge_(min(round(p * 2**16), 2**16 - 1) - 2**15)
    return input * kept.to(input.dtype).mul_(1 / (1 - p))


def has_dropout(module: nn.Module) -> bool:
    return any(isinstance(each, nn.Dropout) and each.p for each in module.modules())


class QuickDropout(TorchFunctionMode):
    """Within it, every call of `F.dropout` by any model goes to `dropout` above."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (dropout if func is F.dropout else func)(*args, **kwargs or {})

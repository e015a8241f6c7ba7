"""Low-rank adapters (LoRA; Hu et al., 2022), which train in place of a backbone's weights."""

from typing import Any

from torch import nn

from semibench.common.errors import UserError
from semibench.models.encoder import Encoder


def add_adapters(encoder: Encoder, rank: int) -> None:
    """Adapt the linear layers, and the convolutions too if those hold more weights."""
    import peft  # slow to import

    linear, convolutions = {}, {}
    for name, module in encoder.named_modules():
        if type(module) is nn.Linear:
            linear[name] = module.weight.numel()
        elif type(module) is nn.Conv2d and module.groups == 1:
            convolutions[name] = module.weight.numel()
    targets = linear if sum(linear.values()) > sum(convolutions.values()) else linear | convolutions
    if not targets:
        raise UserError("LoRA needs a backbone with linear or convolutional layers")
    config: Any = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=list(targets))
    peft.inject_adapter_in_model(config, encoder)

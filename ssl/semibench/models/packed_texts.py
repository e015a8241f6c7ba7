"""Running BERT and its relatives on texts packed into one sequence, to skip all padding."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from semibench.models.patches import bert_eager_attention

BERT_LIKE = ("bert", "distilbert", "roberta", "xlm-roberta")
ATTENTION = "semibench_packed"
EAGER, FUSED = bert_eager_attention(), AttentionInterface()["sdpa"]


def packed_means(model: Any, embedded: Tensor, mask: Tensor) -> Tensor:
    """[B, D]: the mean of each text's last states."""
    lengths = mask.sum(1)
    # RoBERTa counts positions from after its padding token.
    first = 1 + model.config.pad_token_id if model.config.model_type.endswith("roberta") else 0
    positions = first + mask.nonzero()[None, :, 1]
    options = {} if model.config.model_type == "distilbert" else {"token_type_ids": 0 * positions}
    states: Tensor = model(
        inputs_embeds=embedded[mask][None],
        position_ids=positions,
        lengths=lengths.tolist(),
        **options,
    ).last_hidden_state[0]
    sums = states.new_zeros(len(mask), states.shape[1], dtype=torch.float32)
    return sums.index_add(0, mask.nonzero()[:, 0], states.float()) / lengths[:, None].clamp(min=1)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    lengths: list[int] | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Attention on [B, heads, L, d], kept within each text if packed `lengths` are given."""
    on_cpu = query.device.type == "cpu"
    # On a CPU, the fused kernel is slow in bfloat16, and has no dropout.
    is_eager = on_cpu and (query.dtype == torch.bfloat16 or options.get("dropout"))
    attend = EAGER if is_eager else FUSED
    if lengths is None:
        mask = None if mask is None else mask.to(query.dtype)
        return attend(module, query, key, value, mask, **options)[0], None
    texts = zip(*(each.split(lengths, 2) for each in (query, key, value)), strict=True)
    return torch.cat([attend(module, *each, None, **options)[0] for each in texts], 1), None


AttentionInterface.register(ATTENTION, _attend)

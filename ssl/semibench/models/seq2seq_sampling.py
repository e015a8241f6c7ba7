"""Sampling from a sequence-to-sequence model, dropping each text from its batch when it ends."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, EncoderDecoderCache

from semibench.data.batches import Inputs
from semibench.models.patches import preallocated_cache


def sample(model: Any, source: Inputs, draws: Tensor, limits: Tensor, temperature: float) -> Tensor:
    """Padded tokens [B, 1 + T]: the start token, then at most `limits[b]` more in row b.

    Token t of row b is the `draws[b, t]` quantile of the model's distribution. So a text's sample
    does not depend on the other texts in its batch.
    """
    tokens: Tensor = model.generate(
        input_ids=source.values,
        attention_mask=source.mask,
        # The library still runs the encoder, and forces or bans the tokens that a checkpoint names.
        custom_generate=partial(_decode, draws, limits),
        # One extra, because some models force an end token at the limit, in the longest rows only.
        max_new_tokens=draws.shape[1] + 1,
        use_cache=True,
        # Plain sampling. Checkpoints ask for beams, and the library for the top 50 tokens.
        do_sample=True,
        temperature=temperature,
        num_beams=1,
        top_k=0,
        top_p=1.0,
        encoder_no_repeat_ngram_size=0,
        encoder_repetition_penalty=1.0,
    )
    return tokens


def _decode(
    draws: Tensor,
    limits: Tensor,
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    **state: Any,
) -> Tensor:
    count, steps = draws.shape
    tokens = input_ids.new_full((count, 1 + steps), generation_config.pad_token_id)
    tokens[:, :1] = input_ids
    encoded, mask = state["encoder_outputs"], state["attention_mask"].clone()
    caches = [preallocated_cache(steps), preallocated_cache(mask.shape[1])]
    # The argument's name depends on the library's version.
    (name,) = (key for key, value in state.items() if isinstance(value, Cache))
    cache = {name: EncoderDecoderCache(*caches)}
    rows = torch.arange(count, device=tokens.device)
    for step in range(steps):
        logits = model(
            decoder_input_ids=tokens[rows, step, None],
            encoder_outputs=encoded,
            attention_mask=mask,
            use_cache=True,
            **cache,
        ).logits[:, -1]
        scores = logits_processor(tokens[rows, : step + 1], logits)
        tokens[rows, step + 1] = quantiles(scores, draws[rows, step])
        ended = stopping_criteria(tokens[rows, : step + 2], scores) | (limits[rows] <= step + 1)
        if not (left := len(rows) - int(ended.sum())):
            break
        if left < len(rows):
            # The last rows fill the gaps, so that the others stay where they are.
            gaps, fillers = ended[:left].nonzero()[:, 0], left + (~ended[left:]).nonzero()[:, 0]
            rows, mask = (_compacted(each, gaps, fillers, left) for each in (rows, mask))
            # The encoder's states are in the cross-attention cache, so only their shape matters.
            encoded.last_hidden_state = encoded.last_hidden_state[:left]
            for layer in (layer for each in caches for layer in each.layers):
                layer.keys = _compacted(layer.keys, gaps, fillers, left)
                layer.values = _compacted(layer.values, gaps, fillers, left)
    return tokens


def _compacted(tensor: Tensor, gaps: Tensor, fillers: Tensor, rows_left: int) -> Tensor:
    tensor[gaps] = tensor[fillers]
    return tensor[:rows_left]


def quantiles(scores: Tensor, draws: Tensor) -> Tensor:
    """Inverse transform sampling, which needs one number in [0, 1) a row, not one a word."""
    totals = scores.softmax(1).cumsum(1)
    # Searching for a value in (0, total] never finds a word of probability zero.
    return torch.searchsorted(totals, (1 - draws[:, None]) * totals[:, -1:])[:, 0]

"""Sampling from a sequence-to-sequence model, with no work for the texts that have ended."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer, EncoderDecoderCache

from semibench.data.batches import Inputs


def sample(model: Any, source: Inputs, draws: Tensor, limits: Tensor, temperature: float) -> Tensor:
    """Tokens [B, 1 + T], padded. Row b gets at most `limits[b]` after the one that starts it.

    Its token t is the `draws[b, t]` quantile of the model's distribution, whatever its batch.
    """
    tokens: Tensor = model.generate(
        input_ids=source.values,
        attention_mask=source.mask,
        # The library still runs the encoder, and forces or bans the tokens that a checkpoint names.
        custom_generate=partial(_decode, draws, limits),
        # One to spare, or a checkpoint could force an end on the batch's longest rows alone.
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
    kinds: list[Any] = [partial(_RoomyLayer, room) for room in (steps, mask.shape[1])]
    caches: list[Any] = [Cache(layer_class_to_replicate=each) for each in kinds]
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
            for tensor in (rows, mask):
                tensor[gaps] = tensor[fillers]
            rows, mask = rows[:left], mask[:left]
            # The cache has all that was read from these, so only their shape still counts.
            encoded.last_hidden_state = encoded.last_hidden_state[:left]
            for layer in (layer for each in caches for layer in each.layers):
                layer.shrink(gaps, fillers, left)
    return tokens


def quantiles(scores: Tensor, draws: Tensor) -> Tensor:
    """Sample by one draw from [0, 1) a row. `torch.multinomial` takes one for every word."""
    totals = scores.softmax(1).cumsum(1)
    # The first total that reaches a value in (0, all] is never that of a word without a chance.
    return torch.searchsorted(totals, (1 - draws[:, None]) * totals[:, -1:])[:, 0]


class _RoomyLayer(DynamicLayer):
    """Keys and values [B, heads, L, d] with room to grow. The library's copies them every step."""

    keys: Tensor
    values: Tensor

    def __init__(self, room: int) -> None:
        DynamicLayer.__init__(self)
        self._room = room
        self._buffers: Sequence[Tensor] = ()

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        new, (rows, heads, added) = (key_states, value_states), key_states.shape[:3]
        if not self.is_initialized:
            self.lazy_initialization(*new)
            self._buffers = [each.new_empty(rows, heads, self._room, each.shape[3]) for each in new]
        length = self.get_seq_length() + added
        self.keys, self.values = (each[:rows, :, :length] for each in self._buffers)
        self.keys[:, :, -added:], self.values[:, :, -added:] = new
        return self.keys, self.values

    def shrink(self, gaps: Tensor, fillers: Tensor, left: int) -> None:
        for states in (self.keys, self.values):
            states[gaps] = states[fillers]
        self.keys, self.values = self.keys[:left], self.values[:left]

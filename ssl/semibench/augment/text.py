"""Views of text: the original, and a stored back-translation or else token-level noise."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import torch

from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import Inputs, Sequences, length_mask, send
from semibench.data.store import Column, Rows, Store
from semibench.study.settings.augmentation import TextSettings

TEXTS_PER_CALL = 4096


@runtime_checkable
class Tokenizer(Protocol):
    mask_id: int
    # The tokens that are added to every text, such as [CLS] and [SEP].
    special_ids: Sequence[int]

    def __call__(self, texts: list[str], max_tokens: int) -> list[list[int]]: ...


class TextViews(Views):
    def __init__(
        self, store: Store, settings: TextSettings, tokenizer: Tokenizer, device: torch.device
    ) -> None:
        # With N examples, row i's k-th back-translation is row i + k N.
        columns = [store.inputs, *store.back_translations]
        texts = itertools.chain.from_iterable(column.texts() for column in columns)
        self._tokens = Sequences(_tokenised(texts, tokenizer, settings.max_tokens), device)
        self._translations = len(store.back_translations)
        self._examples = len(self._tokens.lengths) // len(columns)
        self._settings = settings
        # On a GPU, padding is cheap, but each new width needs an attention plan and a CUDA graph.
        self._rounds_widths = device.type != "cpu"
        self._longest = int(self._tokens.lengths.max())
        self._mask_id = tokenizer.mask_id
        self._special_ids = send(np.array(tokenizer.special_ids, dtype=np.int64), device)
        self.strong_view = "back-translation" if self._translations else "token noise"

    def plain(self, rows: Rows) -> Inputs:
        width = int(self._tokens.lengths[rows].max())
        if self._rounds_widths:
            width = min(rounded_width(width), self._longest)
        tokens, lengths = self._tokens.take(rows, width)
        return Inputs(tokens.long(), length_mask(lengths, width, tokens.device))

    def augmented(self, rows: Rows, view: View, randomness: Randomness) -> Inputs:
        if view.strength == "weak":
            return self.plain(rows)
        if view.strength == "medium" or not self._translations:
            level = 0.5 if view.strength == "medium" else 1
            return self._noisy(self.plain(rows), level, view.generator(randomness))
        # Strong views of one step take the translations in turn, from a random first one.
        generator = randomness.generator(f"translation {view.labelled}")
        first = generator.integers(self._translations, size=len(rows))
        return self.plain(rows + (1 + (first + view.draw) % self._translations) * self._examples)

    def lengths(self, rows: Rows) -> Rows:
        return self._tokens.lengths[rows]

    def _noisy(self, texts: Inputs, level: float, generator: np.random.Generator) -> Inputs:
        """Delete some tokens and replace others by the mask token, closing the gaps."""
        tokens, real = texts.values, texts.mask
        assert real is not None
        draws = send(generator.random((2, *tokens.shape), dtype=np.float32), tokens.device)
        words = real & (tokens[..., None] != self._special_ids).all(2)
        deleted = words & (draws[0] < level * self._settings.delete)
        # A text keeps its words if it would lose them all.
        kept = real & ~(deleted & (deleted != words).any(1, keepdim=True))
        tokens = tokens.masked_fill(words & (draws[1] < level * self._settings.mask), self._mask_id)
        mask, order = kept.byte().sort(dim=1, descending=True, stable=True)
        return Inputs(tokens.gather(1, order) * mask, mask.bool())


def rounded_width(width: int) -> int:
    """The next of 16, 32, 48, 64, 96, 128, 192, 256, 384, ..."""
    unit = max(16, 1 << width.bit_length() >> 2)
    return math.ceil(width / unit) * unit


def _tokenised(texts: Iterator[str], tokenizer: Tokenizer, max_tokens: int) -> Column:
    tokens, lengths = [], [0]
    while chunk := list(itertools.islice(texts, TEXTS_PER_CALL)):
        rows = tokenizer(chunk, max_tokens)
        tokens.append(np.fromiter(itertools.chain.from_iterable(rows), np.int32))
        lengths += map(len, rows)
    return Column(np.concatenate(tokens), np.cumsum(lengths))

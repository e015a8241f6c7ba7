"""Paraphrasing texts by sampling from sequence-to-sequence models of transformers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from semibench.common.errors import UserError
from semibench.common.randomness import Randomness
from semibench.data.batches import Inputs, send
from semibench.data.examples import tidy
from semibench.data.store import Rows
from semibench.models.seq2seq_sampling import sample
from semibench.models.transformers_loading import load_pretrained
from semibench.study.settings.backbone import Weights
from semibench.study.settings.derived_data import Translation, Translator

# A translation that fails to end is cut off at this many times the length of its source.
MAX_LENGTH_RATIO = 2.5


class Paraphraser:
    """Translates along a route, such as English to German and back. Loads one route at a time."""

    def __init__(
        self, spec: Translation, folders: Mapping[str, Path], device: torch.device
    ) -> None:
        self._spec, self._folders, self._device = spec, folders, device
        self._loaded: dict[str, tuple[Any, Any]] = {}

    def __call__(self, texts: Sequence[str], route: int, block: int) -> list[str]:
        translators = self._spec.routes[route]
        wanted = {each.weights.key for each in translators}
        self._loaded = {key: pair for key, pair in self._loaded.items() if key in wanted}
        for number, translator in enumerate(translators):
            if translator.weights.key not in self._loaded:
                self._loaded[translator.weights.key] = self._load(translator.weights)
            generator = Randomness(self._spec.seed, block).generator(
                f"translation {route} {number}"
            )
            texts = self._translate(texts, translator, generator)
        return list(texts)

    def _load(self, weights: Weights) -> tuple[Any, Any]:
        folder = self._folders[weights.key]
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if not config.is_encoder_decoder:
            raise UserError(f"{weights.repository or folder} is no sequence-to-sequence model")
        # FSMT computes its position tables, so checkpoints may leave them out.
        model = load_pretrained(AutoModelForSeq2SeqLM, folder, config, ["*embed_positions*"])
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return model.to(self._device).eval(), tokenizer

    @torch.inference_mode()
    def _translate(
        self, texts: Sequence[str], translator: Translator, generator: np.random.Generator
    ) -> list[str]:
        model, tokenizer = self._loaded[translator.weights.key]
        positions = getattr(model.config, "max_position_embeddings", None)
        limit = min(self._spec.max_tokens, positions - 2) if positions else self._spec.max_tokens
        prompts = [translator.prefix + text for text in texts]
        sources = tokenizer(prompts, truncation=True, max_length=limit)["input_ids"]
        lengths = np.array([len(each) for each in sources])
        limits = np.minimum(limit, 8 + (MAX_LENGTH_RATIO * lengths).astype(np.int64))
        draws = generator.random((len(texts), limits.max()), dtype=np.float32)
        results = [""] * len(texts)
        for rows in _batches(lengths, self._spec.batch_tokens):
            padded = tokenizer.pad(
                {"input_ids": [sources[row] for row in rows]}, return_tensors="pt"
            )
            tokens = sample(
                model,
                Inputs(*(padded[key].to(self._device) for key in ("input_ids", "attention_mask"))),
                send(draws[rows, : limits[rows].max()], self._device),
                send(limits[rows], self._device),
                self._spec.temperature,
            )
            decoded = tokenizer.batch_decode(tokens, skip_special_tokens=True)
            for row, text in zip(rows, decoded, strict=True):
                results[row] = tidy(text)
        return results


def _batches(lengths: Rows, most_tokens: int) -> Iterator[Rows]:
    """Rows of similar length. The longest come first, so that a lack of memory shows at once."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        batch, waiting = np.split(waiting, [max(1, most_tokens // lengths[waiting[0]])])
        yield batch

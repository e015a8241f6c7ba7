"""Sampling translations gives what the model gives without a cache, one text at a time."""

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from semibench.data.batches import Inputs
from semibench.models.seq2seq_sampling import quantiles, sample

WORDS, PAD, END = 12, 1, 2
TEMPERATURE = 0.7
LAYERS = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 8}.items()
}
SIZES = {
    "fsmt": LAYERS | {"src_vocab_size": WORDS, "tgt_vocab_size": WORDS, "init_std": 0.3},
    "marian": LAYERS | {"vocab_size": WORDS, "init_std": 0.3},
    "m2m_100": LAYERS | {"vocab_size": WORDS, "init_std": 0.3},
    "t5": {"vocab_size": WORDS, "num_layers": 2, "num_heads": 2, "d_kv": 4, "d_ff": 8},
}


def translator(kind):
    tokens = {"pad_token_id": PAD, "eos_token_id": END, "decoder_start_token_id": END}
    config = transformers.AutoConfig.for_model(kind, d_model=8, **tokens, **SIZES[kind])
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    model.generation_config.update(num_beams=5, forced_eos_token_id=END, suppress_tokens=[PAD])
    return model


def plainly(model, source, draws):
    tokens = [END]
    for draw in draws:
        so_far = torch.tensor([tokens], device=source.device)
        logits = model(source[None], decoder_input_ids=so_far, use_cache=False).logits[0, -1]
        logits[PAD] = -torch.inf
        tokens.append(int(((logits / TEMPERATURE).softmax(0).cumsum(0) < 1 - draw).sum()))
        if tokens[-1] == END:
            break
    return tokens


@torch.inference_mode()
def assert_rows_are_sampled_plainly(kind, device):
    model, rows = translator(kind).to(device), 24
    with torch.device(device):
        lengths, limits = torch.randint(1, 8, (rows,)), torch.randint(1, 13, (rows,))
        mask, draws = torch.arange(7) < lengths[:, None], torch.rand(rows, 12)
        sources = torch.randint(3, WORDS, (rows, 7)).masked_fill(~mask, PAD)
    found = sample(model, Inputs(sources, mask), draws, limits, TEMPERATURE)
    expected = [
        plainly(model, sources[row, : lengths[row]], draws[row, : limits[row]])
        for row in range(rows)
    ]
    assert [each[each != PAD].tolist() for each in found] == expected
    assert {each[-1] == END for each in expected} == {True, False}


@pytest.mark.parametrize("kind", SIZES)
def test_a_row_is_sampled_as_if_alone_while_others_end(kind):
    assert_rows_are_sampled_plainly(kind, "cpu")


def test_a_checkpoint_may_force_the_language_of_its_output():
    model, sources = translator("m2m_100"), torch.randint(3, WORDS, (5, 4))
    model.generation_config.forced_bos_token_id = 7
    found = sample(model, Inputs(sources, sources > 0), torch.rand(5, 3), torch.full([5], 3), 1.0)
    assert found[:, 1].tolist() == 5 * [7]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(any))
def test_each_word_is_drawn_by_its_chance_and_a_banned_one_never(weights):
    chances = torch.tensor(weights) / sum(weights)
    # Up to the largest float32 below 1.
    draws = torch.linspace(0, 1 - 2**-24, 2000)
    words = quantiles(chances.log().expand(len(draws), -1), draws)
    assert chances[words].all()
    shares = words.bincount(minlength=len(weights)) / len(draws)
    torch.testing.assert_close(shares, chances, atol=2e-3, rtol=0)

"""Each way to save work gives what the plain computation gives."""

import copy
import threading
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import outcome_of, trained, trainer_for
from semibench.common.files import any_lock
from semibench.models import packed_texts
from semibench.models.audio_convolutions import speed_up_convolutions
from semibench.models.channels_last import to_channels_last
from semibench.models.dropout import QuickDropout, dropout
from semibench.study.workspace import Workspace

SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 30}
SIZE["intermediate_size"] = 32


def assert_same_results(models, functions):
    """Outputs and gradients. A weight that gets no gradient counts as getting zero."""
    found = []
    for model, function in zip(models, functions, strict=True):
        torch.manual_seed(1)
        outputs = function()
        weights = [each for each in model.parameters() if each.requires_grad]
        loss = outputs.sin().sum()
        found.append([outputs, *torch.autograd.grad(loss, weights, materialize_grads=True)])
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", packed_texts.BERT_LIKE)
def test_packed_texts_give_what_padded_ones_do(kind):
    plain = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **SIZE)
    ).eval()
    packed = copy.deepcopy(plain)
    packed.set_attn_implementation(packed_texts.ATTENTION)
    tokens, mask = (
        torch.randint(3, 30, (4, 9)),
        torch.arange(9) < torch.tensor([[9], [1], [4], [7]]),
    )

    def padded():
        states = plain(tokens, attention_mask=mask.long()).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    def end_to_end():
        return packed_texts.packed_means(packed, packed.get_input_embeddings()(tokens), mask)

    assert_same_results([plain, packed], [padded, end_to_end])


@pytest.mark.parametrize(("kind", "norm"), [("wav2vec2", "group"), ("hubert", "layer")])
@given(samples=st.integers(400, 9000), taps=st.integers(2, 40), silent=st.floats(0, 1))
@settings(max_examples=8)
def test_shortened_audio_convolutions_give_the_librarys_results(kind, norm, samples, taps, silent):
    torch.manual_seed(samples)
    shape = {"conv_dim": (6, 5, 4, 4, 4, 4, 7), "num_conv_pos_embedding_groups": 2}
    config = transformers.AutoConfig.for_model(
        kind, feat_extract_norm=norm, num_conv_pos_embeddings=taps, **shape, **SIZE
    )
    plain = transformers.AutoModel.from_config(config).eval()
    for weight in plain.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    short = copy.deepcopy(plain)
    speed_up_convolutions(short)
    short = copy.deepcopy(short)  # as an average of the weights is made
    assert list(short.state_dict()) == list(plain.state_dict())
    lengths = torch.tensor([samples, round((1 - silent) * samples), 321, 320])
    waves = (0.3 + torch.randn(4, samples)) * (torch.arange(samples) < lengths[:, None])
    functions = [lambda m=m: m(waves).last_hidden_state / 10 for m in (plain, short)]
    assert_same_results([plain, short], functions)


def test_silence_and_the_gradient_of_a_wave_survive_the_shortened_convolutions():
    config = transformers.Wav2Vec2Config(conv_dim=7 * [4], **SIZE)
    plain = transformers.Wav2Vec2Model(config).eval()
    short, sounding = copy.deepcopy(plain), torch.arange(3000) < torch.tensor([[3000], [700], [0]])
    speed_up_convolutions(short)
    waves, found = (torch.randn(3, 3000) * sounding).requires_grad_(), []
    for model in (plain, short):
        states = model(waves).last_hidden_state
        (gradient,) = torch.autograd.grad(states[:2].sin().sum(), waves)
        found.append([model(waves.detach()).last_hidden_state, gradient])
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-3)


def test_batches_are_freed_before_the_next_is_computed(write_study, workspace):
    views, alive = trainer_for(write_study("text"), workspace).context.views, []

    def compute(rows):
        assert sum(each() is not None for each in alive) <= 1
        states = np.repeat(rows[:, None], 5, 1)
        alive.append(weakref.ref(states))
        return torch.from_numpy(states)[:, 0]

    rows = np.arange(40)[::-1].copy()
    assert views.in_batches(rows, 3, compute).tolist() == rows.tolist()
    assert len(alive) == 14


@given(st.floats(0.01, 0.9), st.sampled_from([torch.float32, torch.bfloat16]))
def test_dropout_drops_its_share_and_keeps_the_mean(share, kind):
    values = torch.ones(301, 203, dtype=kind, requires_grad=True)
    kept = dropout(values.T, share)
    assert float((kept == 0).float().mean()) == pytest.approx(share, abs=0.01)
    assert float(kept.detach().max()) == pytest.approx(1 / (1 - share), rel=0.01)
    assert torch.autograd.grad(kept.sum(), values)[0].equal(kept.T)


def test_dropout_follows_the_seed_and_reaches_every_model():
    def drawn(seed, function):
        torch.manual_seed(seed)
        return function(torch.ones(100), 0.5)

    with QuickDropout():
        inside = drawn(0, F.dropout)
        assert torch.nn.Dropout().eval()(torch.ones(9)).all()
    assert inside.equal(drawn(0, dropout))
    assert not inside.equal(drawn(1, dropout))


def test_a_run_goes_on_if_compiling_fails(write_study, workspace, tmp_path, monkeypatch, capsys):
    def broken(*_):
        raise RuntimeError("no compiler")

    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function: real(function, backend=broken))
    other = Workspace(tmp_path / "other")
    (key,) = trained(write_study("image"), workspace).runs
    trained(write_study("image"), other, "execution.compile=true")
    assert capsys.readouterr().err.count("warning: training goes on uncompiled") == 1
    assert outcome_of(workspace, key) == outcome_of(other, key)


@pytest.mark.service
def test_a_compiled_run_gives_the_same_losses(write_study, workspace, tmp_path, capsys):
    study, other = write_study("image", execution={}), Workspace(tmp_path / "other")
    (key,) = trained(study, workspace).runs
    trained(study, other, "execution.compile=true")
    assert "uncompiled" not in capsys.readouterr().err
    plain, compiled = ([p["loss"] for p in w.run(key).history()] for w in (workspace, other))
    assert compiled == pytest.approx(plain, rel=1e-2)


def test_as_many_runs_share_a_gpu_as_it_has_places(tmp_path):
    places, entered = [tmp_path / "0", tmp_path / "1"], threading.Event()

    def third():
        with any_lock(places):
            entered.set()

    with any_lock(places):
        with any_lock(places):
            threading.Thread(target=third, daemon=True).start()
            assert not entered.wait(0.3)
        assert entered.wait(60)


@pytest.mark.parametrize("channels", [2, 4, 7, 8, 15, 16, 17])
@pytest.mark.parametrize("stride", [2, (1, 3)])
def test_strided_pointwise_convolutions_keep_their_gradient_in_channels_last(channels, stride):
    layer, images = torch.nn.Conv2d(channels, 8, 1, stride), torch.randn(4, channels, 16, 16)
    (expected,) = torch.autograd.grad(layer(images).square().mean(), layer.weight)
    to_channels_last(layer)
    outputs = layer(images.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(
        torch.autograd.grad(outputs.square().mean(), layer.weight)[0], expected
    )

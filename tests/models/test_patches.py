"""Each use of a library's private API, so that a release which changes one fails here."""

import ast
import copy
import inspect
import re

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from semibench.common.installation import ROOT
from semibench.data.batches import Inputs
from semibench.models import patches

SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
AUDIO = {"conv_dim": 7 * [4], "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
TIMM_VIT = {"img_size": 12, "patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2}


def built(kind, **settings):
    config = transformers.AutoConfig.for_model(kind, **SIZE, **settings)
    return transformers.AutoModel.from_config(config).eval()


@pytest.fixture(params=["wav2vec2", "hubert"])
def audio_model(request):
    return built(request.param, **AUDIO)


@pytest.fixture
def timm_vit():
    return timm.create_model("vit_tiny_patch16_224", num_classes=0, **TIMM_VIT)


def profiled(function):
    """The names of the operators that a function runs."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function()
    return {event.name for event in profile.events()}


def test_every_kind_of_batch_norm_is_found_and_no_other_norm():
    kinds = [nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm, timm.layers.BatchNormAct2d]
    model = nn.Sequential(*(kind(4) for kind in [*kinds, nn.InstanceNorm2d, nn.LayerNorm]))
    assert [type(each) for each in model if isinstance(each, patches.BatchNorm)] == kinds


def test_tensors_of_mixed_types_are_copied_together():
    targets = [torch.zeros(2), torch.tensor(0)]
    patches.copy_all(targets, [torch.ones(2), torch.tensor(7)])
    assert [each.tolist() for each in targets] == [[1, 1], 7]


def test_nested_arguments_are_flattened_and_rebuilt():
    leaves, structure = patches.tree_flatten(((Inputs("values", "mask"),), {"option": None}))
    assert leaves == ["values", "mask", None]
    assert patches.tree_unflatten([1, 2, 3], structure) == ((Inputs(1, 2),), {"option": 3})
    assert {structure: "a key"}


def test_a_replaced_forward_runs_inside_the_modules_hooks():
    module = nn.Identity()
    module.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    patches.replace_forward(module, torch.neg)
    assert module(torch.tensor(1)) == -2


def test_the_backward_pass_is_compiled_with_the_forward_pass():
    from torch._dynamo.backends.common import aot_autograd

    compiled = []

    def compiler(graph, _):
        compiled.append(graph)
        return graph

    function = torch.compile(lambda x: x.sin(), backend=aot_autograd(fw_compiler=compiler))
    with patches.compiling_backward_with_forward():
        function(torch.ones(2, requires_grad=True))
    assert len(compiled) == 2


@pytest.mark.skipif(not torch.version.cuda, reason="needs a build for CUDA")
def test_the_allocator_still_takes_a_gpu_and_a_pool():
    # Other arguments would give a TypeError. `test_gpu.py` aborts a real capture.
    with pytest.raises(RuntimeError):
        patches.stop_allocating_to_pool(0, (0, 999))


def test_a_saved_timm_model_tells_its_preprocessing(timm_vit, tmp_path):
    timm_vit.pretrained_cfg |= {"mean": [0.1, 0.2, 0.3], "input_size": (3, 12, 12)}
    timm.models.save_for_hf(timm_vit, tmp_path, safe_serialization=True)
    config = patches.timm_pretrained_config(tmp_path)
    assert (config["mean"], config["input_size"][-1]) == ([0.1, 0.2, 0.3], 12)
    assert config["fixed_input_size"]


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_attention_is_unfused(library, timm_vit):
    model = timm_vit if library == "timm" else built("vit", image_size=12, patch_size=4)
    images, fused = torch.randn(1, 3, 12, 12), "aten::scaled_dot_product_attention"
    assert fused in profiled(lambda: model(images))
    expected = model(images)[0]
    getattr(patches, f"unfuse_{library}_attention")(model)
    assert fused not in profiled(lambda: model(images))
    torch.testing.assert_close(model(images)[0], expected)


def assert_same_with_less_work(plain, patched, features):
    images, found, work = torch.randn(3, 3, 12, 12), [], []
    for model in (plain, patched):
        with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
            outputs = features(model(images))
        weights = list(model.parameters())
        gradients = torch.autograd.grad(outputs.sin().sum(), weights, materialize_grads=True)
        found.append([outputs, *gradients])
        work.append(counter.get_total_flops())
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-4)
    assert work[1] < work[0]


def test_a_vit_of_timm_skips_patch_tokens_unless_it_averages_them(timm_vit):
    patched = copy.deepcopy(timm_vit)
    patches.skip_timm_patch_tokens(patched)
    assert_same_with_less_work(timm_vit, patched, lambda features: features)

    averaging = timm.create_model("vit_tiny_patch16_224", global_pool="avg", **TIMM_VIT)
    expected = averaging(images := torch.randn(2, 3, 12, 12))
    patches.skip_timm_patch_tokens(averaging)
    assert averaging(images).equal(expected)


@pytest.mark.parametrize("kind", ["vit", "dinov2"])
def test_a_vit_of_transformers_skips_patch_tokens(kind):
    plain = built(kind, image_size=12, patch_size=4)
    patched = copy.deepcopy(plain)
    patches.skip_transformers_patch_tokens(patched)
    assert_same_with_less_work(plain, patched, lambda output: output.last_hidden_state[:, 0])


def test_berts_eager_attention_is_scaled_dot_product_attention():
    inputs, mask = torch.randn(3, 2, 4, 5, 8), torch.randn(2, 1, 1, 5)
    found, _ = patches.bert_eager_attention()(nn.Module(), *inputs, mask, scaling=0.3)
    expected = F.scaled_dot_product_attention(*inputs, mask, scale=0.3)
    torch.testing.assert_close(found, expected.transpose(1, 2))


def test_frames_are_counted_as_the_model_makes_them(audio_model):
    lengths = [400, 719, 720, 3000]
    made = [audio_model(torch.zeros(1, each)).last_hidden_state.shape[1] for each in lengths]
    assert patches.audio_frame_counts(audio_model, torch.tensor(lengths)).tolist() == made


def test_a_waveform_gets_no_gradient(audio_model):
    def asks_for_it():
        seen = []
        first = next(each for each in audio_model.modules() if isinstance(each, nn.Conv1d))
        with first.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
            audio_model.train()(torch.randn(1, 8000))
        return seen[0].requires_grad

    assert asks_for_it()
    patches.skip_waveform_gradient(audio_model)
    assert not asks_for_it()


def test_spec_augment_can_be_replaced_by_one_that_masks_the_same_frames(audio_model):
    def masked(states):
        spans = patches.spec_augment_mask(states.shape[:2], 0.05, 10, fewest_spans=2)
        assert spans.any()
        return torch.where(torch.from_numpy(spans)[..., None], patched.masked_spec_embed, states)

    patched, waves, found = copy.deepcopy(audio_model), torch.randn(2, 12000), []
    patches.replace_spec_augment(patched, masked)
    for model in (audio_model, patched):
        np.random.seed(0)
        model.training = True  # which masks, while its layers stay without dropout
        found.append(model(waves).last_hidden_state)
    torch.testing.assert_close(*found)


def test_the_position_convolution_can_be_replaced(audio_model):
    def convolve(groups, padding, *tensors):
        calls.append(groups)
        return F.conv1d(*tensors, padding=padding, groups=groups)

    waves, calls = torch.randn(2, 3000), []
    expected = audio_model(waves).last_hidden_state
    patches.replace_position_convolution(audio_model, convolve)
    torch.testing.assert_close(audio_model(waves).last_hidden_state, expected)
    assert calls == [2]


def test_the_feature_encoder_can_be_replaced(audio_model):
    def encode(convolutions, norm, activation, waves):
        calls.append(len(convolutions))
        states = activation(norm(convolutions[0](waves[:, None])))
        for each in convolutions[1:]:
            states = activation(each(states))
        return states

    waves, calls = torch.randn(2, 3000), []
    expected = audio_model(waves).last_hidden_state
    patches.replace_feature_encoder(audio_model, encode)
    torch.testing.assert_close(audio_model(waves).last_hidden_state, expected)
    assert calls == [7]


def test_a_preallocated_cache_holds_what_the_librarys_does_without_moving():
    ours, theirs, addresses = patches.preallocated_cache(6), transformers.DynamicCache(), set()
    for added in (3, 1, 1, 1):
        keys, values = torch.randn(2, 4, 2, added, 8)
        found = ours.update(keys, values, 0)
        torch.testing.assert_close(found, theirs.update(keys, values, 0))
        assert ours.get_seq_length() == theirs.get_seq_length()
        addresses.add(ours.layers[0].keys.data_ptr())
    assert len(addresses) == 1


def test_importing_the_patches_imports_neither_timm_nor_transformers():
    statements = map(ast.unparse, ast.parse(inspect.getsource(patches)).body)
    imported = {re.split("[ .]", x)[1] for x in statements if x.startswith(("import ", "from "))}
    assert imported & LIBRARIES == {"torch"}


LIBRARIES = {"torch", "torchvision", "torchaudio", "timm", "transformers"}
# Those of named tuples, and `os._exit`.
PYTHONS_OWN = {"_asdict", "_fields", "_make", "_replace", "_exit"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_uses(tree, own_names=frozenset()):
    """Types cannot be seen here, so a private attribute counts unless semibench defines it."""
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                paths = [each.name for each in node.names]
            case ast.ImportFrom():
                paths = [f"{node.module}.{each.name}" for each in node.names]
            case ast.Attribute(attr="__class__" | "forward", ctx=ast.Store()):
                yield node.attr
                continue
            case ast.Attribute(attr=name) | ast.Call(
                ast.Name("getattr" | "setattr"), [_, ast.Constant(str(name)), *_]
            ) if is_private(name) and name not in own_names:
                yield name
                continue
            case _:
                continue
        for path in paths:
            library, *parts = path.split(".")
            if library in LIBRARIES and any(is_private(x) or "modeling_" in x for x in parts):
                yield path


def names_defined(tree):
    for node in ast.walk(tree):
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Name(name, ast.Store())
                | ast.Attribute(ast.Name("self"), name, ast.Store())
            ):
                yield name


def test_no_other_file_uses_a_private_name_of_these_libraries():
    trees = {
        file.relative_to(ROOT).as_posix(): ast.parse(file.read_bytes())
        for file in (ROOT / "ssl").rglob("*.py")
        if file.name != "patches.py"
    }
    own = PYTHONS_OWN.union(*map(names_defined, trees.values()))
    assert not [(file, name) for file, tree in trees.items() for name in private_uses(tree, own)]
    # The search does find each kind of use.
    found = set(private_uses(ast.parse(inspect.getsource(patches)), own))
    assert found > {"torch.utils._pytree", "_foreach_copy_", "_requires_grad", "forward"}

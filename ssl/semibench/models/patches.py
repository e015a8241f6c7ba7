"""Every use of a private API of torch, timm or transformers, or of their models' inner layout.

Any release of these libraries may break what is here, so each entry has a test in
`tests/models/test_patches.py`. Slow imports happen inside the functions that need them.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils import _pytree

from semibench.data.batches import Inputs

# torch

# The base class of every kind of batch norm.
BatchNorm = _BatchNorm
# Copies a list of tensors into another with few kernel launches.
copy_all = torch._foreach_copy_
# Turn nested arguments into a flat list and back. `Inputs` counts as a container of two.
tree_flatten, tree_unflatten = _pytree.tree_flatten, _pytree.tree_unflatten
_pytree.register_pytree_node(
    Inputs, lambda inputs: ([inputs.values, inputs.mask], None), lambda parts, _: Inputs(*parts)
)


def replace_forward(module: nn.Module, forward: Callable[..., Any]) -> None:
    """Change what one module computes. Its hooks and the names of its weights stay."""
    module.forward = forward


def compiling_backward_with_forward() -> AbstractContextManager[None]:
    """Within it, `torch.compile` compiles the backward pass at once, not when it first runs."""
    from torch._functorch import config

    patch: AbstractContextManager[None] = config.patch(force_non_lazy_backward_lowering=True)
    return patch


def stop_allocating_to_pool(gpu: int, pool: Any) -> None:
    """After an aborted capture, the allocator would go on using the CUDA graph's memory pool."""
    torch._C._cuda_endAllocateToPool(gpu, pool)


# timm


def timm_pretrained_config(folder: Path) -> dict[str, Any]:
    """The input size, mean and std of a saved model, without building it."""
    from timm.models._hub import load_model_config_from_path

    return dict(load_model_config_from_path(folder)[0])


def unfuse_timm_attention(model: nn.Module) -> None:
    for module in model.modules():
        if hasattr(module, "fused_attn"):
            module.fused_attn = False  # type: ignore[assignment]


def skip_timm_patch_tokens(model: nn.Module) -> None:
    """In a ViT that is read at its class token, run the last MLP on that token alone."""
    from timm.models.vision_transformer import Block, VisionTransformer

    if type(model) is VisionTransformer and model.global_pool == "token":
        *_, last = model.blocks
        if type(last) is Block:
            last.norm2.register_forward_pre_hook(_class_token_only)


def _class_token_only(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
    # The residual sum broadcasts this token's result to the others, which nothing reads.
    return arguments[0][:, :1]


# transformers


def skip_transformers_patch_tokens(model: Any) -> None:
    """`skip_timm_patch_tokens` for the ViT and DINOv2 of transformers."""
    if norm := {"dinov2": ".norm2", "vit": ".layernorm_after"}.get(model.config.model_type):
        *_, last = (each for name, each in model.named_modules() if name.endswith(norm))
        last.register_forward_pre_hook(_class_token_only)


def unfuse_transformers_attention(model: Any) -> None:
    if model.config._attn_implementation == "sdpa":
        model.set_attn_implementation("eager")


def bert_eager_attention() -> Callable[..., tuple[Tensor, Tensor]]:
    """The one attention function that `transformers.AttentionInterface` does not list."""
    from transformers.models.bert.modeling_bert import eager_attention_forward

    return eager_attention_forward


def audio_frame_counts(model: Any, sample_counts: Tensor) -> Tensor:
    counts: Tensor = model._get_feat_extract_output_lengths(sample_counts)
    return counts


def skip_waveform_gradient(model: Any) -> None:
    """In training, wav2vec 2.0 would compute the gradient of its input in every step."""
    model.feature_extractor._requires_grad = False


def spec_augment_mask(
    shape: tuple[int, int], share: float, span_length: int, fewest_spans: int
) -> NDArray[np.bool_]:
    """Random spans, as wav2vec 2.0 draws them from NumPy's global generator."""
    from transformers.models.wav2vec2.modeling_wav2vec2 import _compute_mask_indices

    return _compute_mask_indices(shape, share, span_length, min_masks=fewest_spans)


def replace_spec_augment(model: Any, mask: Callable[[Tensor], Tensor]) -> None:
    """Have `mask` change the frames [B, T, D] that enter an audio model's transformer."""
    model.config.apply_spec_augment = False
    # Unlike a closure, a partial follows its arguments into a deep copy of the model.
    model.encoder.register_forward_pre_hook(partial(_apply_to_input, mask))


def _apply_to_input(change: Callable[[Tensor], Tensor], _: nn.Module, inputs: Any) -> Tensor:
    return change(*inputs)


def replace_position_convolution(model: Any, convolve: Callable[..., Tensor]) -> None:
    """Compute wav2vec 2.0's position embedding as `convolve(groups, padding, x, weight, bias)`."""
    layer = model.encoder.pos_conv_embed.conv
    layer._conv_forward = partial(convolve, layer.groups, layer.padding[0])


def replace_feature_encoder(model: Any, encode: Callable[..., Tensor]) -> None:
    """Compute wav2vec 2.0's frames as `encode(convolutions, first_norm, activation, waves)`."""
    layers = model.feature_extractor.conv_layers
    parts = [each.conv for each in layers], layers[0].layer_norm, layers[0].activation
    replace_forward(model.feature_extractor, partial(encode, *parts))


def preallocated_cache(max_length: int) -> Any:
    """A key-value cache that grows in place, whereas the library's is copied at every token.

    Each of its layers has `keys` and `values` [B, heads, L, d], which may be cut to fewer rows.
    """
    from transformers import Cache

    layer: Any = partial(_preallocated_layer_class(), max_length)
    return Cache(layer_class_to_replicate=layer)


@cache
def _preallocated_layer_class() -> Any:
    from transformers import DynamicLayer

    class PreallocatedLayer(DynamicLayer):
        keys: Tensor
        values: Tensor

        def __init__(self, max_length: int) -> None:
            DynamicLayer.__init__(self)
            self._max_length = max_length

        def update(
            self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
        ) -> tuple[Tensor, Tensor]:
            new, (rows, heads, added) = (key_states, value_states), key_states.shape[:3]
            if not self.is_initialized:
                self.lazy_initialization(*new)
                self._whole = [x.new_empty(rows, heads, self._max_length, x.shape[3]) for x in new]
            length = self.get_seq_length() + added
            self.keys, self.values = (each[:rows, :, :length] for each in self._whole)
            self.keys[:, :, -added:], self.values[:, :, -added:] = new
            return self.keys, self.values

    return PreallocatedLayer

"""The text, audio and image encoders of transformers."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoFeatureExtractor, AutoModel, AutoTokenizer
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from semibench.common.errors import UserError, unknown
from semibench.data.batches import Inputs, send
from semibench.data.store import SAMPLE_RATE
from semibench.models import patches
from semibench.models.audio_convolutions import speed_up_convolutions
from semibench.models.encoder import Encoder, ImageEncoder
from semibench.models.packed_texts import ATTENTION, BERT_LIKE, packed_means
from semibench.models.transformers_loading import load_pretrained
from semibench.study.settings.backbone import TransformersSpec

INPUT_NAMES = {"text": "input_ids", "audio": "input_values", "image": "pixel_values"}
# Parts that checkpoints of other tasks leave out, and that carry nothing pretrained here:
# the pooler is never run, and the embedding of masked audio frames is learnt with the task.
OPTIONAL_WEIGHTS = ("pooler.*", "masked_spec_embed")


def transformers_encoder(spec: TransformersSpec, folder: Path, modality: str) -> Encoder:
    model = _load(spec, folder)
    if model.main_input_name != INPUT_NAMES[modality] or model.config.is_encoder_decoder:
        raise UserError(f"{spec.name} is not an encoder of raw {modality}; choose another backbone")
    if modality == "image":
        return VisionEncoder(model, folder, spec.image_size)
    return TextEncoder(model, folder) if modality == "text" else AudioEncoder(model, folder)


def _load(spec: TransformersSpec, folder: Path) -> Any:
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"transformers cannot build {spec.name}: {reason}") from error
    for name, value in spec.arguments.items():
        if not hasattr(config, name):
            raise unknown(f"argument of {spec.name}", name, config.to_dict())
        setattr(config, name, value)
    # Asking for fewer layers is asking to drop the others.
    unused = ["*layer*"] if "num_hidden_layers" in spec.arguments else []
    missing = (*OPTIONAL_WEIGHTS, *spec.missing_weights)
    return load_pretrained(AutoModel, folder, config, missing, [*unused, *spec.unused_weights])


class TransformersEncoder(Encoder):
    model: Any

    def layers(self) -> list[list[nn.Parameter]]:
        """The stem, then each block. What follows the last, such as a final norm, joins it."""
        blocks = self._blocks()
        depths = {
            w: depth for depth, block in enumerate(blocks, start=1) for w in block.parameters()
        }
        groups: list[list[nn.Parameter]] = [[] for _ in range(len(blocks) + 1)]
        depth = 0
        for weight in self.model.parameters():
            depth = depths.get(weight, depth)
            groups[depth].append(weight)
        return groups

    def replayable(self) -> list[nn.Module]:
        return [self]

    def _blocks(self) -> nn.ModuleList:
        lists = (module for module in self.model.modules() if isinstance(module, nn.ModuleList))
        return max(lists, key=lambda each: sum(weight.numel() for weight in each.parameters()))

    def adapt_to_cpu_bfloat16(self) -> None:
        # PyTorch's fused CPU attention is slower than plain bfloat16 matrix products.
        patches.unfuse_transformers_attention(self.model)


def _masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """The mean of [B, L, D] over real positions, without the padding."""
    return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class HubTokenizer:
    def __init__(self, folder: Path, most_positions: int | None) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._limit = min(filter(None, [self._tokenizer.model_max_length, most_positions]))
        self.special_ids: list[int] = self._tokenizer("")["input_ids"]
        mask_tokens = (self._tokenizer.mask_token_id, self._tokenizer.unk_token_id, 0)
        self.mask_id: int = next(token for token in mask_tokens if token is not None)

    def __call__(self, texts: list[str], max_tokens: int) -> list[list[int]]:
        encoded = self._tokenizer(
            texts,
            truncation=True,
            max_length=min(max_tokens, self._limit),
            return_attention_mask=False,
            return_token_type_ids=False,
        )
        return list(encoded["input_ids"])


class TextEncoder(TransformersEncoder):
    def __init__(self, model: Any, folder: Path) -> None:
        super().__init__()
        self.model = model
        self.width = model.config.hidden_size
        self._is_bert_like = model.config.model_type in BERT_LIKE and not getattr(
            model.config, "is_decoder", False
        )
        if self._is_bert_like:
            model.set_attn_implementation(ATTENTION)
        self.tokenizer = HubTokenizer(
            folder, getattr(model.config, "max_position_embeddings", None)
        )

    def embed(self, inputs: Inputs) -> Inputs:
        """Word embeddings only: the model adds positions and normalises, once."""
        return Inputs(self.model.get_input_embeddings()(inputs.values), inputs.mask)

    def forward(self, embedded: Inputs) -> Tensor:
        assert embedded.mask is not None
        mask = embedded.mask.long()
        if self._is_bert_like:
            # On a GPU, finding the real positions would make the host wait.
            if mask.device.type == "cpu" and not mask.all():
                return packed_means(self.model, embedded.values, embedded.mask)
            # Given a 2D mask, the model would wait for the GPU to tell whether anything is padded.
            mask = torch.where(embedded.mask, 0.0, -torch.inf)[:, None, None]
        outputs = self.model(inputs_embeds=embedded.values, attention_mask=mask)
        return _masked_mean(outputs.last_hidden_state, embedded.mask)

    def replayable(self) -> list[nn.Module]:
        """Other models inspect the mask in Python, which a CUDA graph cannot repeat."""
        return [self] if self._is_bert_like else []


class AudioEncoder(TransformersEncoder):
    """wav2vec 2.0 and its relatives, fed as their feature extractor prescribes."""

    def __init__(self, model: Any, folder: Path) -> None:
        super().__init__()
        self.model = model
        self.width = model.config.hidden_size
        extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        if extractor.sampling_rate != SAMPLE_RATE:
            raise UserError(f"audio backbones must take {SAMPLE_RATE} samples a second")
        self._normalises = extractor.do_normalize
        self._takes_mask = extractor.return_attention_mask
        if model.config.apply_spec_augment:
            patches.replace_spec_augment(model, self._mask_spans)
        patches.skip_waveform_gradient(model)

    def embed(self, inputs: Inputs) -> Inputs:
        assert inputs.mask is not None
        if not self._normalises:
            return inputs
        waves = inputs.values[..., None]
        centred = waves - _masked_mean(waves, inputs.mask)[:, None]
        variance = _masked_mean(centred.square(), inputs.mask)
        return Inputs(centred[..., 0] / (variance + 1e-7).sqrt() * inputs.mask, inputs.mask)

    def forward(self, embedded: Inputs) -> Tensor:
        assert embedded.mask is not None
        mask = embedded.mask.long() if self._takes_mask else None
        states = self.model(embedded.values, attention_mask=mask).last_hidden_state
        frames = patches.audio_frame_counts(self.model, embedded.mask.sum(1, keepdim=True))
        real = torch.arange(states.shape[1], device=states.device) < frames.clamp(min=1)
        return _masked_mean(states, real)

    def replayable(self) -> list[nn.Module]:
        """Each part alone, because Python draws the masked spans and the dropped blocks."""
        return [self.model.feature_extractor, *self._blocks()]

    def adapt_to_cpu_float32(self) -> None:
        speed_up_convolutions(self.model)

    def _mask_spans(self, states: Tensor) -> Tensor:
        """The checkpoint's SpecAugment. The model's own waits for the device, and fails on clips
        that are shorter than one span."""
        config = self.model.config
        for axis, kind in ((1, "time"), (2, "feature")):
            share, length, fewest = (
                getattr(config, f"mask_{kind}_{name}") for name in ("prob", "length", "min_masks")
            )
            if self.training and share and states.shape[axis] >= length:
                shape = (len(states), states.shape[axis])
                if 2 * fewest * length > states.shape[axis]:
                    fewest = 0  # the minimum suits sentences, and would hide most of one word
                spans = patches.spec_augment_mask(shape, share, length, fewest)
                filler = self.model.masked_spec_embed.to(states.dtype) if axis == 1 else 0
                states = torch.where(send(spans, states.device).unsqueeze(3 - axis), filler, states)
        return states


class VisionEncoder(ImageEncoder, TransformersEncoder):
    def __init__(self, model: Any, folder: Path, size: int | None) -> None:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        sizes = getattr(processor, "crop_size", None) or processor.size
        own_size = sizes.get("height") or sizes["shortest_edge"]
        super().__init__(processor.image_mean, processor.image_std, size or own_size)
        self.model = model
        if processor.resample == Image.Resampling.BICUBIC:
            self.interpolation = "bicubic"
        self._options = {"interpolate_pos_encoding": True} if self.size != own_size else {}
        if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide most patches
            model.config.mask_ratio = 0.0
        patches.skip_transformers_patch_tokens(model)
        blank = torch.zeros(1, 3, size or own_size, size or own_size)
        with torch.no_grad():
            self.width = self.eval()(Inputs(blank)).shape[1]

    def forward(self, embedded: Inputs) -> Tensor:
        outputs = self.model(pixel_values=embedded.values, **self._options)
        states: Tensor = outputs.last_hidden_state
        has_class_token = hasattr(getattr(self.model, "embeddings", None), "cls_token")
        if has_class_token:
            return states[:, 0]
        pooled: Tensor = outputs.pooler_output
        return pooled.flatten(1)

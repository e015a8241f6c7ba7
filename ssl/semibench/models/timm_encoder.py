"""Any image model of timm."""

from pathlib import Path
from typing import Any

import timm
from safetensors.torch import load_file
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models import get_pretrained_cfg, group_parameters
from torch import Tensor, nn

from semibench.common.errors import UserError, unknown
from semibench.data.batches import Inputs
from semibench.models import patches
from semibench.models.encoder import ImageEncoder
from semibench.models.pretrained_weights import WEIGHTS_FILE, load_strictly
from semibench.study.settings.backbone import TimmSpec


def check_name(spec: TimmSpec) -> None:
    """Refuse a name that timm does not know, without a download."""
    if spec.architecture and not timm.is_model(spec.architecture):
        raise unknown("timm architecture", spec.architecture, timm.list_models())
    repository = spec.weights and spec.weights.repository
    if repository and repository.startswith("timm/"):
        known = [f"timm/{name}" for name in timm.list_pretrained()]
        if repository not in known:
            raise unknown("timm model", repository, known)


def _load_checkpoint(model: Any, spec: TimmSpec, folder: Path) -> None:
    tensors = load_file(folder / WEIGHTS_FILE)
    positions = tensors.get("pos_embed")
    if positions is not None and getattr(model, "pos_embed", None) is not None:
        # As USB does: bicubic, without the antialiasing that timm would add.
        tensors["pos_embed"] = resample_abs_pos_embed(
            positions.float(),
            model.patch_embed.grid_size,
            num_prefix_tokens=0 if model.no_embed_class else model.num_prefix_tokens,
            antialias=False,
        )
    load_strictly(model, tensors, folder, spec.missing_weights, spec.unused_weights)


class TimmEncoder(ImageEncoder):
    def __init__(self, spec: TimmSpec, weights: Path | None, stored_size: int) -> None:
        if not spec.architecture:
            assert weights
            config = patches.timm_pretrained_config(weights)
            size = spec.image_size or config["input_size"][-1]
        else:
            config = vars(get_pretrained_cfg(str(spec.architecture), allow_unregistered=False))
            size = spec.image_size or stored_size
        super().__init__(config["mean"], config["std"], size)
        arguments: dict[str, Any] = {"img_size": size} if config.get("fixed_input_size") else {}
        arguments.update(spec.arguments)
        try:
            model: Any = timm.create_model(
                spec.architecture or f"local-dir:{weights}",
                pretrained=not spec.architecture,
                num_classes=0,
                **arguments,
            )
        except (TypeError, RuntimeError) as error:
            raise UserError(f"timm cannot build {spec.name}: {error}") from error
        if spec.architecture and weights:
            _load_checkpoint(model, spec, weights)
        patches.skip_timm_patch_tokens(model)
        self.model = model
        self.width = model.head_hidden_size

    def forward(self, embedded: Inputs) -> Tensor:
        features: Tensor = self.model(embedded.values)
        return features

    def replayable(self) -> list[nn.Module]:
        return [self]

    def adapt_to_cpu_bfloat16(self) -> None:
        # PyTorch's fused CPU attention is slower than plain bfloat16 matrix products.
        patches.unfuse_timm_attention(self.model)

    def layers(self) -> list[list[nn.Parameter]]:
        if not hasattr(self.model, "group_matcher"):
            return super().layers()
        matcher = self.model.group_matcher(coarse=False)
        groups = group_parameters(self.model, matcher, return_values=True)
        return [groups[depth] for depth in sorted(groups)]

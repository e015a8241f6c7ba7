"""A backbone with its classifier, and the functions that build each from its settings."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from semibench.common.errors import UserError
from semibench.data.batches import Inputs
from semibench.data.store import Manifest
from semibench.models.encoder import Encoder, pooled
from semibench.models.shake_shake import shake_shake
from semibench.models.small_networks import convnet, perceptron
from semibench.models.wide_resnet import wide_resnet
from semibench.study import plugins
from semibench.study.settings import backbone
from semibench.study.settings.backbone import BackboneSpec


class Output(NamedTuple):
    features: Tensor  # [B, D], float32
    logits: Tensor  # [B, C], float32
    unpooled: Tensor  # the encoder's own output: the features, or their map

    @property
    def probabilities(self) -> Tensor:
        return self.logits.softmax(1)


class Network(nn.Module):
    def __init__(self, encoder: Encoder, classifier: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = classifier
        # An algorithm's own heads live here, to be optimised, averaged and saved with the rest.
        self.heads = nn.ModuleDict()

    def layers(self) -> list[list[nn.Parameter]]:
        """The encoder's layers from the input up, then all heads as one."""
        return [*self.encoder.layers(), [*self.classifier.parameters(), *self.heads.parameters()]]

    def head(self, name: str, features: Tensor) -> Tensor:
        outputs: Tensor = self.heads[name](features.float())
        return outputs

    def forward(self, embedded: Inputs) -> Output:
        unpooled = self.encoder(embedded)
        features = pooled(unpooled)
        return Output(features.float(), self.classifier(features).float(), unpooled)


def build_classifier(kind: str, width: int, classes: int, pretrained: bool) -> nn.Module:
    last = nn.Linear(width, classes)
    nn.init.zeros_(last.bias)
    if pretrained:
        # A random classifier's first gradients would disturb the pretrained features.
        nn.init.normal_(last.weight, std=0.002)
    else:
        nn.init.xavier_normal_(last.weight)
    if kind == "linear":
        return last
    return nn.Sequential(nn.Dropout(0.1), nn.Linear(width, width), nn.GELU(), last)


def build_encoder(spec: BackboneSpec, data: Manifest, weights: Path | None) -> Encoder:
    # timm and transformers take seconds to import, so only runs that use them do.
    match spec:
        case backbone.MlpSpec():
            return perceptron(spec, data.shape)
        case backbone.ConvNetSpec():
            return convnet(spec, channels=data.shape[0], side=data.shape[1])
        case backbone.WideResNetSpec():
            return wide_resnet(spec, channels=data.shape[0], side=data.shape[1])
        case backbone.ShakeShakeSpec():
            return shake_shake(spec, channels=data.shape[0], side=data.shape[1])
        case backbone.PluginSpec():
            encoder = plugins.members(spec.plugin)[spec.name](data, **spec.arguments)
            if not isinstance(encoder, Encoder):
                raise UserError(f"the backbone {spec.name} must give a semibench Encoder")
            return encoder
        case backbone.TimmSpec():
            from semibench.models.timm_encoder import TimmEncoder

            return TimmEncoder(spec, weights, stored_size=data.shape[-1])
        case backbone.TransformersSpec():
            from semibench.models.transformers_encoders import transformers_encoder

            assert weights is not None
            return transformers_encoder(spec, weights, data.modality)

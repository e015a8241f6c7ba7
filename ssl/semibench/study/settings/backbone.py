"""Settings of each family of backbones."""

from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import Field, JsonValue, PositiveInt, model_validator

from semibench.common.errors import UserError
from semibench.study.settings import Settings
from semibench.study.settings.dataset import Modality
from semibench.study.settings.remote_file import Download


class Weights(Settings):
    """Pretrained weights: a Hugging Face repository, a local folder, or a PyTorch checkpoint."""

    repository: str | None = None
    revision: str | None = None
    download: Download | None = None
    path: str | None = None
    # Planning replaces the path by this digest, so ids survive moving the folder.
    content: str | None = None

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if sum(map(bool, (self.repository, self.download, self.path or self.content))) != 1:
            raise UserError("give one of `repository`, `path` and `download`")
        return self

    @property
    def key(self) -> str:
        name = self.download.file_name if self.download else self.repository or "local"
        return f"{name.rpartition('/')[2]}-{self.id}"


class Backbone(Settings):
    modalities: ClassVar[tuple[Modality, ...]] = ("image",)
    # Small networks gain nothing from bfloat16, and their short runs share a job.
    small: ClassVar[bool] = False

    name: str
    head: Literal["linear", "mlp"] = "linear"

    @property
    def pretrained(self) -> bool:
        return getattr(self, "weights", None) is not None


class FromScratch(Backbone):
    weights: None = None


class Pretrained(Backbone):
    # Name patterns of weights that the checkpoint may lack, and of extra ones that it may have.
    missing_weights: tuple[str, ...] = ()
    unused_weights: tuple[str, ...] = ()
    image_size: PositiveInt | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class MlpSpec(FromScratch):
    modalities = ("image", "features")
    small = True

    family: Literal["mlp"] = "mlp"
    depth: PositiveInt = 3
    width: PositiveInt = 128


class ConvNetSpec(FromScratch):
    small = True

    family: Literal["convnet"] = "convnet"
    width: PositiveInt = 32


class WideResNetSpec(FromScratch):
    family: Literal["wrn"] = "wrn"
    depth: Annotated[int, Field(ge=10)] = 28
    width: PositiveInt = 2
    stages: Literal[3, 4] = 3

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        if (self.depth - 1) % (2 * self.stages) != self.stages:
            depths = ", ".join(str(self.stages * (2 * n + 1) + 1) for n in range(1, 5))
            raise UserError(f"the depth of a wide residual network is {depths}, ...")
        return self


class ShakeShakeSpec(FromScratch):
    family: Literal["shake_shake"] = "shake_shake"
    depth: Annotated[int, Field(ge=8)] = 26
    width: Annotated[int, Field(ge=2)] = 96

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        if self.depth % 6 != 2:
            raise UserError("the depth of a Shake-Shake network is 8, 14, 20, 26, ...")
        return self


class TimmSpec(Pretrained):
    family: Literal["timm"] = "timm"
    weights: Weights | None = None
    architecture: str | None = None

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        describes_itself = self.weights is not None and not self.weights.download
        if describes_itself == bool(self.architecture):
            raise UserError(
                "give either `weights` from a repository or folder, "
                "or an `architecture`, with or without `weights.download`"
            )
        if describes_itself and (self.missing_weights or self.unused_weights):
            raise UserError("timm loads a repository's weights strictly, with no exceptions")
        return self


class TransformersSpec(Pretrained):
    modalities = ("image", "text", "audio")

    family: Literal["transformers"] = "transformers"
    weights: Weights

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.weights.download:
            raise UserError("transformers needs a `repository` or a `path`")
        return self


class PluginSpec(Backbone):
    """An `Encoder` that a plug-in defines under `name`."""

    modalities = ("image", "text", "audio", "features")

    family: Literal["plugin"] = "plugin"
    plugin: str
    weights: None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def pretrained(self) -> bool:
        """Assumed, since the plug-in may load weights of its own."""
        return True


BackboneSpec = (
    MlpSpec
    | ConvNetSpec
    | WideResNetSpec
    | ShakeShakeSpec
    | TimmSpec
    | TransformersSpec
    | PluginSpec
)

FAMILIES: dict[str, type[BackboneSpec]] = {
    kind.model_fields["family"].default: kind for kind in get_args(BackboneSpec)
}

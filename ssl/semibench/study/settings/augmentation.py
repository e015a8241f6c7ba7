"""Settings that say how each modality's examples become weak and strong views."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from semibench.common.errors import UserError
from semibench.study.settings import ONE_OR_MANY, Settings, Share

ImageOperation = Literal[
    "identity",
    "autocontrast",
    "equalize",
    "posterize",
    "solarize",
    "brightness",
    "color",
    "contrast",
    "sharpness",
    "rotate",
    "shear_x",
    "shear_y",
    "translate_x",
    "translate_y",
]
AudioEffect = Literal["gain", "pitch", "speed", "reverb"]


class ImageSettings(Settings):
    modality: Literal["image"] = "image"
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.125
    horizontal_flip: bool = True
    vertical_flip: bool = False
    operations: Annotated[tuple[ImageOperation, ...], Field(min_length=1)] = get_args(
        ImageOperation
    )
    operations_per_view: NonNegativeInt = 3
    cutout: Share = 0.5
    border: Literal["reflect", "black"] = "reflect"
    # The share of the side that every view keeps, and a strong view's smallest random crop by area.
    crop: Annotated[float, Field(ge=0.25, le=1)] = 1.0
    smallest_area: Annotated[float, Field(gt=0, le=1)] = 1.0
    # The side of a square that is blanked in every view, as a share of the image's.
    erase: Share = 0.0
    # Standardisation, in place of the backbone's own.
    mean: Annotated[tuple[float, ...], ONE_OR_MANY] = ()
    std: Annotated[tuple[PositiveFloat, ...], ONE_OR_MANY] = ()
    whiten: bool = False
    noise: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _check_standardisation(self) -> Self:
        if bool(self.mean) != bool(self.std):
            raise UserError("`mean` and `std` go together")
        if self.whiten and (self.mean or self.smallest_area < 1):
            raise UserError("`whiten` goes with neither `mean` and `std` nor `smallest_area`")
        if self.noise and not (self.whiten or self.mean):
            raise UserError(
                "`noise` is in standardised units, so it needs `whiten`, or `mean` and `std`"
            )
        return self

    def cropped(self, side: int) -> int:
        return round(self.crop * side)


class TextSettings(Settings):
    modality: Literal["text"] = "text"
    max_tokens: Annotated[int, Field(ge=4)] = 512
    delete: Share = 0.15
    mask: Share = 0.15


class AudioSettings(Settings):
    modality: Literal["audio"] = "audio"
    seconds: Annotated[float, Field(ge=0.1, le=60)] = 3.0
    effects: Annotated[tuple[AudioEffect, ...], Field(min_length=1)] = get_args(AudioEffect)
    effects_per_view: NonNegativeInt = 2


class FeatureSettings(Settings):
    modality: Literal["features"] = "features"
    weak_noise: NonNegativeFloat = 0.05
    strong_noise: NonNegativeFloat = 0.15


ViewSettings = ImageSettings | TextSettings | AudioSettings | FeatureSettings

VIEW_SETTINGS: dict[str, type[ViewSettings]] = {
    kind.model_fields["modality"].default: kind for kind in get_args(ViewSettings)
}

"""Layers: the partial settings that a protocol, study or task gives, and how they merge."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from semibench.common.errors import UserError
from semibench.study.settings import ONE_OR_MANY, Settings
from semibench.study.settings.dataset import Modality

Tree = dict[str, Any]
# `null` empties a section, whatever earlier layers put there.
Section = Annotated[Tree | None, Field(default_factory=dict)]
# `backbone: convnet` is short for `backbone: {name: convnet}`.
Named = Annotated[
    Tree,
    Field(default_factory=dict),
    BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
]

PATH_KEYS = ("path", "usb_bundle", "mirror")
# A `path` in these sections is a plug-in's or a library's, so it is left as written.
FOREIGN_KEYS = ("arguments", "per_algorithm")


class Layer(Settings):
    """Settings that a protocol, a study or a task may give. Sections are typed once merged."""

    protocol: str | None = None
    dataset: Named
    usb_bundle: str | None = None
    labels: Annotated[tuple[Any, ...], ONE_OR_MANY] = ()
    backbone: Named
    split: Section
    image: Section
    text: Section
    audio: Section
    features: Section
    training: Section
    back_translation: Section
    tuning: Section
    gpus: PositiveInt = 1
    pretraining: "Layer | None" = None
    per_algorithm: dict[str, Tree] = Field(default_factory=dict)
    per_modality: dict[Modality, "Layer"] = Field(default_factory=dict)
    per_dataset: dict[str, "Layer"] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_sections(self) -> Self:
        """These keys decide which sections apply, so a section cannot change them."""
        for section in (*self.per_modality.values(), *self.per_dataset.values()):
            for key in section.model_fields_set & {"protocol", "per_modality", "per_dataset"}:
                raise UserError(f"`{key}` cannot be per modality or dataset; give it in a task")
        return self

    def tree(self) -> Tree:
        return self.model_dump(include=set(Layer.model_fields), exclude_unset=True)


def read_yaml(source: Path | str) -> Any:
    """A YAML 1.2 file or string: `1e-3` is a number, `no` is a word, a repeated key an error."""
    try:
        return YAML(typ="safe").load(source)
    except (YAMLError, ValueError) as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def merge(trees: Iterable[Mapping[str, Any]]) -> Tree:
    """Merge sections key by key. One with another `name` replaces the earlier one whole."""
    merged: Tree = {}
    for tree in trees:
        for key, value in tree.items():
            earlier = merged.get(key)
            if isinstance(earlier, dict) and isinstance(value, dict):
                renamed = "name" in earlier and value.get("name") not in (None, earlier["name"])
                value = value if renamed else merge([earlier, value])
            merged[key] = value
    return merged


def nest(dotted_key: str, value: Any) -> Tree:
    """`training.steps` and 5 give `{"training": {"steps": 5}}`."""
    key, _, rest = dotted_key.partition(".")
    return {key: nest(rest, value) if rest else value}


def parse_override(override: str) -> Tree:
    key, equals, value = override.partition("=")
    if not equals:
        raise UserError(f"write {override!r} as KEY=VALUE, for example training.steps=100")
    return nest(key.strip(), read_yaml(value))


def local_path(written: str, folder: Path) -> Path:
    # Path.expanduser fails on `~data`, where no such user exists.
    return (folder / os.path.expanduser(written)).absolute()  # noqa: PTH111


def anchor_paths(value: Any, folder: Path) -> Any:
    """Make the local paths in settings absolute, reading relative ones from `folder`."""
    if isinstance(value, list | tuple):
        return type(value)(anchor_paths(each, folder) for each in value)
    if not isinstance(value, dict):
        return value
    anchored = {k: v if k in FOREIGN_KEYS else anchor_paths(v, folder) for k, v in value.items()}
    for key in PATH_KEYS:
        path = value.get(key)
        # A download's path lies inside its archive.
        if path and "://" not in str(path) and not value.get("downloads"):
            anchored[key] = str(local_path(str(path), folder))
    return anchored

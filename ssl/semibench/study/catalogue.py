"""The datasets, backbones, protocols, studies and published results that ship in `config/`."""

import csv
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from semibench.common.errors import UserError, look_up, unknown
from semibench.common.installation import CONFIG
from semibench.study.layers import Layer, Tree, merge, read_yaml
from semibench.study.settings.backbone import FAMILIES, BackboneSpec

# Keys of a catalogue entry that are about the entry, not part of the spec.
ANNOTATIONS = ("description", "licence", "defaults", "usb_folder", "pretraining")


@cache
def entries(kind: str) -> dict[str, Tree]:
    """The entries of `datasets`, `backbones`, `protocols`, `studies` or `search`, by name."""
    if kind in ("protocols", "studies"):
        return {path.stem: read_yaml(path) for path in sorted((CONFIG / kind).glob("*.yaml"))}
    files = sorted((CONFIG / kind).glob("*.yaml")) or [CONFIG / f"{kind}.yaml"]
    return {name: entry for file in files for name, entry in read_yaml(file).items()}


@cache
def published(name: str) -> dict[str, list[dict[str, str]]]:
    """The rows of `results`, `literature` or `hours`, by the table that they come from."""
    tables = defaultdict(list)
    with (CONFIG / "published" / f"{name}.csv").open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream):
            tables[row["table"]].append(row)
    return dict(tables)


def pinned_revision(repository: str) -> str | None:
    revision: str | None = read_yaml(CONFIG / "revisions.yaml").get(repository)
    return revision


def study_file(study: str, folder: Path = Path()) -> Path:
    """The file of a study, given by its path or by its name in the catalogue."""
    if (folder / study).is_file():
        return folder / study
    if Path(study).suffix in (".yaml", ".yml"):
        raise UserError(f"there is no study file {folder / study}")
    files = {path.stem: path for path in (CONFIG / "studies").glob("*.yaml")}
    return look_up("study", study, files)


def is_built_in(file: Path) -> bool:
    return file.is_relative_to(CONFIG)


@cache
def protocol(name: str | None) -> Tree:
    if name is None:
        raise UserError(f"name a `protocol`: {', '.join(entries('protocols'))}")
    entry = look_up("protocol", name, entries("protocols"))
    return Layer.parse(_without_annotations(entry)).tree()


def dataset(section: Tree, usb_bundle: str | None = None) -> Tree:
    """A dataset's settings: its catalogue entry, if it has one, overridden by the study."""
    name = name_in(section, "dataset")
    if "reader" in section:
        return section
    if name not in entries("datasets") and len(section) > 1:
        raise UserError(f"dataset: {name!r} is not in the catalogue, so it needs a `reader`")
    entry = look_up("dataset", name, entries("datasets"))
    folders = (each["usb_folder"] for each in entries("datasets").values() if "usb_folder" in each)
    if usb_bundle and not any(Path(usb_bundle, each).is_dir() for each in folders):
        raise UserError(
            f"usb_bundle: {usb_bundle} has none of the bundle's folders, such as ag_news"
        )
    if usb_bundle and "usb_folder" in entry and Path(usb_bundle, entry["usb_folder"]).is_dir():
        section = {"path": str(Path(usb_bundle, entry["usb_folder"]))} | section
        if entry["modality"] != "image":  # the bundle's images are the original files
            entry = {"modality": entry["modality"], "reader": "usb"}
    entry = _without_annotations(entry)
    if "path" in section:  # a copy of the unpacked files
        entry.pop("downloads", None)
    # The study's `sample` and `expected` replace the catalogue's, instead of merging key by key.
    return merge([entry, section]) | {k: section[k] for k in ("sample", "expected") if k in section}


def dataset_defaults(section: Tree) -> Tree:
    """The settings that suit a catalogue dataset, such as not mirroring digits."""
    return {} if "reader" in section else layer_in("dataset", section, "defaults")


def backbone(section: Tree, from_plugins: Mapping[str, str]) -> BackboneSpec:
    """A plug-in's or the catalogue's backbone, a Hub repository, or one that the study defines."""
    name = name_in(section, "backbone")
    entry: Tree
    if name in from_plugins:
        entry = {"family": "plugin", "plugin": from_plugins[name]}
    elif name in entries("backbones"):
        entry = _without_annotations(entries("backbones")[name])
    elif "/" in name:
        family = "timm" if name.startswith("timm/") else "transformers"
        entry = {"family": family, "weights": {"repository": name}}
    elif "family" in section:
        entry = {}
    else:
        raise unknown("backbone", name, [*entries("backbones"), *from_plugins])
    if isinstance(section.get("weights"), dict) and section["weights"].keys() - {"revision"}:
        entry.pop("weights", None)
    settings = merge([entry, section])
    return look_up("backbone family", str(settings["family"]), FAMILIES).parse(settings, "backbone")


def layer_in(kind: str, section: Tree, key: str) -> Tree:
    """The layer under `key` in the catalogue entry of a dataset or backbone; empty if none."""
    entry = entries(f"{kind}s").get(name_in(section, kind), {})
    return Layer.parse(entry.get(key, {})).tree()


def name_in(section: Tree, kind: str) -> str:
    if "name" not in section:
        raise UserError(f"name a `{kind}`; `semibench list {kind}s` shows the catalogue")
    return str(section["name"])


def _without_annotations(entry: Tree) -> Tree:
    return {key: value for key, value in entry.items() if key not in ANNOTATIONS}

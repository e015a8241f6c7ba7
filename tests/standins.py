"""A copy of `config/` in which every dataset and model is tiny and lies on a loopback server."""

import json
import shutil

import timm
import torch

import natives
from semibench.common.installation import CONFIG
from semibench.study.layers import read_yaml

TINY_VIT = {"embed_dim": 8, "depth": 1, "num_heads": 2}
# Label budgets that the generated datasets can fill.
LABELS = {
    "cifar10": [10, 20],
    "cifar100": [6, 12],
    "svhn": [10, 20],
    "stl10": [3, 6],
    "eurosat": [3, 6],
    "tissuemnist": [3, 6],
    "semi_aves": 6,
    "imagenet": [3, 6],
    "imdb": [2, 4],
    "ag_news": [4, 8],
    "amazon_review": [5, 10],
    "yahoo_answers": [10, 20],
    "yelp_review": [5, 10],
    "gtzan": [2, 4],
    "urbansound8k": [10, 20],
    "keyword_spotting": [10, 20],
    "esc50": [50, 100],
    "fsdnoisy18k": 6,
}
# The same for what study files state themselves.
NUMBERS = {
    "labels: 400\n": "labels: 6\n",
    "labels: 2400": "labels: 12",
    "[250, 500, 1000, 2000, 4000, 8000]": "[10, 20, 40]",
    "[10000, 20000, 40000, 80000, 160000, 320000, 531131]": "[10, 20, 40]",
    "[100, 200, 500, 1000]": "[2, 5, 15]",
    "[0, 125, 1000]": "[0, 2, 5]",
}
SHRINKING = [
    f"{section}training.{key}"
    for section in ("", "pretraining.")
    for key in ("steps=2", "labelled_batch=4", "unlabelled_batch=4", "evaluations=2")
] + ["audio.seconds=0.15", "execution.translation_shards=2", "execution.device=cpu"]


def edit(file, change):
    content = json.loads(json.dumps(read_yaml(file)))  # without YAML's shared anchors
    change(content)
    file.write_text(json.dumps(content))


def write_config(folder, server, samples, translator):
    shutil.copytree(CONFIG, folder)

    def datasets(entries):
        for name, entry in entries.items():
            if "downloads" in entry:
                entry |= natives.publish(name, server.folder, server.url)[1]
                if entry["modality"] == "text":
                    entry["sample"] = {"train": 4, "validation": 2}

    def backbones(entries):
        for name, entry in entries.items():
            _shrink(name, entry, server, samples)

    def protocol(settings):
        for name, task in settings["per_dataset"].items():
            task["labels"] = LABELS.get(name, "all")
            if task.get("split", {}).get("validation"):
                task["split"]["validation"] = 30
        if "per_modality" in settings:
            routes = {"routes": [[translator] * 2] * 2, "max_tokens": 8}
            settings["per_modality"]["text"]["back_translation"] |= routes

    for file in (folder / "datasets").iterdir():
        edit(file, datasets)
    edit(folder / "backbones.yaml", backbones)
    for name in ("usb", "classic", "oliver"):
        edit(folder / "protocols" / f"{name}.yaml", protocol)
    for file in (folder / "studies").iterdir():
        text = file.read_text()
        for published, tiny in NUMBERS.items():
            text = text.replace(published, tiny)
        file.write_text(text)


def _shrink(name, entry, server, samples):
    if entry["family"] == "wrn":
        entry |= {"depth": 13 if "stages" in entry else 10, "width": 1}
    elif entry["family"] == "shake_shake":
        entry |= {"depth": 8, "width": 4}
    elif entry["family"] == "transformers":
        local = "wav2vec2" if name in ("wav2vec2_base", "hubert_base") else "bert"
        entry["weights"] = {"path": str(samples / local)}
    elif name == "swin_small":
        shape = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1]}
        model = timm.create_model("swin_small_patch4_window7_224.ms_in1k", **shape)
        timm.models._hub.save_for_hf(model, server.folder / "swin", safe_serialization=True)
        entry |= {"weights": {"path": str(server.folder / "swin")}, "arguments": shape}
    elif name.startswith("vit"):
        entry["arguments"] |= TINY_VIT
        if "weights" in entry:
            side = 32 if entry["image_size"] == 32 else 224
            model = timm.create_model(entry["architecture"], img_size=side, **entry["arguments"])
            torch.save({"model": model.state_dict()}, server.folder / f"{name}.pth")
            entry["weights"] = {"download": {"url": f"{server.url}/{name}.pth"}}


def hand_over(server, workspace):
    """Put in place what users fetch by hand."""
    for name in ("imagenet", "imagenet32", "semi_aves"):
        shutil.copytree(server.folder / name, workspace.raw(name))

"""The settings on which both libraries are timed, and the data that both get."""

import argparse
import io
import json
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

CLASSES = 10
EXAMPLES = {"image": 5000, "text": 2000, "audio": 600}
# The peer loads these names, and finds folders of that name first.
MODELS = {"text": "bert-base-uncased", "audio": "facebook/wav2vec2-base-960h"}
WORDS = ["the", "of", "new", "said", "market", "team", "company", "world", "year", "oil", "week"]


class OutOfSteps(Exception):  # noqa: N818
    """Ends a library's training from within its loop."""


@dataclass(frozen=True)
class Workload:
    modality: str
    backbone: str | dict[str, object]
    peer_backbone: str
    labelled_batch: int
    unlabelled_batch: int
    optimiser: str
    learning_rate: float
    layer_decay: float
    ema: float
    # Processes that load data in the peer's shipped configuration.
    peer_workers: int
    algorithm: str = "fixmatch"
    labels: int = 400
    steps: int = 20_480
    seed: int = 0
    # An untrained model is never confident, and semibench skips rows that do not count. So the
    # threshold is 0, and this share of the rows is masked. `None` keeps the usual threshold.
    masked: float | None = 0.0
    compile: bool = False
    cuda_graphs: bool = True
    # An .npz file of real images, in place of generated ones.
    images: str | None = None


# USB's recipes for CIFAR-100, AG News and Keyword Spotting, and the classic one at two batch sizes.
WORKLOADS = {
    "vit_small_patch2_32": Workload(
        "image",
        "vit_small_patch2_32_scratch",
        "vit_small_patch2_32",
        8,
        8,
        "AdamW",
        5e-4,
        0.5,
        0,
        4,
    ),
    "bert_base": Workload(
        "text", "bert_base_uncased", "bert_base_uncased", 8, 8, "AdamW", 5e-5, 0.65, 0, 4
    ),
    "wav2vec2_base": Workload(
        "audio", "wav2vec2_base", "wave2vecv2_base", 8, 8, "AdamW", 5e-5, 0.75, 0, 4
    ),
    "wrn_28_2": Workload("image", "wrn_28_2", "wrn_28_2", 32, 64, "SGD", 0.03, 1, 0.999, 1),
    "wrn_28_2_classic": Workload(
        "image", "wrn_28_2", "wrn_28_2", 64, 448, "SGD", 0.03, 1, 0.999, 1
    ),
}


def add_workloads_argument(parser: argparse.ArgumentParser) -> None:
    def known(name: str) -> str:
        if name not in WORKLOADS:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(WORKLOADS)}")
        return name

    parser.add_argument("workloads", nargs="*", type=known, help=f"any of {', '.join(WORKLOADS)}")


def images_and_labels(workload: Workload, train: bool) -> tuple[NDArray[np.uint8], list[int]]:
    """[N, 32, 32, 3]. Noise will do for timing: a step's cost does not depend on the pictures."""
    if workload.images:
        part = "train" if train else "test"
        with np.load(workload.images) as arrays:
            return arrays[f"{part}_images"], arrays[f"{part}_labels"].tolist()
    count = EXAMPLES["image"] if train else 10 * CLASSES
    images = np.random.default_rng(train).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
    return images, [row % CLASSES for row in range(count)]


def write_bundle(modality: str, folder: Path) -> None:
    """Texts as long as AG News's, with two paraphrases, or clips of 1 s, as USB stores them."""
    generator = np.random.default_rng(0)

    def example() -> dict[str, object]:
        if modality == "audio":
            np.save(stream := io.BytesIO(), generator.normal(0, 0.1, 16_000).astype(np.float32))
            return {"wav": stream.getvalue()}
        length = round(generator.lognormal(np.log(48), 0.32))
        return {k: " ".join(generator.choice(WORDS, length)) for k in ("ori", "aug_0", "aug_1")}

    folder.mkdir(parents=True)
    for part, count in (("train", EXAMPLES[modality]), ("dev", CLASSES), ("test", CLASSES)):
        rows = {str(row): example() | {"label": row % CLASSES} for row in range(count)}
        if modality == "audio":
            (folder / f"{part}.pkl").write_bytes(pickle.dumps(rows))
        else:
            (folder / f"{part}.json").write_text(json.dumps(rows))


def write_model(modality: str, folder: Path) -> None:
    """The real architecture with random weights, which costs the same and needs no network."""
    import transformers

    transformers.logging.disable_progress_bar()
    if modality == "text":
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
        reader = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
        model = transformers.BertModel(transformers.BertConfig())
    else:
        reader = transformers.Wav2Vec2FeatureExtractor()
        model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(feat_proj_dropout=0.1))
    for each in (reader, model):
        each.save_pretrained(folder)

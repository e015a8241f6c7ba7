"""Small data and models of every modality, in real formats, made once for all tests."""

import contextlib
import functools
import http.server
import json
import os
import string
import sys
import threading
import types
from unittest import mock

import hypothesis
import numpy as np
import pytest
import soundfile
import threadpoolctl
import torch
from PIL import Image

from semibench.study.workspace import Workspace

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None
)
hypothesis.settings.load_profile("seeded")
os.environ.pop("MLFLOW_TRACKING_URI", None)
# Tests run side by side, and threads that spin while they wait for a core would slow them tenfold.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
torch.set_num_threads(1)
threadpoolctl.threadpool_limits(1)


def pytest_addoption(parser):
    parser.addoption("--time-slots", type=int, default=1, help="How often a job is requeued.")
    parser.addoption("--kills", type=int, default=8, help="How often the workflow is killed.")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Plug-ins are copied to the user's cache. Hub models stay where they are."""
    home = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111
    os.environ.setdefault("HF_HOME", f"{home}/huggingface")
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


CLASSES = ("cat", "dog", "owl")
PER_CLASS = 16


def write_images(folder):
    generator = np.random.default_rng(0)
    for number, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for index in range(PER_CLASS):
            pixels = generator.integers(0, 100, (16, 16, 3), dtype=np.uint8)
            pixels[..., number] += 150
            Image.fromarray(pixels).save(folder / name / f"{index}.png")


def write_texts(file):
    generator = np.random.default_rng(0)
    lines = ["text,label,german,russian"]
    for number, name in enumerate(CLASSES):
        letters = list(string.ascii_lowercase[8 * number : 8 * number + 8])
        for _ in range(PER_CLASS):
            words = generator.choice(letters, generator.integers(5, 14))
            original = " ".join(words)
            lines.append(f"{original},{name},y {original},z {original}")
    file.write_text("\n".join(lines))


def write_clips(folder):
    generator = np.random.default_rng(0)
    for number, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for index in range(PER_CLASS):
            time = np.arange(generator.integers(500, 2500)) / 8000
            wave = 0.5 * np.sin(2 * np.pi * 300 * (number + 1) * time)
            wave += generator.normal(0, 0.02, len(time))
            soundfile.write(folder / name / f"{index}.wav", wave, 8000)


def write_models(folder):
    import transformers

    torch.manual_seed(0)
    size = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    size["intermediate_size"] = 32
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "bert")
    config = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=32, **size)
    transformers.BertModel(config).save_pretrained(folder / "bert")

    config = transformers.Wav2Vec2Config(
        conv_dim=(8, 8, 8),
        conv_stride=(5, 4, 4),
        conv_kernel=(10, 4, 4),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        **size,
    )
    transformers.Wav2Vec2Model(config).save_pretrained(folder / "wav2vec2")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder / "wav2vec2")

    config = transformers.ViTConfig(image_size=32, patch_size=8, **size)
    transformers.ViTModel(config).save_pretrained(folder / "vit")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder / "vit")


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_images(folder / "images")
    write_texts(folder / "texts.csv")
    write_clips(folder / "clips")
    write_models(folder)
    return folder


@pytest.fixture(scope="session")
def tasks(samples):
    """The `dataset` and `backbone` of a study, for each kind of data and model."""

    def local(name):
        return {"name": name, "family": "transformers", "weights": {"path": str(samples / name)}}

    def dataset(modality, reader, path, **more):
        path = str(samples / path)
        return {"name": f"{modality}s", "modality": modality, "reader": reader, "path": path} | more

    images = dataset("image", "folder", "images")
    tiny_vit = {"patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2, "drop_path_rate": 0.2}
    timm = {"name": "tiny", "family": "timm", "architecture": "vit_tiny_patch16_224"}
    return {
        "features": {"dataset": "two_moons", "backbone": {"name": "mlp", "width": 16}},
        "image": {"dataset": images, "backbone": {"name": "convnet", "width": 4}},
        "wrn": {"dataset": images, "backbone": {"name": "wrn_28_2", "depth": 10, "width": 1}},
        "timm": {"dataset": images, "backbone": timm | {"arguments": tiny_vit}},
        "vit": {"dataset": images, "backbone": local("vit")},
        "text": {
            "dataset": dataset("text", "table", "texts.csv", table={"input": "text"}),
            "backbone": local("bert"),
        },
        "audio": {
            "dataset": dataset("audio", "folder", "clips"),
            "backbone": local("wav2vec2"),
            "audio": {"seconds": 0.15},
        },
    }


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "work space")


@pytest.fixture
def write_study(tmp_path, tasks):
    """Writes a study of a few steps on one of `tasks`, and returns its file's name."""

    def write(task="features", **changes):
        study = {
            "protocol": "scratch",
            "labels": 6,
            "algorithms": ["fixmatch"],
            "seeds": [0],
            "training": {
                "steps": 8,
                "labelled_batch": 4,
                "unlabelled_batch": 6,
                "evaluations": 2,
                "warm_up": 0,
                "precision": "float32",
            },
            "execution": {"device": "cpu"},
        }
        file = tmp_path / "study.yaml"
        file.write_text(json.dumps(study | tasks[task] | changes))
        return str(file)

    return write


@pytest.fixture
def semibench(capsys):
    """Runs a command in this process, checks its exit status, and returns all that it printed.

    A new process takes seconds to import torch. Use `helpers.python` where that is the point.
    """
    from semibench.cli import main

    def run(*arguments, cwd=".", status=0):
        capsys.readouterr()
        with (
            contextlib.chdir(cwd),
            mock.patch.object(sys, "argv", ["semibench", *map(str, arguments)]),
            pytest.raises(SystemExit) as exited,
        ):
            main()
        printed, code = "".join(capsys.readouterr()), exited.value.code or 0
        if isinstance(code, str):  # Python prints such a message, and exits with 1
            printed, code = f"{printed}{code}\n", 1
        assert code == status, printed
        return printed

    return run


@pytest.fixture
def server(tmp_path):
    """Serves a new folder on the loopback interface."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield types.SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{running.server_port}")
        running.shutdown()

"""`semibench compare` and `predict`, from the command to the files."""

import json
import shutil
import struct
import zlib

import numpy as np
import pytest
import safetensors.torch
import soundfile
from PIL import Image
from sklearn.datasets import make_moons

from helpers import python, read_csv
from semibench import SemiSupervisedClassifier
from semibench.cli import app
from semibench.common.errors import UserError
from semibench.common.files import SEAL, file_digest, file_digests, write_json, write_text
from semibench.compare.candidates import Candidate
from semibench.compare.output_folder import check_own, staged
from semibench.compare.verdict import HeldOutPredictions
from semibench.training.extractor import CHUNK

QUICK = ("--steps=3", "--algorithm=fixmatch")


@pytest.fixture(autouse=True)
def one_round_of_folds(monkeypatch):
    """test_verdict.py has the repeats, which here would only triple the time."""
    monkeypatch.setattr("semibench.compare.folds.MOST_REPEATS", 1)


def run(*words):
    app(list(map(str, words)), standalone_mode=False)


def verdict_in(folder):
    return json.loads((folder / "verdict.json").read_text())


def digests(folder):
    return {file: file_digest(file) for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def own(samples, tmp_path):
    """A user's copy of the samples with four labels a class, and the backbone to go with it."""

    def make(modality):
        if modality == "text":
            lines = [
                line.split(",")[:2] for line in (samples / "texts.csv").read_text().split("\n")
            ]
            rows = [f"{t},{label * (n % 16 < 4)}" for n, (t, label) in enumerate(lines[1:])]
            (tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]))
            return tmp_path / "texts.csv", f"--backbone={samples / 'bert'}"
        origin, backbone = {"image": ("images", "vit"), "audio": ("clips", "wav2vec2")}[modality]
        folder = shutil.copytree(samples / origin, tmp_path / "my données")
        for file in [each for each in folder.glob("*/*") if int(each.stem) >= 4]:
            file.rename(folder / f"{file.parent.name} {file.name}")
        return folder, f"--backbone={samples / backbone}"

    return make


@pytest.fixture
def moons(tmp_path):
    def write(name="moons.csv", labelled=12, seed=0, names=("=upper()", "<b>lower</b>")):
        points, labels = make_moons(300, noise=0.06, random_state=seed)
        rows = [
            f"{x:.4f},{y:.4f},{names[label] * (number < labelled)}"
            for number, ((x, y), label) in enumerate(zip(points, labels, strict=True))
        ]
        (tmp_path / name).write_text("\n".join(["x,y,label", *rows]))
        return tmp_path / name

    return write


@pytest.mark.parametrize("modality", ["image", "text", "audio"])
def test_the_model_reproduces_its_predictions(own, tmp_path, modality):
    (data, backbone), out = own(modality), tmp_path / "out"
    before = digests(tmp_path)
    run("compare", data, "-o", out, backbone, *QUICK)
    assert before.items() <= digests(tmp_path).items()
    assert verdict_in(out)["classes"] == {"cat": 4, "dog": 4, "owl": 4}
    rows = read_csv(out / "predictions.csv")
    assert len(rows) == 48
    if modality == "image":
        assert [row["id"] for row in rows] == sorted(row["id"] for row in rows)
        assert all(row["id"].startswith(row["label"]) for row in rows)
    assert {file.suffix for file in (out / "model").rglob("*.*")} == {".json", ".safetensors"}

    check_own(out)
    moved = (out / "model").rename(tmp_path / "elsewhere")
    check_own(out)
    run("predict", moved, data, "-o", tmp_path / "again.csv")
    assert read_csv(tmp_path / "again.csv") == rows

    weights = moved / "backbone/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"edit")
    with pytest.raises(UserError, match="is damaged"):
        SemiSupervisedClassifier.load(moved)


def test_a_model_needs_neither_its_origin_nor_a_network(own, samples, tmp_path, monkeypatch):
    data, backbone = own("text")[0], shutil.copytree(samples / "bert", tmp_path / "bert")
    run("compare", data, "-o", tmp_path / "out", f"--backbone={backbone}", *QUICK)
    shutil.rmtree(backbone)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    python("semibench", "predict", "out/model", data, "-o", "again.csv", cwd=tmp_path)
    assert read_csv(tmp_path / "again.csv") == read_csv(tmp_path / "out/predictions.csv")
    assert str(tmp_path) not in (tmp_path / "out/model/model.json").read_text()


@pytest.mark.parametrize("depth", ["lora", "full"])
def test_a_tuned_model_is_saved_with_what_it_learnt(own, tmp_path, monkeypatch, depth):
    (data, backbone), tuned = own("text"), Candidate("fixmatch", depth)
    monkeypatch.setattr(
        HeldOutPredictions, "best", lambda _, rivals, default: tuned if tuned in rivals else default
    )
    monkeypatch.setattr("semibench.compare.verdict.Gain.margin", lambda *_: 100)
    run("compare", data, "-o", tmp_path / "out", backbone, f"--depth={depth}", *QUICK)
    assert verdict_in(tmp_path / "out")["recommended"] == f"fixmatch ({depth})"
    run("predict", tmp_path / "out", data, "-o", tmp_path / "again.csv")
    assert read_csv(tmp_path / "again.csv") == read_csv(tmp_path / "out/predictions.csv")

    loaded = SemiSupervisedClassifier.load(tmp_path / "out/model").model_.extractor.encoder
    saved = (tmp_path / "out/model/learnt.safetensors").stat().st_size
    assert saved > 10_000
    assert depth == "full" or any(w.any() for n, w in loaded.named_parameters() if "lora_B" in n)

    # As if a later version of a library had renamed a weight.
    model = tmp_path / "out/model"
    tensors = safetensors.torch.load((model / "learnt.safetensors").read_bytes())
    del tensors[max(name for name in tensors if name.startswith("encoder."))]
    safetensors.torch.save_file(tensors, model / "learnt.safetensors")
    write_json(model / SEAL, file_digests(model))
    with pytest.raises(UserError, match="1 weights are missing"):
        SemiSupervisedClassifier.load(model)


PLUGIN = """
from torch import nn
from semibench.algorithms.fixmatch import FixMatch

class Contrary(FixMatch):
    name = "contrary"

    def labelled_loss(self, step):
        return -super().labelled_loss(step)
"""


def test_a_plugin_competes_and_its_model_needs_no_code(moons, tmp_path, monkeypatch):
    plugin, out = tmp_path / "mine.py", tmp_path / "out"
    plugin.write_text(PLUGIN)
    monkeypatch.setattr("semibench.compare.candidates.USUAL_ALGORITHMS", ("fixmatch",))
    run("compare", moons(), "-o", out, "--steps=30", "--plugin", plugin)
    errors = verdict_in(out)["errors"]
    assert errors["contrary"] > 60 > 30 > errors["fixmatch"]

    monkeypatch.setattr(
        HeldOutPredictions, "best", lambda _, rivals, default: rivals[-1] if rivals[1:] else default
    )
    monkeypatch.setattr("semibench.compare.verdict.Gain.margin", lambda *_: 100)
    run(
        "compare",
        moons(),
        "-o",
        out,
        "--overwrite",
        "--steps=3",
        "--plugin",
        plugin,
        "--algorithm=contrary",
    )
    assert verdict_in(out)["recommended"] == "contrary"
    assert "fixmatch" not in verdict_in(out)["errors"]
    monkeypatch.setattr("semibench.study.plugins._loaded", {})
    run("predict", out, moons(), "-o", tmp_path / "again.csv")
    assert read_csv(tmp_path / "again.csv") == read_csv(out / "predictions.csv")


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("def update(self, *_): 1 / 0", r"contrary failed: ZeroDivisionError.*mine.py, line 11"),
        (
            "def attach(self, n): n.classifier = nn.Sequential(nn.Hardshrink(0.9), n.classifier)",
            "not linear",
        ),
    ],
)
def test_a_plugin_that_cannot_compete_is_told_why(moons, tmp_path, addition, message):
    (tmp_path / "mine.py").write_text(f"{PLUGIN}\n    {addition}\n")
    with pytest.raises(UserError, match=message):
        run(
            "compare",
            moons(),
            "-o",
            tmp_path / "out",
            "--plugin",
            tmp_path / "mine.py",
            "--steps=9",
            "--algorithm=contrary",
        )


def test_a_test_set_decides_and_names_stay_text(moons, tmp_path):
    out = tmp_path / "out"
    run("compare", moons(), "-o", out, "--test", moons("test.csv", 300, seed=1), *QUICK)
    verdict = verdict_in(out)
    assert (verdict["judged_on"], verdict["recommended"]) == ("test", "ensemble")
    assert verdict["gain"] == pytest.approx(
        verdict["errors"]["linear_probe"] - verdict["errors"]["ensemble"], abs=0.02
    )
    assert {row["label"] for row in read_csv(out / "predictions.csv")} == {
        "'=upper()",
        "<b>lower</b>",
    }
    assert "<b>lower" not in (out / "report.html").read_text()

    swapped = moons("swapped.csv", 300, seed=1, names=("<b>lower</b>", "=upper()"))
    run("compare", moons(), "-o", tmp_path / "other", "--test", swapped, *QUICK)
    assert read_csv(tmp_path / "other/predictions.csv") == read_csv(out / "predictions.csv")
    with pytest.raises(UserError, match="no labelled examples that the training data lacks"):
        run("compare", moons(), "-o", tmp_path / "third", "--test", moons(), *QUICK)


def test_a_folders_test_part_is_judged_on_and_never_learnt_from(own, tmp_path):
    data, backbone = own("image")
    (tmp_path / "parts").mkdir()
    data = data.rename(tmp_path / "parts/train")
    run("compare", data, "-o", tmp_path / "without", backbone, *QUICK)
    for number, name in enumerate(["cat", "dog", "owl"]):
        (data.parent / "test" / name).mkdir(parents=True)
        Image.new("RGB", (16, 16), tuple(200 * (at == number) for at in range(3))).save(
            data.parent / "test" / name / "0.png"
        )
    run("compare", data.parent, "-o", tmp_path / "with", backbone, *QUICK)
    assert verdict_in(tmp_path / "with")["judged_on"] == "test"
    first, second = (
        safetensors.torch.load_file(tmp_path / each / "model/learnt.safetensors")["head.weight"]
        for each in ("with", "without")
    )
    assert first.numpy() == pytest.approx(second.numpy(), abs=1e-3)


def test_copies_are_reported_however_they_were_saved(own, tmp_path):
    data, backbone = own("image")
    Image.open(data / "cat/0.png").convert("RGBA").save(data / "dog/COPY.TIFF")
    run("compare", data, "-o", tmp_path / "out", backbone, *QUICK)
    first = [row["id"] for row in read_csv(tmp_path / "out/duplicates.csv") if row["set"] == "1"]
    assert {"cat/0.png", "dog/COPY.TIFF"} <= set(first)
    assert "different labels" in verdict_in(tmp_path / "out")["warnings"][0]


def test_every_unusable_file_is_named_before_anything_is_written(own, tmp_path):
    data, backbone = own("image")
    (data / "cat/cut.png").write_bytes((data / "cat/0.png").read_bytes()[:60])
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0)
    png = bytearray((data / "cat/0.png").read_bytes())
    png[12:33] = header + struct.pack(">I", zlib.crc32(header))
    (data / "bomb.png").write_bytes(png)
    with pytest.raises(
        UserError, match=r"2 files are unusable.*bomb\.png.*exceeds limit.*cut\.png"
    ):
        run("compare", data, "-o", tmp_path / "out", backbone)
    assert not (tmp_path / "out").exists()


def test_a_clip_of_hours_is_refused_by_its_header(own, tmp_path):
    data, backbone = own("audio")
    soundfile.write(data / "long.flac", np.zeros(36_000 * 100, "i2"), 100)
    with pytest.raises(UserError, match=r"long\.flac.*600 s"):
        run("compare", data, "-o", tmp_path / "out", backbone)


def test_nothing_is_overwritten_unasked(moons, tmp_path):
    data, out = moons(), tmp_path / "out"
    run("compare", data, "-o", out, *QUICK)
    (out / "notes.md").write_text("mine")
    before = digests(tmp_path)
    for words, message in [
        (["compare", data, "-o", out], "--overwrite"),
        (["predict", out / "model", data, "-o", out / "predictions.csv"], "--overwrite"),
        (["predict", out / "model", data, "-o", data, "--overwrite"], "would replace"),
        (["compare", data, "-o", out, "--overwrite", "--algorithm=fixmach"], "fixmatch"),
        (["compare", data, "-o", out, "--overwrite", "--depth=lora"], "no backbone"),
        (["predict", tmp_path, data, "-o", tmp_path / "p.csv"], "not a model"),
    ]:
        with pytest.raises(UserError, match=message):
            run(*words)
    assert digests(tmp_path) == before

    run("compare", moons(names="ab"), "-o", out, "--overwrite", *QUICK)
    assert list(verdict_in(out)["classes"]) == ["a", "b"]
    assert (out / "notes.md").read_text() == "mine"
    (tmp_path / "model").mkdir()
    with pytest.raises(UserError, match="in the way"):
        run("compare", data, "-o", tmp_path, "--overwrite")


@pytest.mark.parametrize(
    ("after_a_comparison", "name"),
    [
        (False, "model/model.json"),
        (False, "model"),
        (False, "predictions.csv"),
        (False, "verdict.json"),
        (True, "model/notes.txt"),
        (True, "model/.git/HEAD"),
    ],
)
def test_overwriting_spares_what_semibench_did_not_write(moons, tmp_path, after_a_comparison, name):
    data, out = moons(), tmp_path / "out"
    if after_a_comparison:
        run("compare", data, "-o", out, *QUICK)
    write_text(out / name, '{"format": "layers-model"}')
    before = digests(out)
    with pytest.raises(UserError, match="is in the way, and semibench did not write it"):
        run("compare", data, "-o", out, "--overwrite", *QUICK)
    assert digests(out) == before


def test_a_file_that_gets_in_the_way_meanwhile_costs_no_results(tmp_path):
    with pytest.raises(UserError, match="The new results are in"), staged(tmp_path) as folder:  # noqa: PT012
        write_text(folder / "verdict.json", "new")
        write_text(tmp_path / "model/notes.txt", "mine")
    assert sorted(file.read_text() for file in digests(tmp_path)) == ["mine", "new"]


def test_predict_streams_and_leaves_no_half_file(moons, tmp_path, monkeypatch):
    run("compare", moons(), "-o", tmp_path / "out", *QUICK)
    monkeypatch.setitem(CHUNK, "features", 2)
    new = tmp_path / "new.csv"
    new.write_text("note,y,x\na,1,0\nb,,\nc,-0.5,1\nd,1,0\n")
    run("predict", tmp_path / "out/model", new, "-o", tmp_path / "p.csv")
    labels = [row["label"] for row in read_csv(tmp_path / "p.csv")]
    assert labels == ["'=upper()", "", "<b>lower</b>", "'=upper()"]

    new.write_text(new.read_text() + "e,one,0\n")
    with pytest.raises(UserError, match="line 6"):
        run("predict", tmp_path / "out/model", new, "-o", tmp_path / "q.csv")
    assert not list(tmp_path.glob("*q.csv*"))


@pytest.mark.browser
def test_the_report_shows_names_as_text_and_its_pictures(own, tmp_path):
    from playwright.sync_api import sync_playwright

    data, backbone = own("image")
    name = "<img src=x onerror=alert(1)>"
    (data / "cat").rename(data / name)
    run("compare", data, "-o", tmp_path / "out", backbone, *QUICK)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "out/report.html").as_uri())
        assert name in page.inner_text("body")
        widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    assert len(widths) > 10
    assert all(widths)


@pytest.mark.hub
def test_the_default_backbone_tells_topics_apart(tmp_path):
    topics = {
        "food": ["soup", "bread", "pasta", "cheese", "salad", "pizza", "rice", "cake"],
        "sport": ["tennis", "football", "rugby", "golf", "hockey", "boxing", "cricket", "rowing"],
    }
    rows = [f"I like {w},{t * (n < 3)}" for t, words in topics.items() for n, w in enumerate(words)]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))
    run("compare", tmp_path / "a.csv", "-o", tmp_path / "out", *QUICK)
    labels = [row["label"] for row in read_csv(tmp_path / "out/predictions.csv")]
    assert labels == 8 * ["food"] + 8 * ["sport"]


def test_groups_stay_apart_even_where_their_rows_are_equal(tmp_path):
    def write(name, patients):
        rows = [
            f"{n % 3},{n % 2},p{who},{'ab'[n % 2] * (n < 4)}" for who in patients for n in range(6)
        ]
        (tmp_path / name).write_text("\n".join(["q1,q2,patient,label", *rows, "5,1,,"]))
        return tmp_path / name

    data = write("a.csv", range(10))
    run("compare", data, "-o", tmp_path / "out", "--group=patient", *QUICK)
    assert verdict_in(tmp_path / "out")["errors"]["linear_probe"] == 0

    (tmp_path / "t.csv").write_text("q1,q2,patient,label\n7,0,p1,a\n8,1,p2,b\n9,1,new,b\n")
    with pytest.raises(UserError, match="whose group it lacks"):
        run("compare", data, "-o", tmp_path / "o", "--group=patient", "--test", tmp_path / "t.csv")

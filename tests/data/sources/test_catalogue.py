"""Every dataset of the catalogue, from a loopback server to a trained step."""

import io
import shutil
import tarfile
from collections import Counter

import numpy as np
import pytest
import torchvision
from PIL import Image

import natives
from helpers import prepared, read_csv
from pending_jobs import worked_off
from semibench.common.errors import UserError
from semibench.common.files import sealed_digest
from semibench.common.installation import ROOT
from semibench.data.examples import Part
from semibench.data.prepare import prepare
from semibench.data.splits import Split
from semibench.data.store import Column, Store, read_truth
from semibench.study import catalogue
from semibench.study.settings.dataset import DatasetSpec
from semibench.workflow.planning import make_plan


@pytest.fixture
def native_study(write_study, server, workspace):
    """Publishes a dataset, and gives what it holds and a study of one step on it."""

    def publish(name, by_hand=True, **changes):
        held, entry = natives.publish(name, server.folder, server.url)
        for each in entry["downloads"]:
            if "manual" in each and by_hand:
                workspace.raw(name).mkdir(parents=True, exist_ok=True)
                shutil.move(server.folder / name / each["file"], workspace.raw(name))
        modality = catalogue.entries("datasets")[name]["modality"]
        training = {"steps": 1, "labelled_batch": 2, "unlabelled_batch": 2, "evaluations": 1}
        dataset = {"name": name} | entry | changes
        return held, write_study(modality, dataset=dataset, labels="all", training=training)

    return publish


def rows_of(folder):
    """The store's rows, in the form that the builders describe."""
    store, truth = Store.open(folder), read_truth(folder)
    manifest = store.manifest
    for row, (part, label) in enumerate(zip(truth.parts, truth.labels, strict=True)):
        values = np.asarray(store.inputs.row(row))
        if manifest.modality == "text":
            content = store.inputs.text(row)
        elif manifest.modality == "audio":
            content = np.abs(np.fft.rfft(values[:3200], 16_000)).argmax()
        elif manifest.compressed:
            content = np.asarray(Image.open(io.BytesIO(values)))
        else:
            content = np.moveaxis(values.reshape(manifest.shape), 0, 2)
        place = (
            ("unlabelled", None)
            if label < 0
            else (Part(part).name.lower(), manifest.classes[label])
        )
        yield *place, content


def alike(found, wanted):
    if isinstance(wanted, str):
        return found == wanted
    if isinstance(wanted, int):
        return abs(found - wanted) <= 3
    if found.shape != wanted.shape:
        if abs(found.shape[0] / found.shape[1] - wanted.shape[0] / wanted.shape[1]) > 0.01:
            return False
        wanted = np.asarray(Image.fromarray(wanted).resize(found.shape[1::-1]))
    return np.abs(found.astype(int) - wanted).mean() < 2


def test_the_catalogue_has_both_papers_datasets():
    assert len(natives.NAMES) == 21
    assert all(catalogue.entries("datasets")[name]["expected"] for name in natives.NAMES)
    for kind in ("datasets", "backbones"):
        page = (ROOT / "docs" / f"{kind}.md").read_text()
        assert [name for name in catalogue.entries(kind) if f"`{name}`" not in page] == []


@pytest.mark.parametrize("name", natives.NAMES)
def test_a_dataset_goes_from_download_to_a_trained_step(native_study, workspace, name):
    held, study = native_study(name)
    plan = worked_off(make_plan(study), workspace)
    ((key, run),) = plan.runs.items()
    assert workspace.run(key).result().selected_step == 1
    waiting = {}
    for part, label, content in held:
        waiting.setdefault((part, label), []).append(content)
    for part, label, content in rows_of(workspace.store(run.dataset)):
        candidates = waiting[part, label]
        del candidates[[alike(content, each) for each in candidates].index(True)]
    assert not any(waiting.values())


def store_of(study, workspace):
    (run,) = prepared(study, workspace).runs.values()
    return workspace.store(run.dataset), run


def unchecked(kind):
    """torchvision's reader, without its checksums of the real files."""
    return type(kind.__name__, (kind,), {"_check_integrity": lambda _: True})


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "svhn", "stl10", "fashion_mnist"])
def test_torchvision_reads_the_same_examples(native_study, server, workspace, monkeypatch, name):
    store, _ = store_of(native_study(name)[1], workspace)
    root, sets = server.folder / name, torchvision.datasets
    for file in root.glob("*.tar.gz"):
        shutil.unpack_archive(file, root, filter="data")
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)
    if name == "fashion_mnist":
        for file in root.glob("*.gz"):
            sets.utils.extract_archive(file, (root / "FashionMNIST/raw").mkdir(0o777, True, True))
            shutil.move(file.with_suffix(""), root / "FashionMNIST/raw")
    parts = {
        "cifar10": lambda: [unchecked(sets.CIFAR10)(root, train) for train in (True, False)],
        "cifar100": lambda: [unchecked(sets.CIFAR100)(root, train) for train in (True, False)],
        "svhn": lambda: [unchecked(sets.SVHN)(root, each) for each in ("train", "test", "extra")],
        "stl10": lambda: [unchecked(sets.STL10)(root, e) for e in ("train", "test", "unlabeled")],
        "fashion_mnist": lambda: [sets.FashionMNIST(root, train) for train in (True, False)],
    }[name]()
    theirs = [part[row] for part in parts for row in range(len(part))]
    assert read_truth(store).labels.tolist() == [label for _, label in theirs]
    for (*_, ours), (image, _) in zip(rows_of(store), theirs, strict=True):
        assert (ours == np.atleast_3d(image)).all()


def test_torchvision_labels_imagenet_alike(native_study, workspace, tmp_path, monkeypatch):
    store, _ = store_of(native_study("imagenet")[1], workspace)
    root = shutil.copytree(workspace.raw("imagenet"), tmp_path / "imagenet", symlinks=True)
    monkeypatch.setattr("torchvision.datasets.imagenet._verify_archive", lambda *_: None)
    theirs = {
        file.rpartition("/")[2]: label
        for part in ("train", "val")
        for file, label in torchvision.datasets.ImageNet(root, part).samples
    }
    names = [name.rpartition("/")[2] for name in Column.open(store, "names").texts()]
    assert dict(zip(names, read_truth(store).labels, strict=True)) == theirs


def test_imagenet_is_neither_unpacked_nor_stored_as_pixels(native_study, workspace):
    store, _ = store_of(native_study("imagenet")[1], workspace)
    assert all(file.is_symlink() for file in workspace.raw("imagenet").glob("unpacked-*/*"))
    assert (store / "inputs.bin").stat().st_size < 18 * 3 * 256**2 / 5


def test_no_recording_of_gtzan_is_on_two_sides(native_study, workspace):
    study = native_study("gtzan")[1]
    for overrides in ([], ["split.test=0.3", "split.validation=4"]):
        (run,) = prepared(study, workspace, *overrides).runs.values()
        store = workspace.store(run.dataset)
        split = Split.read(workspace.split(run.split), sealed_digest(store))
        names = np.array([name.partition("#")[0] for name in Column.open(store, "names").texts()])
        sides = [Counter(names[rows]) for rows in (split.labelled, split.validation, split.test)]
        assert all(set(side.values()) == {2} for side in sides)
        assert len(set().union(*sides)) == sum(map(len, sides))


@pytest.mark.parametrize("name", ["imagenet", "imagenet32", "semi_aves"])
def test_a_dataset_behind_a_login_says_what_to_fetch_and_where_to(native_study, workspace, name):
    with pytest.raises(UserError) as raised:
        prepared(native_study(name, by_hand=False)[1], workspace)
    for each in catalogue.entries("datasets")[name]["downloads"]:
        if "manual" in each:
            assert each["manual"] in str(raised.value)
            assert f"put it at {workspace.raw(name) / each['file']}" in str(raised.value)


def test_too_few_examples_leave_no_store(native_study, workspace):
    study = native_study("fsdd", expected={"train": 13, "test": 6})[1]
    with pytest.raises(UserError, match=r"should have 6 test, 13 train .* hold 6 test, 12 train"):
        prepared(study, workspace)
    assert not list(workspace.root.glob("data/prepared/[!.]*"))


def test_a_sample_is_balanced_seeded_and_nested(native_study, workspace):
    study, found = native_study("ag_news")[1], []
    for count in (2, 4):
        sample = f"dataset.sample={{train: {count}, validation: 1, test: 3}}"
        (dataset,) = prepared(study, workspace, sample).datasets.values()
        found.append(set(rows_of(workspace.store(dataset))))
        sizes = Counter((part, label) for part, label, _ in found[-1])
        assert Counter(sizes.values()) == {count: 4, 1: 4, 3: 4}
    assert found[0] < found[1]
    assert len({text for *_, text in found[1]}) == len(found[1])
    with pytest.raises(UserError, match=r"needs 7 train examples of each class .* has 6"):
        prepared(study, workspace, "dataset.sample={train: 6, validation: 1}")


def test_copies_across_the_parts_are_listed_and_by_default_not_trained_on(
    write_study, tasks, tmp_path, workspace, capsys
):
    long = "x " * 20
    (tmp_path / "train.csv").write_text(f"text,label\na,1\nb,2\n{long}c,1\nd,2\nonly {long}c,1\n")
    (tmp_path / "test.csv").write_text(f"text,label\ne,2\n{long}c,1\n")
    dataset = tasks["text"]["dataset"] | {"path": str(tmp_path), "training_tail": 5}
    study = write_study("text", dataset=dataset, labels=2)
    for overrides, pool in (([], {0, 1, 3, 4}), (["split.keep_copies=true"], {0, 1, 2, 3, 4})):
        (run,) = worked_off(make_plan(study, overrides), workspace).runs.values()
        store = workspace.store(run.dataset)
        assert set(Split.read(workspace.split(run.split), sealed_digest(store)).unlabelled) == pool
    assert read_csv(store / "copies.csv") == [{"test": "test:2", "train": "train:3"}]
    assert "warning: texts: 1 test examples are in the training data" in capsys.readouterr().out
    assert list(Store.open(store).inputs.texts())[2::4] == ["x x c", f"{long}c"]


def test_several_cores_prepare_the_same_store(tmp_path):
    for number in range(1100):
        (tmp_path / "in" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(natives.picture(4)).save(
            tmp_path / "in" / "ab"[number % 2] / f"{number}.png"
        )
    dataset = DatasetSpec(name="many", modality="image", reader="folder", path=".")
    for threads in (1, 2):
        prepare(dataset, tmp_path / "in", tmp_path / str(threads), threads)
    assert sealed_digest(tmp_path / "1") == sealed_digest(tmp_path / "2")
    (tmp_path / "in/b/1099.png").write_text("broken")
    with pytest.raises(UserError, match=r"cannot read .*1099\.png"):
        prepare(dataset.replace(image_size=4), tmp_path / "in", tmp_path / "3", threads=2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: data[:-1], "cannot reshape"), (lambda data: data[27648:], "14 images for 15")],
)
def test_a_damaged_array_is_named(tmp_path, damage, message):
    natives.stl10(tmp_path)
    with tarfile.open(tmp_path / "stl10_binary.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    file = tmp_path / "stl10_binary/test_X.bin"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UserError, match=rf"cannot read test_X\.bin .*{message}"):
        make_plan("quickstart", ["dataset=stl10", f"dataset.path={tmp_path}"])

"""Importing the preprocessed datasets that USB's authors distribute."""

import json
import shutil

import numpy as np
import pytest

import natives
from pending_jobs import worked_off
from semibench.common.errors import UserError
from semibench.data.store import Store
from semibench.workflow.planning import make_plan


@pytest.fixture
def bundle(tmp_path):
    folder = tmp_path / "usbdata"
    for name in ("aclImdb", "superbks", "fsdnoisy"):
        (folder / name).mkdir(parents=True)
    for stem in ("train", "dev", "test"):
        rows = {str(n): {"ori": f"{stem[:2]} {n}", "label": str(n % 2)} for n in range(12)}
        if stem == "train":
            rows = {k: row | {"aug_0": f"g {k}", "aug_1": f"r {k}"} for k, row in rows.items()}
        (folder / "aclImdb" / f"{stem}.json").write_text(json.dumps(rows))
    generator = np.random.default_rng(0)
    for name, stems in (("superbks", ["validation"]), ("fsdnoisy", ["dev", "ulb_train"])):
        for stem in ("train", "test", *stems):
            rows = [(np.int64(n % 2), generator.uniform(-1, 1, 900).astype("f4")) for n in range(4)]
            (folder / name / f"{stem}.pkl").write_bytes(natives.usb_pickle(rows))
    natives.cifar10(folder)
    shutil.unpack_archive(folder / "cifar-10-python.tar.gz", folder / "cifar10", filter="data")
    return folder


def test_usbs_bundle_is_imported_with_its_back_translations(bundle, write_study, workspace):
    routes = {"routes": [[{"repository": "never/fetched"}]]}
    study = write_study("text", dataset="imdb", usb_bundle=str(bundle), back_translation=routes)
    ((key, run),) = worked_off(make_plan(study), workspace).runs.items()
    assert workspace.run(key).result().strong_view == "back-translation"
    store = Store.open(workspace.store(run.dataset))
    assert store.manifest.counts == {"train": 12, "validation": 12, "test": 12}
    columns = [store.inputs, *store.back_translations]
    assert [column.text(10) for column in columns] == ["tr 10", "g 10", "r 10"]
    (bundle / "aclImdb/train.json").unlink()
    with pytest.raises(UserError, match=r"aclImdb has no train\.json"):
        make_plan(study)


@pytest.mark.parametrize(
    ("name", "task", "counts"),
    [
        ("keyword_spotting", "audio", {"train": 4, "validation": 4, "test": 4}),
        ("fsdnoisy18k", "audio", {"train": 4, "validation": 4, "test": 4, "unlabelled": 4}),
        ("cifar10", "image", {"train": 200, "test": 40}),
    ],
)
def test_the_bundles_audio_and_images_are_imported(
    bundle, write_study, workspace, name, task, counts
):
    dataset = {"name": name, "expected": counts}
    study = write_study(task, dataset=dataset, labels="all", usb_bundle=str(bundle))
    (run,) = worked_off(make_plan(study), workspace).runs.values()
    assert Store.open(workspace.store(run.dataset)).manifest.counts == counts

"""Reading ImageNet straight from its three archives, which are too large to unpack."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from scipy.io import loadmat

from semibench.common.errors import UserError
from semibench.data.examples import Example, Member, Part, locate


def read_imagenet(root: Path) -> Iterator[Example]:
    """Labels are WordNet ids. The official validation set is the test set."""
    train, test = (locate(root, f"ILSVRC2012_img_{name}.tar") for name in ("train", "val"))
    try:
        test_labels = _test_labels(locate(root, "ILSVRC2012_devkit_t12.tar.gz"))
        for inner in _members(train):
            label = PurePosixPath(inner.name).stem
            for image in _members(train, inner.offset):
                yield Example(f"train/{label}/{image.name}", Part.TRAIN, label, image)
        images = _members(test)
    except (tarfile.TarError, KeyError, EOFError) as error:
        raise UserError(f"cannot read ImageNet's archives in {root}: {error}") from None
    if len(images) != len(test_labels):
        raise UserError(f"{test} has {len(images)} images for {len(test_labels)} labels")
    for image, label in zip(images, test_labels, strict=True):
        yield Example(f"val/{image.name}", Part.TEST, label, image)


def _members(file: Path, start: int = 0) -> list[Member]:
    """The files, by name, of the tar archive that begins `start` bytes into `file`."""
    with file.open("rb") as stream:
        stream.seek(start)
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            entries = sorted((each for each in archive if each.isfile()), key=lambda e: e.name)
    return [Member(file, each.name, each.offset_data, each.size) for each in entries]


def _test_labels(devkit: Path) -> list[str]:
    """The devkit numbers classes in an order of its own, which `meta.mat` gives."""
    with tarfile.open(devkit) as archive:

        def content(name: str) -> bytes:
            stream = archive.extractfile(f"ILSVRC2012_devkit_t12/data/{name}")
            return stream.read() if stream else b""

        synsets = loadmat(io.BytesIO(content("meta.mat")), squeeze_me=True)["synsets"]
        numbers = content("ILSVRC2012_validation_ground_truth.txt").split()
    wordnet_ids = {int(each["ILSVRC2012_ID"]): str(each["WNID"]) for each in synsets}
    return [wordnet_ids[int(number)] for number in numbers]

"""Small generated copies of the catalogue's datasets, in their publishers' layouts, traps and all.

A builder writes the files that the publisher serves, and returns what they hold as a list of
(part, class, content), where content is an image [H, W, C], a text, or a tone's frequency.
"""

import csv
import gzip
import io
import itertools
import json
import pickle
import string
import struct
import tarfile
import zipfile
from collections import Counter

import numpy as np
import scipy.io
import soundfile
from PIL import Image

from semibench.common.files import file_digest
from semibench.study import catalogue

RESOURCE_FORK = b"\0\5\26\7 Mac OS X"
_serial = itertools.count()


def classes_of(name):
    return catalogue.entries("datasets")[name]["classes"]


def picture(height, width=None, channels=3):
    """Smooth enough to survive JPEG, and unlike its own mirror image or transpose."""
    corners = np.random.default_rng(next(_serial)).integers(0, 256, (3, 3, 3), dtype=np.uint8)
    image = Image.fromarray(corners).resize((width or height, height), Image.Resampling.BILINEAR)
    return np.asarray(image)[..., :channels]


def encoded(image, kind="JPEG", mode="RGB"):
    stream = io.BytesIO()
    Image.fromarray(image).convert(mode).save(stream, kind, quality=98, subsampling=0)
    return stream.getvalue()


def tone(number, rate, seconds=0.2, channels=1, subtype="PCM_16"):
    """A WAV file, and its frequency. The noise makes each one unlike the others."""
    frequency, time = 200 + 40 * number, np.arange(round(rate * seconds)) / rate
    noise = np.random.default_rng(next(_serial)).normal(0, 0.01, len(time))
    wave = 0.5 * np.sin(2 * np.pi * frequency * time) + noise
    stream = io.BytesIO()
    soundfile.write(stream, np.tile(wave[:, None], channels), rate, subtype, format="WAV")
    return stream.getvalue(), frequency


def sentence():
    return " ".join(np.random.default_rng(next(_serial)).choice(list("abcdefghijklmopqrstu"), 8))


def tar_bytes(members, mode="w:gz"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def write_zip(file, members):
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def npz_bytes(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def csv_bytes(rows, **options):
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n", **options).writerows(rows)
    return stream.getvalue().encode()


def images_of(held, part, names, per_class, side, channels=3):
    """Images [N, H, W, C] and their numbers from 0, which are also added to `held`."""
    numbers = np.tile(np.arange(len(names)), per_class)
    images = np.stack([picture(side, channels=channels) for _ in numbers])
    held += [(part, names[number], image) for number, image in zip(numbers, images, strict=True)]
    return images, numbers


def planar(images):
    return images.transpose(0, 3, 1, 2).reshape(len(images), -1)


def python2_pickle(batch):
    """Byte for byte as Python 2 wrote a dict of lists, strings and uint8 matrices."""

    def value(item):
        if isinstance(item, str | bytes):
            data = item.encode() if isinstance(item, str) else item
            return b"T" + struct.pack("<i", len(data)) + data
        if isinstance(item, int):
            return b"J" + struct.pack("<i", item)
        if isinstance(item, list):
            return b"](" + b"".join(map(value, item)) + b"e"
        empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R"
        kind = b"cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNN" + value(-1) * 2 + b"K\0tb"
        shape = b"".join(map(value, item.shape)) + b"\x86"
        return empty + b"(K\1" + shape + kind + b"\x89" + value(item.tobytes()) + b"tb"

    return b"\x80\2}(" + b"".join(value(k) + value(v) for k, v in batch.items()) + b"u."


def cifar10(folder):
    held, names = [], ["airplane", "automobile", "bird", "cat", "deer"]
    names += ["dog", "frog", "horse", "ship", "truck"]
    members = {"batches.meta": python2_pickle({"label_names": names})}
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        images, numbers = images_of(held, "test" if "test" in name else "train", names, 4, 32)
        members[name] = python2_pickle({"data": planar(images), "labels": numbers.tolist()})
    archive = tar_bytes({f"cifar-10-batches-py/{k}": v for k, v in members.items()})
    (folder / "cifar-10-python.tar.gz").write_bytes(archive)
    return held


def cifar100(folder):
    held, names = [], ["apple", "aquarium_fish", "baby", "bear", "beaver", "bed"]
    members = {"meta": python2_pickle({"fine_label_names": names, "coarse_label_names": ["a"]})}
    for part in ("train", "test"):
        images, numbers = images_of(held, part, names, 12, 32)
        labels = {"fine_labels": numbers.tolist(), "coarse_labels": [0] * len(numbers)}
        members[part] = python2_pickle({"data": planar(images)} | labels)
    archive = tar_bytes({f"cifar-100-python/{k}": v for k, v in members.items()})
    (folder / "cifar-100-python.tar.gz").write_bytes(archive)
    return held


def svhn(folder):
    held = []
    for part, per_class in (("train", 12), ("test", 3), ("extra", 4)):
        images, digits = images_of(held, part, list("0123456789"), per_class, 32)
        arrays = {"X": images.transpose(1, 2, 3, 0), "y": np.where(digits, digits, 10.0)[:, None]}
        scipy.io.savemat(folder / f"{part}_32x32.mat", arrays, do_compression=True)
    return held


def stl10(folder):
    held, names = [], ["airplane", "bird", "car"]
    members = {"class_names.txt": "\n".join([*names, ""]).encode(), "fold_indices.txt": b"0 1\n"}
    for part, stem in (("train", "train"), ("test", "test"), ("unlabelled", "unlabeled")):
        images, numbers = images_of(held, part, [None] if stem != part else names, 5, 96)
        members[f"{stem}_X.bin"] = images.transpose(0, 3, 2, 1).tobytes()
        if stem == part:
            members[f"{stem}_y.bin"] = (numbers + 1).astype(np.uint8).tobytes()
    archive = tar_bytes({f"stl10_binary/{k}": v for k, v in members.items()})
    (folder / "stl10_binary.tar.gz").write_bytes(archive)
    return held


def eurosat(folder):
    held, members = [], {}
    for name, number in itertools.product(["AnnualCrop", "Forest", "SeaLake"], range(1, 11)):
        image = picture(64)
        members[f"EuroSAT_RGB/{name}/{name}_{number}.jpg"] = encoded(image)
        # As strings, 10 comes second, and 8 and 9 come last.
        held.append(("test" if number in (8, 9) else "train", name, image))
    write_zip(folder / "EuroSAT_RGB.zip", members)
    return held


def tissuemnist(folder):
    held, arrays = [], {}
    for part, stem in (("train", "train"), ("validation", "val"), ("test", "test")):
        images, numbers = images_of(held, part, ["0", "1", "2"], 5, 28, channels=1)
        arrays |= {
            f"{stem}_images": images[..., 0],
            f"{stem}_labels": numbers[:, None].astype("u1"),
        }
    (folder / "tissuemnist.npz").write_bytes(npz_bytes(**arrays))
    return held


def semi_aves(folder):
    held = []
    for part, stem, top in (
        ("train", "l_train_val", "trainval_images"),
        ("unlabelled", "u_train_in", "u_train_in"),
        ("test", "test", "test"),
    ):
        lines = []
        for number, label in enumerate([0, 0, 0, 1, 2, 2]):
            file = folder / top / (str(label) if part == "train" else "") / f"{number}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            image = picture(300, 400) if number % 2 else picture(120, 90)
            file.write_bytes(encoded(image))
            lines.append(f"{file.relative_to(folder)} {-1 if part == 'unlabelled' else label}\n")
            held.append((part, None if part == "unlabelled" else str(label), image))
        (folder / f"{stem}.txt").write_text("".join(lines))
    return held


def imagenet(folder):
    held, inner, by_devkit_number = [], {}, ["n02119789", "n01440764", "n02100735"]
    for name in by_devkit_number:
        images = [picture(270, 300) for _ in range(4)]
        # The real one holds a PNG file, and CMYK files, under the same suffix.
        forms = [("JPEG", "RGB"), ("PNG", "RGB"), ("JPEG", "CMYK"), ("JPEG", "RGB")]
        files = {f"{name}_{n}.JPEG": encoded(images[n], *forms[n]) for n in range(4)}
        inner[f"{name}.tar"] = tar_bytes(files, "w")
        held += [("train", name, image) for image in images]
    (folder / "ILSVRC2012_img_train.tar").write_bytes(tar_bytes(inner, "w"))
    truth, files = [3, 1, 2, 2, 1, 3], {}
    for number in (4, 0, 5, 2, 1, 3):  # the archive is not in order
        image = picture(80, 60)
        files[f"ILSVRC2012_val_{number + 1:08}.JPEG"] = encoded(image)
        held.append(("test", by_devkit_number[truth[number] - 1], image))
    (folder / "ILSVRC2012_img_val.tar").write_bytes(tar_bytes(files, "w"))
    fields = ["ILSVRC2012_ID", "WNID", "words", "gloss", "num_children"]
    rows = [(n, name, "a, b", "", 0) for n, name in enumerate(by_devkit_number, start=1)]
    synsets = np.array([*rows, (1001, "n00001740", "entity", "", 3)], [(f, object) for f in fields])
    meta = io.BytesIO()
    scipy.io.savemat(meta, {"synsets": synsets[:, None]})
    lines = "".join(f"{number}\n" for number in truth).encode()
    data = {"meta.mat": meta.getvalue(), "ILSVRC2012_validation_ground_truth.txt": lines}
    devkit = tar_bytes({f"ILSVRC2012_devkit_t12/data/{k}": v for k, v in data.items()})
    (folder / "ILSVRC2012_devkit_t12.tar.gz").write_bytes(devkit)
    return held


def imagenet32(folder):
    held, names = [], [f"n{n:08}" for n in np.random.default_rng(0).permutation(1000)]
    lines = (f"{name} {number} kit_fox\n" for number, name in enumerate(names, start=1))
    (folder / "map_clsloc.txt").write_text("".join(lines))
    images, numbers = images_of(held, "train", names, 2, 32)
    batches = {
        f"Imagenet32_train_npz/train_data_batch_{n + 1}.npz": npz_bytes(
            data=planar(images[n::10]), labels=numbers[n::10] + 1, mean=np.zeros(3072)
        )
        for n in range(10)
    }
    write_zip(folder / "Imagenet32_train_npz.zip", batches)
    images, numbers = images_of(held, "test", names[:20], 1, 32)
    batch = npz_bytes(data=planar(images), labels=numbers + 1)
    write_zip(folder / "Imagenet32_val_npz.zip", {"Imagenet32_val_npz/val_data.npz": batch})
    return held


def fashion_mnist(folder):
    held = []
    for part, stem in (("train", "train"), ("test", "t10k")):
        images, numbers = images_of(held, part, classes_of("fashion_mnist"), 3, 28, channels=1)
        pixels = struct.pack(">4I", 2051, len(images), 28, 28) + images.tobytes()
        labels = struct.pack(">2I", 2049, len(images)) + numbers.astype(np.uint8).tobytes()
        (folder / f"{stem}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels))
        (folder / f"{stem}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    return held


def imdb(folder):
    held = []
    members = {"aclImdb/train/unsup/0_0.txt": b"no class", "aclImdb/train/urls_pos.txt": b"links"}
    for part, name, number in itertools.product(("train", "test"), ("pos", "neg"), range(6)):
        first, second = sentence(), sentence()
        members[f"aclImdb/{part}/{name}/{number}_7.txt"] = f"{first}.<br />Café {second}".encode()
        held.append((part, name, f"{first}. Café {second}"))
    (folder / "aclImdb_v1.tar.gz").write_bytes(tar_bytes(members))
    return held


def zhang_tables(names, columns, line_break):
    """Without a header, labelled from 1, and all in quotes. Only two text columns are used."""
    held, tables = [], {}
    for part in ("train", "test"):
        rows = []
        for _, (number, name) in itertools.product(range(6), enumerate(names, start=1)):
            title, body = f'"{sentence()}", he said', f"{sentence()}{line_break}new"
            texts = [body] if columns == 1 else [title, body, "the best answer"][:columns]
            rows.append([number, *texts])
            held.append((part, name, " ".join(texts[:2]).replace(line_break, " ")))
        tables[f"{part}.csv"] = csv_bytes(rows, quoting=csv.QUOTE_ALL)
    return held, tables


def ag_news(folder):
    held, tables = zhang_tables(classes_of("ag_news"), 2, "\\")
    for name, content in tables.items():
        (folder / name).write_bytes(content)
    return held


def zhang_archive(folder, top, names, columns):
    held, tables = zhang_tables(names, columns, "\\n")
    (folder / f"{top}.tgz").write_bytes(tar_bytes({f"{top}/{k}": v for k, v in tables.items()}))
    return held


def amazon_review(folder):
    return zhang_archive(folder, "amazon_review_full_csv", list("12345"), 2)


def yelp_review(folder):
    return zhang_archive(folder, "yelp_review_full_csv", list("12345"), 1)


def yahoo_answers(folder):
    return zhang_archive(folder, "yahoo_answers_csv", classes_of("yahoo_answers"), 3)


def gtzan(folder):
    held, members = [], {"genres/.DS_Store": RESOURCE_FORK}
    members["genres/jazz/jazz.00054.wav"] = b"not audio at all"
    for (number, name), track in itertools.product(enumerate(["blues", "jazz"]), range(7)):
        # Two clips each: the second is a little short, or a scrap is left over.
        content, frequency = tone(7 * number + track, 22050, seconds=5.93 if track % 2 else 6.2)
        members[f"genres/{name}/{name}.{track:05}.wav"] = content
        members[f"genres/{name}/._{name}.{track:05}.wav"] = RESOURCE_FORK
        held += 2 * [
            ("train" if track < 4 else "test" if track > 4 else "validation", name, frequency)
        ]
    (folder / "genres.tar.gz").write_bytes(tar_bytes(members))
    return held


def urbansound8k(folder):
    held, members = [], {"UrbanSound8K/audio/fold1/.DS_Store": RESOURCE_FORK}
    forms = [(44100, 2, "PCM_16"), (48000, 2, "PCM_24"), (8000, 1, "PCM_U8"), (96000, 1, "FLOAT")]
    forms = itertools.cycle(
        [*forms, (11025, 1, "IMA_ADPCM"), (44100, 2, "MS_ADPCM"), (11024, 1, "PCM_32")]
    )
    folds = {1: "train", 2: "train", 8: "train", 9: "validation", 10: "test"}
    for fold, (number, name) in itertools.product(folds, enumerate(classes_of("urbansound8k"))):
        rate, channels, subtype = next(forms)
        content, frequency = tone(number, rate, 0.2, channels, subtype)
        members[f"UrbanSound8K/audio/fold{fold}/{7000 + fold}-{number}-3-12.wav"] = content
        held.append((folds[fold], name, frequency))
    (folder / "UrbanSound8K.tar.gz").write_bytes(tar_bytes(members))
    return held


def keyword_spotting(folder):
    held, lists = [], {"validation": ["bed/c_nohash_0.wav"], "testing": []}
    main = {"./bed/a_nohash_0.wav": tone(0, 16000)[0], "./bed/c_nohash_0.wav": tone(0, 16000)[0]}
    main["./_background_noise_/running_tap.wav"] = tone(0, 16000)[0]
    test = {"./_silence_/0.wav": tone(0, 16000)[0], "./_unknown_/bed_d.wav.wav": tone(0, 16000)[0]}
    for number, word in enumerate(classes_of("keyword_spotting")):
        # A file's name says nothing by itself: speaker a is held out for every other word.
        parts = ["train", "train", "train", "validation", "test"]
        for speaker, part in zip("abecd" if number % 2 else "cbead", parts, strict=True):
            name = f"{word}/{speaker}_nohash_0.wav"
            main[f"./{name}"], frequency = tone(number, 16000)
            held.append((part, word, frequency))
            if part == "test":
                test[f"./{name}"] = main[f"./{name}"]
            if part != "train":
                lists["testing" if part == "test" else part].append(name)
    main |= {f"./{name}_list.txt": "\n".join([*each, ""]).encode() for name, each in lists.items()}
    (folder / "speech_commands_v0.01.tar.gz").write_bytes(tar_bytes(main))
    (folder / "speech_commands_test_set_v0.01.tar.gz").write_bytes(tar_bytes(test))
    return held


def esc50(folder):
    held, members = [], {}
    folds = {1: "train", 3: "train", 4: "validation", 5: "test"}
    for fold, (number, name) in itertools.product(folds, enumerate(classes_of("esc50"))):
        content, frequency = tone(number, 44100)
        members[f"ESC-50-33c8ce9/audio/{fold}-100032-A-{number}.wav"] = content
        held.append((folds[fold], name, frequency))
    write_zip(folder / "ESC-50.zip", members)
    return held


def fsdnoisy18k(folder):
    held, meta = [], {}
    for part in ("train", "test"):
        header = ["fname", "label", "aso_id", "manually_verified", "noisy_small"]
        rows, files = [header], {}
        for row, (number, name) in enumerate(
            4 * [*enumerate(["Coin_(dropping)", "Hi-hat", "Rain"])]
        ):
            verified = part == "test" or row < 6
            files[f"FSDnoisy18k.audio_{part}/{row}.wav"], frequency = tone(number, 44100)
            rows.append([f"{row}.wav", name, "/m/0242l", int(verified), 0])
            held.append((part, name, frequency) if verified else ("unlabelled", None, frequency))
        meta[f"FSDnoisy18k.meta/{part}.csv"] = csv_bytes(
            r[: 5 if part == "train" else 3] for r in rows
        )
        write_zip(folder / f"FSDnoisy18k.audio_{part}.zip", files)
    write_zip(folder / "FSDnoisy18k.meta.zip", meta)
    return held


def fsdd(folder):
    held, members = [], {}
    for digit, take in itertools.product(range(3), (0, 4, 5, 10, 14, 40)):
        name = f"free-spoken-digit-dataset-26eb9aa/recordings/{digit}_theo_{take}.wav"
        members[name], frequency = tone(digit, 8000)
        held.append(("test" if take < 5 else "train", str(digit), frequency))
    write_zip(folder / "free-spoken-digit-dataset.zip", members)
    return held


NAMES = [name for name, entry in catalogue.entries("datasets").items() if "downloads" in entry]


def publish(name, folder, url):
    """Build a dataset in a folder that is served at `url`.

    Returns what it holds, and the changes to its catalogue entry: the same files, at that address
    alone, with their own checksums and counts.
    """
    (folder / name).mkdir()
    held, downloads = globals()[name](folder / name), []
    entry = catalogue.entries("datasets")[name]
    for each in entry["downloads"]:
        file = folder / name / (each.get("file") or each["url"].split("/")[-1].split("?")[0])
        own = {key: each[key] for key in ("into", "unpack", "manual") if key in each}
        own["file"] = file.name
        if "url" in each:
            own["url"] = f"{url}/{name}/{file.name}"
        if each.keys() & {"sha256", "md5"}:
            own["sha256"] = file_digest(file)
        downloads.append(own)
    counts = Counter(part for part, *_ in held)
    expected = {part: count // (2 if name == "gtzan" else 1) for part, count in counts.items()}
    return held, {"downloads": downloads, "expected": expected, "sample": None}


def write_translator(folder):
    """The architecture and tokenizer of the WMT19 models, tiny and untrained."""
    import transformers

    folder.mkdir()
    words = ["<s>", "<pad>", "</s>", "<unk>", *(f"{c}</w>" for c in string.ascii_lowercase)]
    (folder / "words.json").write_text(json.dumps({word: n for n, word in enumerate(words)}))
    (folder / "codes.txt").write_text("a b\n")
    files = [str(folder / name) for name in ("words.json", "words.json", "codes.txt")]
    transformers.FSMTTokenizer(["en", "de"], *files).save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    config = transformers.FSMTConfig(
        src_vocab_size=len(words),
        tgt_vocab_size=len(words),
        d_model=8,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
    )
    model = transformers.FSMTForConditionalGeneration(config)
    model.generation_config.update(num_beams=5, max_length=200)
    model.save_pretrained(folder)
    return {"path": str(folder)}


class Touches:
    """Creates a file when it is unpickled without care."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def usb_pickle(rows, protocol=pickle.DEFAULT_PROTOCOL):
    """A file of USB's bundle, from (label, waveform) pairs."""
    entries = {}
    for number, (label, wave) in enumerate(rows):
        stream = io.BytesIO()
        np.save(stream, wave)
        entries[str(number)] = {"label": label, "wav": stream.getvalue()}
    return pickle.dumps(entries, protocol)

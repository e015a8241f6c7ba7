import csv
import shutil
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from semibench.common.errors import UserError
from semibench.common.files import verified_digest
from semibench.data.examples import Part, tidy
from semibench.data.prepare import prepare
from semibench.data.sources.decode import decode_audio, decode_image
from semibench.data.sources.folders import read_folder
from semibench.data.sources.readers import content_digest, read
from semibench.data.sources.study_tables import read_tables
from semibench.data.store import Column, Store, read_truth
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.reader_layouts import TableLayout

CLEAN = 'text,label\n"Hello, world",NA\n"Café\nau lait",007\nno label,\n'
EXPECTED = [("Hello, world", "NA"), ("Café\nau lait", "007"), ("no label", None)]


def rows_of(folder, content, **layout):
    file = folder / "table.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    examples = read_tables(file, TableLayout(**{"input": "text"} | layout), "text")
    return [(example.source, example.label) for example in examples]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("é", "e\u0301"),
        "My export\n\n" + CLEAN + "\n,\n",
        CLEAN.replace("text,label", " Text , LABEL,"),
        'text;label\nHello, world;NA\n"Café\nau lait";007\nno label;\n',
        'id\tlabel\ttext\n1\tNA\tHello, world\n2\t007\t"Café\nau lait"\n3\t\tno label',
        'label, text\nNA , "Hello, world"\n007, "Café\nau lait"\n, no label',
    ],
)
def test_tables_as_people_save_them_read_alike(tmp_path, content):
    assert rows_of(tmp_path, content) == EXPECTED


@given(
    st.lists(st.text("ab,;\t\"' \n=é", min_size=1).map(tidy).filter(bool), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_csv_writer(tmp_path_factory, texts, delimiter):
    file = tmp_path_factory.mktemp("csv") / "table.csv"
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(
            [("text", "label"), *((t, "x") for t in texts)]
        )
    assert [each.source for each in read_tables(file, TableLayout(input="text"), "text")] == texts


def test_a_table_without_a_header_joins_its_input_columns(tmp_path):
    layout = {"columns": ["label", "title", "body"], "input": ["title", "body"]}
    content = '"3","Fears; more","dwindling\\band"\n"4","Say ""hi""",""\n'
    expected = [("Fears; more dwindling\\band", "3"), ('Say "hi"', "4")]
    assert rows_of(tmp_path, content, **layout) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("txt,label\na,b\n", "unknown column 'text'; did you mean 'txt'"),
        ("text,label\nHello, world,a\n", "line 2: 3 cells for 2 columns"),
        ('text,label\n"never closed,a\nb,c\n', "unexpected end of data"),
        ("text,label,label\na,b,c\n", "two columns named 'label'"),
        ("", "is empty"),
        (CLEAN.encode("cp1252"), "save it as CSV in UTF-8"),
        (CLEAN.encode("utf-16"), "save it as CSV in UTF-8"),
    ],
)
def test_a_table_that_cannot_be_read_safely_says_why(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        rows_of(tmp_path, content)


def test_a_row_with_no_input_is_left_out_with_a_warning(tmp_path, capsys):
    assert rows_of(tmp_path, "text,label\na,x\n,y\nb,z\n") == [("a", "x"), ("b", "z")]
    assert "rows with no input are left out: '2'" in capsys.readouterr().err


def test_another_encoding_can_be_named(tmp_path):
    assert rows_of(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252") == EXPECTED


def test_a_table_of_audio_files_with_parts(tmp_path, samples):
    shutil.copytree(samples / "clips", tmp_path / "audio")
    table = tmp_path / "clips.csv"
    table.write_text("file,label,part\ncat/0.wav,cat,Train\ndog\\0.wav,dog,test\nowl/0.wav,,\n")
    layout = TableLayout(input="file", split="part", files="audio")
    assert [(e.name, e.part, e.label) for e in read_tables(table, layout, "audio")] == [
        ("cat/0.wav", Part.TRAIN, "cat"),
        ("dog/0.wav", Part.TEST, "dog"),
        ("owl/0.wav", Part.TRAIN, None),
    ]
    (tmp_path / "audio/owl/0.wav").unlink()
    with pytest.raises(UserError, match=r"row 3: there is no file .*owl"):
        list(read_tables(table, layout, "audio"))


def test_a_split_column_can_hide_a_label_and_an_empty_paraphrase_is_the_original(tmp_path):
    (tmp_path / "a.csv").write_text("text,other,label,part\na,x,1,train\nb,,2,unlabelled\n")
    layout = TableLayout(input="text", split="part", back_translations=["other"])
    examples = read_tables(tmp_path / "a.csv", layout, "text")
    assert [(e.label, e.back_translations) for e in examples] == [("1", ("x",)), (None, ("b",))]


def test_only_the_training_table_needs_paraphrases(tmp_path):
    (tmp_path / "train.csv").write_text("text,other,label\na,x,1\n")
    (tmp_path / "test.csv").write_text("text,label\nb,1\n")
    examples = read_tables(tmp_path, TableLayout(input="text", back_translations=["other"]), "text")
    assert [each.back_translations for each in examples] == [("x",), ("b",)]


def test_a_folder_of_tables_gives_the_parts(tmp_path):
    for name in ("test", "train", "dev"):
        (tmp_path / f"{name}.csv").write_text(f"text,label\n{name},a\n")
    examples = read_tables(tmp_path, TableLayout(input="text"), "text")
    assert [(e.source, e.part) for e in examples] == list(
        zip(["train", "dev", "test"], Part, strict=False)
    )


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_a_folder_gives_parts_classes_and_unlabelled_files(tmp_path):
    touch(
        tmp_path, "train/é b/2.JPG", "train/é b/10.png", "train/unsup/u.png", "Test/é b/deep/t.png"
    )
    touch(tmp_path, "unlabeled/v.png", "loose.png")
    touch(
        tmp_path, "train/é b/.DS_Store", "train/é b/._2.JPG", "__MACOSX/x/y.png", "train/notes.md"
    )
    assert [(e.name, e.part, e.label) for e in read_folder(tmp_path, "image")] == [
        ("Test/é b/deep/t.png", Part.TEST, "é b"),
        ("loose.png", Part.TRAIN, None),
        ("train/unsup/u.png", Part.TRAIN, None),
        ("train/é b/10.png", Part.TRAIN, "é b"),
        ("train/é b/2.JPG", Part.TRAIN, "é b"),
        ("unlabeled/v.png", Part.TRAIN, None),
    ]


def test_a_class_named_like_a_part_is_not_guessed(tmp_path):
    touch(tmp_path, "train/1.png", "car/1.png")
    with pytest.raises(UserError, match="move them all into a folder named train"):
        list(read_folder(tmp_path, "image"))


def test_every_image_mode_decodes_to_the_same_picture(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (8, 8), dtype=np.uint8)
    grey[0, 0] = 255
    image = Image.fromarray(grey)
    see_through = image.convert("RGBA")
    see_through.putpixel((0, 0), (0, 0, 0, 0))
    rotated = Image.Exif()
    rotated[0x0112] = 6
    image.save(tmp_path / "grey.png")
    image.convert("P").save(tmp_path / "palette.png")
    image.convert("RGB").convert("CMYK").save(tmp_path / "cmyk.tif")
    see_through.save(tmp_path / "alpha.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    image.rotate(90).save(tmp_path / "turned.png", exif=rotated)
    for file in tmp_path.iterdir():
        assert (decode_image(file, 8) == grey).all(), file.name


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [("a.wav", 8000, 1, "PCM_16"), ("b.flac", 44100, 2, "PCM_24"), ("c.wav", 16000, 2, "FLOAT")],
)
def test_every_audio_format_decodes_to_the_same_wave(tmp_path, name, rate, channels, subtype):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)

    loudness = [1.5, 0.5] if channels == 2 else [1]
    soundfile.write(tmp_path / name, np.outer(tone(rate), loudness), rate, subtype)
    error = decode_audio(tmp_path / name) / 2**15 - tone(16000)
    assert np.abs(error[100:-100]).max() < 2e-3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright_whatever_its_other_tags(tmp_path, orientation):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), dtype=np.uint8))
    turned = struct.pack("<HHIHH", 0x0112, 3, 1, orientation, 0)
    mistyped = struct.pack("<HHI4s", 0x011A, 2, 4, b"abc\0")  # a resolution, as text
    for name, tags in (("sound", [turned]), ("odd", [turned, mistyped])):
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(tags) + bytes(4)
        image.save(tmp_path / f"{name}.png", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "sound.png")))
    assert (np.moveaxis(decode_image(tmp_path / "odd.png", 8), 0, 2) == expected).all()
    image.save(tmp_path / "broken.png", exif=b"Exif\0\0nonsense")
    assert (np.moveaxis(decode_image(tmp_path / "broken.png", 8), 0, 2) == image).all()


def test_a_store_may_be_larger_than_the_memory(tmp_path):
    with (tmp_path / "inputs.bin").open("wb") as stream:
        stream.truncate(2**40)
    np.save(tmp_path / "inputs.offsets.npy", [0, 2**40 - 3, 2**40])
    assert Column.open(tmp_path, "inputs").text(1) == "\0\0\0"
    (tmp_path / "inputs.bin").unlink()


def test_label_names_are_whole_lines(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\na,1\nb,2\n")
    (tmp_path / "names.txt").write_text("golden retriever\r\ngolden eagle\r\n\r\n")
    layout = {"table": {"input": "text"}, "first_label": 1, "label_names": "names.txt"}
    dataset = DatasetSpec(name="t", modality="text", reader="table", path=".", **layout)
    assert [each.label for each in read(dataset, tmp_path)] == ["golden retriever", "golden eagle"]


def test_an_overlong_clip_is_refused(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(601 * 100), 100)
    with pytest.raises(UserError, match=r"long\.wav.*over 600 s"):
        decode_audio(tmp_path / "long.wav")


IMAGES = DatasetSpec(name="pictures", modality="image", reader="folder", path=".")


def test_the_store_holds_each_file_with_its_label(samples, tmp_path):
    prepare(IMAGES, samples / "images", tmp_path / "store", threads=2)
    store, truth = Store.open(tmp_path / "store"), read_truth(tmp_path / "store")
    images = store.inputs.values.reshape(-1, *store.manifest.shape)
    names = list(Column.open(tmp_path / "store", "names").texts())
    assert len(names) == 48
    for name, image, label in zip(names, images, truth.labels, strict=True):
        assert (np.moveaxis(image, 0, 2) == Image.open(samples / "images" / name)).all()
        assert store.manifest.classes[label] == name.split("/")[0]

    prepare(IMAGES, samples / "images", tmp_path / "again", threads=1)
    assert verified_digest(tmp_path / "again") == verified_digest(tmp_path / "store")


def test_an_unreadable_file_is_named_and_leaves_no_store(samples, tmp_path):
    source = shutil.copytree(samples / "images", tmp_path / "images")
    (source / "owl/9.png").write_bytes((source / "owl/9.png").read_bytes()[:200])
    with pytest.raises(UserError, match=r"cannot read .*owl/9\.png"):
        prepare(IMAGES, source, tmp_path / "prepared" / "store")
    assert not [path for path in (tmp_path / "prepared").iterdir() if path.is_dir()]


def test_data_that_changed_after_planning_is_refused(samples, tmp_path):
    source = shutil.copytree(samples / "images", tmp_path / "images")
    planned = IMAGES.replace(path=None, content=content_digest(IMAGES, source))
    shutil.copy(source / "cat/0.png", source / "owl/0.png")
    with pytest.raises(UserError, match="changed after the study was planned"):
        prepare(planned, source, tmp_path / "store")


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        (["a", "a"], None, "two classes or more"),
        (["spam", "Spam"], None, "spell them alike"),
        (["spam", "\uff53pam."], None, "spell them alike"),
        (["-1", "1"], None, "if it means no label, set `table.unlabelled: -1`"),
        (["1", "1.0"], None, "spell them alike"),
        (["spam", "hma"], ["spam", "ham"], "did you mean 'ham'"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path, labels, classes, message):
    (tmp_path / "t.csv").write_text("text,label\n" + "".join(f"words,{each}\n" for each in labels))
    dataset = DatasetSpec(
        name="t",
        modality="text",
        reader="table",
        path=".",
        table={"input": "text"},
        classes=classes,
    )
    with pytest.raises(UserError, match=message):
        prepare(dataset, tmp_path / "t.csv", tmp_path / "store")


def test_every_way_to_say_unlabelled_and_numbered_classes_in_order(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\na,10\nb,9\nc,-1\nd,Unlabeled\ne,\n")
    (tmp_path / "unlabeled.csv").write_text("text\nf\n")
    table = {"input": "text", "unlabelled": -1}
    dataset = DatasetSpec(name="t", modality="text", reader="table", path=".", table=table)
    prepare(dataset, tmp_path, tmp_path / "store")
    assert Store.open(tmp_path / "store").manifest.classes == ("9", "10")
    assert read_truth(tmp_path / "store").labels.tolist() == [1, 0, -1, -1, -1, -1]

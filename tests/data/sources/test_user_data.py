"""A user's data as it comes gives the items that a clean file gives, or a message."""

import csv
import io
import json
import math
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semibench.common.errors import UserError
from semibench.compare.user_dataset import UserDataset
from semibench.data.examples import Example, Part
from semibench.data.sources.schema import ReadOptions, Schema
from semibench.data.sources.study_tables import read_tables
from semibench.data.sources.table_numbers import decimal_mark, parse_number
from semibench.data.sources.user_data import infer_schema, read_examples, schema_for_new_data
from semibench.study.settings.reader_layouts import TableLayout

ROWS = [
    ("a first text", "NA"),
    ('with "quotes", a comma; and more', "007"),
    ("two\nlines here", ""),
    ("déjà vu again", "None"),
    ("one more text", "NA"),
    ("=1+1 is text", "007"),
    ("the very last", "None"),
]
EXPECTED = [(str(n), text, label or None) for n, (text, label) in enumerate(ROWS, start=1)]


def collected(path, **options):
    dataset = UserDataset.read(path, infer_schema(path, ReadOptions(**options)))
    dataset.check()
    return dataset


def items_of(path, **options):
    return [(e.name, e.source, e.label) for e in collected(path, **options).rows]


def delimited(rows, header=("text", "label"), **style):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | style).writerows([header, *rows])
    return text.getvalue()


def written(folder, text, name="data.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        delimited(ROWS),
        "\ufeff" + delimited(ROWS, delimiter=";").replace("\n", "\r\n"),
        delimited(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL),
        'Export "of" today, by us\n\n' + delimited([*ROWS[:2], ("", ""), (), *ROWS[2:]]),
        "sep=;\nReviews;\n" + delimited(ROWS, (" Text ", "LABEL"), delimiter=";"),
        "Reviews,,\n" + delimited([(n, *row) for n, row in enumerate(ROWS)], ("", "said", "mood")),
        delimited([(label, "x", text) for text, label in ROWS], ("class", "source", "review")),
        unicodedata.normalize("NFD", delimited(ROWS)),
        delimited([(text, label) if label else (text,) for text, label in ROWS]),
        f"```csv\n{delimited(ROWS)}```\n",
        delimited([("-", "-"), *ROWS, ("Total", "")]),
    ],
)
def test_a_table_gives_the_same_items_however_it_was_saved(tmp_path, text):
    file = written(tmp_path, text, "Données 1.CSV")
    assert items_of(file) == EXPECTED
    in_a_study = read_tables(file, TableLayout(), "text")
    assert [(e.name.removeprefix("train:"), e.source, e.label) for e in in_a_study] == EXPECTED


def test_a_last_example_is_no_total_however_it_begins(tmp_path):
    file = written(tmp_path, delimited([*ROWS, ("sum", "007")]))
    assert items_of(file) == [*EXPECTED, ("8", "sum", "007")]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "author,text\n[deleted],[removed]\nbob,good\n", ["[removed]", "good"]),
        (
            "a.csv",
            "kind,text\ntotal,pay 5\nother,hello\ntotal,pay 7\n",
            ["pay 5", "hello", "pay 7"],
        ),
        ("a.jsonl", '{"text": "-", "by": "-"}\n{"text": "Total"}', ["-", "Total"]),
    ],
)
def test_texts_that_resemble_units_or_totals_are_predicted(tmp_path, name, text, expected):
    examples = read_examples(
        written(tmp_path, text, name), Schema(modality="text", inputs=["text"])
    )
    assert [each.source for each in examples] == expected


def test_a_stored_number_keeps_its_value_whatever_mark_training_had(tmp_path):
    schema = Schema(modality="features", inputs=["a"], decimal_mark=",")
    (example,) = read_examples(written(tmp_path, '{"a": 1.234}', "a.jsonl"), schema)
    assert example.source == pytest.approx([1.234])


def test_other_formats_give_the_same_items(tmp_path):
    frame = pd.DataFrame([(t, label or None) for t, label in ROWS], columns=["text", "label"])
    frame.to_parquet(tmp_path / "a.parquet")
    lines = [json.dumps({"text": t} | ({"label": label} if label else {})) for t, label in ROWS]
    written(tmp_path, "\n\n".join(lines), "a.jsonl")
    book = openpyxl.Workbook()
    book.active.append(["Some notes", "about it"])
    sheet = book.create_sheet("Data")
    for row in [("A title",), (), (None, "text", "label"), *((None, *each) for each in ROWS)]:
        sheet.append(row)
    sheet["B9"].data_type = "s"
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "a.csv").write_bytes(delimited(ROWS).encode("cp1252"))

    for name in ("a.parquet", "a.jsonl", "a.xlsx"):
        assert items_of(tmp_path / name) == EXPECTED, name
    assert items_of(tmp_path / "a.csv", encoding="cp1252") == EXPECTED
    with pytest.raises(UserError, match="UTF-8"):
        items_of(tmp_path / "a.csv")


def test_whole_labels_stay_whole_where_a_gap_made_them_floats(tmp_path):
    pd.DataFrame({"text": list("abcde"), "label": [1, 1, None, 2, 2]}).to_parquet(tmp_path / "a.pq")
    assert collected(tmp_path / "a.pq").counts == {"1": 2, "2": 2}


@given(st.floats(-1e9, 1e9), st.sampled_from([",.", ".,", " ,", "\u00a0,", "'.", "_."]))
def test_numbers_are_read_in_any_locale(value, style):
    value = round(value, 2)
    cell = f"{value:,.2f}".translate(str.maketrans(",.", style)).replace("_", "")
    assert parse_number(cell, decimal_mark([cell])) == value


@pytest.mark.parametrize("cell", ["inf", "1e99", "1_000", "1,5", "1.2.3", "about 3", "0x10", "e5"])
def test_what_is_no_number(cell):
    assert parse_number(cell, ".") is None


def test_numbers_leave_out_columns_that_would_give_the_label_away(tmp_path):
    labels = [*"aaabbb", "", ""]
    rows = [
        (
            100 + n,
            f"{n * n},5",
            "n/a" if n == 1 else n % 3,
            "uv"[n % 2],
            label and ord(label),
            label,
        )
        for n, label in enumerate(labels)
    ]
    header = ("serial", "size", "count", "colour", "code", "label")
    file = written(tmp_path, delimited(rows, header, delimiter=";"))

    dataset = collected(file)
    assert dataset.schema.inputs == ("count", "size")
    assert dataset.schema.left_out == ("serial", "colour", "code")
    np.testing.assert_equal(dataset.sources[:3], [[0, 0.5], [math.nan, 1.5], [2, 4.5]])
    assert collected(file, inputs=["numbers", "colour"]).sources[2].tolist() == [1, 0, 2, 4.5]
    assert collected(file, inputs=["s*"]).schema.inputs == ("size",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\nx y,1,p\nz w,2,q\n", "--label.*'a', 'b', 'c'"),
        ("title,summary,label\na b,c d,x\ne f,g h,y\ni j,k l,\n", "--input.*'title', 'summary'"),
        ("v,label\n1,a\n2,a\nsome,b\n4,b\n3,\n", "line 4: 'v' is 'some'"),
        ("text,label\na,x\nb,x\nc,y\nd,\n", r"only one example has the label 'y' \(.*row 3\)"),
        ("text,label\na,x\nb,x\nd,\n", "only the class 'x'"),
        ("text,label\na,\nb,\n", "no labelled example"),
        ("text,label\na,0\nb,0\nc,1\nd,1\ne,-1\nf,-1\n", "no unlabelled.*--unlabelled.*'-1'"),
        ("text,label\na,cat\nb,Cat\nc,dog\n", "'Cat' and 'cat'"),
        ("text,label\na, b,c,x\n", "line 2: 4 cells for 2 columns"),
        ('text,label\n"a,x\nb,y\n', "must be in quotes"),
        ("path,width,label\na.png,3,x\nb.png,9,\n", "there is no file a.png"),
        ("text,label\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_used_says_why(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        collected(written(tmp_path, text))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.jsonl", "a.npz", "a.xls"])
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(UserError, match=name):
        collected(written(tmp_path, "[1, 2", name))


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("semibench.data.sources.table_formats.LARGEST_WORKBOOK_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", bytes(2000))
    with pytest.raises(UserError, match="unpacks to over"):
        collected(tmp_path / "a.xlsx")


def test_a_row_with_no_input_keeps_its_number(tmp_path):
    dataset = collected(
        written(tmp_path, "text,label\na,x\n,x\nb,x\nc,y\nd,y\ne,?\n"), unlabelled=["?"]
    )
    assert [each.name for each in dataset.examples] == list("13456")
    assert (dataset.counts, dataset.unlabelled) == ({"x": 2, "y": 2}, 1)


@pytest.mark.parametrize("pool", ["", "unlabeled/", "Unlabelled/deep/", "unsup/"])
def test_a_folder_as_a_mac_leaves_it(tmp_path, pool):
    names = ["chat é/1.JPG", "chat é/2.png", "dog/a b.jpeg", "dog/c.png", f"{pool}x.png"]
    for name in [*names, ".DS_Store", "dog/._c.png", "__MACOSX/dog/c.png", "README.txt"]:
        file = tmp_path / unicodedata.normalize("NFD", name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    dataset = collected(tmp_path)
    assert [each.name for each in dataset.examples] == sorted(names)
    assert (dataset.counts, dataset.unlabelled) == ({"chat é": 2, "dog": 2}, 1)
    assert dataset.schema.left_out == ("README.txt",)

    (tmp_path / "dog/c.txt").touch()
    with pytest.raises(UserError, match=r"--input image` \(5\)"):
        collected(tmp_path)
    assert len(collected(tmp_path, inputs=["image"]).examples) == 5


def test_a_table_of_paths_finds_its_files_nearby(tmp_path):
    (tmp_path / "clips").mkdir()
    for number in range(5):
        (tmp_path / f"clips/{number}.wav").touch()
    rows = [(f"{n}.wav", n * n, label, "s") for n, label in enumerate([*"aabb", ""])]
    file = written(tmp_path, delimited(rows, ("file", "size", "label", "who")))
    dataset = collected(file, group="who")
    assert dataset.schema.modality == "audio"
    assert dataset.examples[1] == Example("2", Part.TRAIN, "a", tmp_path / "clips/1.wav", group="s")


def test_arrays_of_features_and_of_images(tmp_path):
    labels, pixels = np.array([0, 0, 1, 1, -1]), np.arange(5 * 48, dtype="u1").reshape(5, 4, 4, 3)
    np.savez(tmp_path / "f.npz", X=pixels.reshape(5, -1), y=labels, notes=labels)
    np.savez(tmp_path / "i.npz", pictures=pixels / 255, labels=np.where(labels < 0, np.nan, labels))
    features, images = collected(tmp_path / "f.npz"), collected(tmp_path / "i.npz")
    assert features.counts == images.counts == {"0": 2, "1": 2}
    assert (features.schema.modality, images.schema.modality) == ("features", "image")
    assert (images.sources[3] == pixels[3].transpose(2, 0, 1)).all()

    np.savez(tmp_path / "p.npz", X=np.array([{}], object), y=labels)
    with pytest.raises(UserError, match="arrays of numbers or strings"):
        collected(tmp_path / "p.npz")


def test_new_data_is_read_by_the_names_that_were_learnt(tmp_path):
    rows = [(n * n, n % 3, label) for n, label in enumerate([*"aabb", ""])]
    learnt = collected(written(tmp_path, delimited(rows, ("b", "a", "label")))).schema

    def read(text):
        file = written(tmp_path, text, "new.csv")
        schema = schema_for_new_data(file, ReadOptions(), learnt, with_labels=False)
        return [each.source.tolist() for each in read_examples(file, schema, with_labels=False)]

    assert read("extra;A;B\n9;1,5;2\n") == [[1.5, 2]]
    with pytest.raises(UserError, match="unknown column 'b'"):
        read("a,c\n1,2\n3,4\n")


def test_columns_that_repeat_the_label_or_the_order_are_left_out(tmp_path):
    labels, ages = [*"aaaabbbb", "?", "?"], [31, 45, 27, 60, 33, 52, 41, 38, 29, 47]
    rows = [
        (n + (n > 6), 7 * n * n, age, "YN"[n % 2], {"a": 0, "b": 1}.get(label, -1), label)
        for n, (age, label) in enumerate(zip(ages, labels, strict=True))
    ]
    file = written(
        tmp_path, delimited(rows, ("visit", "PatientID", "age", "smokes", "code", "class"))
    )
    dataset = collected(file, unlabelled=["?"])
    assert (dataset.schema.inputs, len(dataset.examples)) == (("age",), 10)


def test_a_cell_that_says_y_is_no_header(tmp_path):
    rows = [(n * n % 7, "YN"[n % 2], label) for n, label in enumerate([*"aaabbb", ""])]
    dataset = collected(written(tmp_path, delimited(rows, ("age", "smokes", "outcome"))))
    assert (dataset.schema.label, len(dataset.examples)) == ("outcome", 7)


def test_a_tsv_file_that_quotes_nothing(tmp_path):
    texts = ['"Jaws" is good', '"It is open', "[deleted]", 'size 12"', "plain, too"]
    lines = [
        f"{text}\t{label}" for text, label in zip(texts, ["a", "a", "", "b", "b"], strict=True)
    ]
    assert (
        collected(written(tmp_path, "\n".join(["text\tlabel", *lines]), "a.tsv")).sources == texts
    )


def test_a_column_of_vectors_is_features_and_one_of_records_is_not_text(tmp_path):
    frame = pd.DataFrame({"label": ["a", "a", "b", "b", None]})
    frame["image"] = [{"bytes": b"some bytes %d" % n} for n in range(5)]
    frame["embedding"] = [[n, -0.5] for n in range(5)]
    frame.to_parquet(tmp_path / "a.parquet")
    assert collected(tmp_path / "a.parquet").sources[3].tolist() == [3, -0.5]


def test_paths_with_accents_as_a_mac_stores_them(tmp_path):
    names = [unicodedata.normalize("NFD", f"café {number}.png") for number in range(5)]
    for name in names:
        (tmp_path / name).touch()
    file = written(tmp_path, delimited(zip(names, [*"aabb", ""], strict=True), ("file", "label")))
    assert all(each.is_file() for each in collected(file).sources)


def test_a_competitions_test_folder_is_unlabelled(tmp_path):
    for name in ["train/a/1", "train/a/2", "train/b/1", "train/b/2", "test/1"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.txt").write_text("café", encoding="cp1252")
    dataset = collected(tmp_path, encoding="cp1252")
    assert (dataset.unlabelled, dataset.sources[0]) == (1, "café")


def test_more_data_is_read_as_the_first_was(tmp_path, capsys):
    rows = [
        (f"{n * n},5", "uv"[n % 2], label)
        for n, label in enumerate(["0.0", "0.0", "1.0", "1.0", ""])
    ]
    file = written(tmp_path, delimited(rows, ("w", "colour", "label"), delimiter=";"))
    learnt = collected(file, inputs=["w", "colour"])
    test = written(tmp_path, "w;colour;label\n1,205;v;1\n7;z;0\n", "test.csv")
    more = UserDataset.read(
        test, schema_for_new_data(test, ReadOptions(group="who"), learnt.schema, True)
    )
    np.testing.assert_allclose(more.sources, [[0, 1, 1.205], [0, 0, 7]])
    assert "'colour' has values that training did not" in capsys.readouterr().err
    assert more.labels(list(learnt.counts)).tolist() == [1, 0]

    np.savez(tmp_path / "a.npz", X=np.eye(3))
    with pytest.raises(UserError, match="learnt from a table"):
        schema_for_new_data(tmp_path / "a.npz", ReadOptions(), learnt.schema, False)


def test_an_empty_record_keeps_its_place(tmp_path):
    frame = pd.DataFrame({"text": [None, *"abcd", "e", None], "label": [None, *"xxyy", None, None]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for name in ("a.parquet", "a.jsonl"):
        assert [each[1] for each in items_of(tmp_path / name)] == ["", *"abcde", ""]

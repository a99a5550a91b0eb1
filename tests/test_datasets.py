import csv
import io
import json
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parascribe import ParascribeError
from parascribe.data import locate
from parascribe.data.dataset import read_dataset, with_seeded_split
from parascribe.data.formats import Item
from parascribe.data.locate import Names, PictureFinder
from parascribe.data.records import read_content
from parascribe.training.recipes import load_recipe
from parascribe.vision.imported import FeatureFile, index_features

A, B = 'A dog, "Rex"; asleep.', "Ein Café."
QUOTED = '"A dog, ""Rex""; asleep."'
LAYOUTS = {
    "a.jsonl": f"{json.dumps({'image': '1.jpg', 'paragraph': A})}\n\n"
    f'{{"File Name": "2.jpg", "Text": "{B}"}}',
    "a.csv": f"image,caption\n1.jpg,{QUOTED}\n2.jpg,{B}\n",
    "excel.csv": f"\ufeffMy photos;;\r\n\r\nText;File name;\r\n"
    f"{QUOTED};1.jpg;\r\n;;\r\n{B};2.jpg;\r\n",
    "pandas.csv": f",image,caption\n0,1.jpg,{QUOTED}\n1,2.jpg,{B}\n",
    "spaced.csv": f"image , caption\n1.jpg , {QUOTED} \n2.jpg , {B}\n",
    "numbered.csv": f"Image 1,Caption 1,Caption 2\n1.jpg,{QUOTED},\n2.jpg,,{B}\n",
    "scans.csv": f"shelf,Scan,caption\n4,1.jpg,{QUOTED}\n5,2.jpg,{B}\n",
    "lists.csv": f"file_names,caption\n['1.jpg'],{QUOTED}\n['2.jpg'],{B}\n",
    "hub.json": [{"file_names": ["1.jpg"], "text": A}, {"front_file_name": "2.jpg", "text": B}],
    "a.tsv": f"image\tparagraph\n1.jpg\t{A}\n2.jpg\t{B}\n",
    "bare.tsv": f"1.jpg\t{A}\n2.jpg\t{B}\n",
    "Flickr8k.token.txt": f"1.jpg#0\t{A}\n2.jpg#0\t{B}\n",
    "resaved.token.txt": f'1.jpg#0\t{QUOTED}\n"2.jpg#0"\t"{B}"\n',
    "coco.json": {
        "images": [{"id": 8, "file_name": "1.jpg"}, {"id": 9, "file_name": "2.jpg"}],
        "annotations": [
            {"id": 1, "image_id": 8, "caption": A},
            {"id": 2, "image_id": "9", "caption": B},
        ],
    },
    "karpathy.json": {
        "images": [{"filename": f"{n}.jpg", "sentences": [{"raw": t}]} for n, t in ((1, A), (2, B))]
    },
    "r2gen.json": {
        "train": [{"id": "x", "report": A, "image_path": ["1.jpg"]}],
        "val": [{"id": "y", "report": B, "image_path": ["2.jpg"]}],
    },
}


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        (content if isinstance(content, str) else json.dumps(content)).encode(encoding)
    )
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_items(tmp_path, name, encoding):
    content = LAYOUTS[name]
    if name == "excel.csv" and encoding == "utf-16":
        content = content[1:]  # the encoder adds its own mark
    items = read_dataset(write(tmp_path / name, content, encoding))
    assert [(item.pictures, item.texts) for item in items] == [
        (("1.jpg",), (A,)),
        (("2.jpg",), (B,)),
    ]


def test_folder_pairs_pictures_with_their_text(tmp_path):
    for name, text in {
        "a.jpg": "",
        "a.txt": A,
        "val/b.PNG": "",
        "val/b.PNG.txt": B,
        "c.jpg": "",
        "d.txt": "Lost.",
    }.items():
        write(tmp_path / name, text)
    found = {item.id: (item.texts[0], item.split) for item in read_dataset(tmp_path)}
    assert found == {
        "a.jpg": (A, None),
        "val/b.PNG": (B, "val"),
        "c.jpg": ("", None),
        "d": ("Lost.", None),
    }
    write(tmp_path / "a.png", "")
    with pytest.raises(ParascribeError, match=r"a\.txt: could belong to a\.jpg, a\.png"):
        read_dataset(tmp_path)


def test_stanford_ids_repeat_and_held_out_ones_stay_out(tmp_path):
    rows = [
        {"url": "u", "image_id": i, "paragraph": t}
        for i, t in [(1, A), (1, B), (2, A), (3, B), (4, B)]
    ]
    for split, ids in {"train": [1, 2, 1], "val": ["3"], "test": [2]}.items():
        write(tmp_path / f"{split}_split.json", ids)
    items = read_dataset(write(tmp_path / "paragraphs_v1.json", rows))
    assert [(i.id, len(i.texts), i.split) for i in items] == [
        ("1", 2, "train"), ("2", 1, "test"), ("3", 1, "val"), ("4", 1, "unused"),
    ]  # fmt: skip


def test_flickr_keeps_its_own_quotes_and_splits_names_with_spaces(tmp_path):
    tokens = write(tmp_path / "token.txt", 'my dog.jpg#0\t" Rex sits\n2.jpg#0\t" A " or " B "\n')
    write(tmp_path / "a.testImages.txt", "my dog.jpg \n")
    assert [(item.texts, item.split) for item in read_dataset(tokens)] == [
        (('" Rex sits',), "test"),
        (('" A " or " B "',), None),
    ]
    write(tmp_path / "a.testImages.txt", "")
    with pytest.raises(ParascribeError, match=r"testImages\.txt: the file is empty"):
        read_dataset(tokens)


def test_karpathy_folders_and_restval(tmp_path):
    image = {
        "filepath": "val2014",
        "filename": "x.jpg",
        "cocoid": 7,
        "split": "restval",
        "sentences": [{"raw": A}],
    }
    assert read_dataset(write(tmp_path / "k.json", {"images": [image]})) == [
        Item("7", (A,), ("val2014/x.jpg",), "train")
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "image,caption\n1.jpg,A dog, asleep.\n", "line 2: more cells"),
        ("a.csv", 'image,caption\n1.jpg,"A dog\n2.jpg,A cat\n', "a quote is out of place"),
        ("a.csv", "image,notes\n1.jpg,A dog\n", "no header with a text column"),
        ("a.csv", "image,text,split\n1.jpg,A dog,later\n", "line 2: split 'later'"),
        ("a.jsonl", '{"image": "a", "text": "b"}\n{"image": ', "line 2: not valid JSON"),
        ("a.jsonl", '{"image": "a", "text": 5}', "the text is int"),
        ("a.jsonl", {"image": "a", "text": "a" * 20_001}, "over the limit"),
        ("a.txt", "1.jpg#0;A dog\n2.jpg#0;A cat\n", "no header with a text column"),
        ("a.txt", "1.jpg#0\tA dog\tchecked\n", "line 1: expected a picture"),
        ("a.json", {"other": 1}, "not a COCO"),
        ("a.txt", "1.jpg#0\tA dog\nstray line\n", "line 2: expected a picture"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_get_a_message(tmp_path, name, content, message):
    with pytest.raises(ParascribeError, match=f"{name}.*{message}"):
        read_dataset(write(tmp_path / name, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed = " + "9" * 5000, "not valid TOML"),
        ("seed = " + "[" * 5000, "not valid TOML"),
        ('extends = "Default"', "extends Default: no such recipe"),
        (f'extends = "{"a" * 300}"', "extends a+: no such recipe"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_recipes_get_a_message(tmp_path, content, message):
    with pytest.raises(ParascribeError, match=f"mine.toml: {message}"):
        load_recipe(write(tmp_path / "mine.toml", content))


def test_feature_tables_are_never_misread(tmp_path):
    rows = "7.0\t4\t3\t1\tAAAA\tAACAPw==\n8\t4\t3\t1\tAAAA\tAAAAAA==\n"
    assert index_features(write(tmp_path / "a.tsv", rows)).find("7").load().tolist() == [[1]]
    for content, message in ((rows.replace("\n", "\r"), "must end in LF"), ("", "no feature rows")):
        with pytest.raises(ParascribeError, match=f"a.tsv.*{message}"):
            index_features(write(tmp_path / "a.tsv", content))


def test_damaged_arrays_get_a_message(tmp_path):
    np.save(whole := io.BytesIO(), np.ones(2))
    (tmp_path / "a.npy").write_bytes(whole.getvalue().replace(b"{", b"'{"))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("features", "no array")
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ParascribeError, match=name):
            FeatureFile(str(tmp_path / name)).load()


def test_search_refuses_an_empty_file_of_queries_but_not_a_long_query(run, tmp_path):
    empty = write(tmp_path / "queries.txt", "\n")
    assert "queries.txt: the file is empty" in run("search", tmp_path, "--queries", empty).err
    assert "too long" not in run("search", tmp_path, "a dog " * 60 + "in a.jpg").err


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes("image,text\na.jpg,Café".encode("cp1252"))
    with pytest.raises(ParascribeError, match=r"not UTF-8.*legacy code page"):
        read_dataset(tmp_path / "a.csv")


def test_seeded_split_ignores_order_and_keeps_given_splits():
    items = [Item(str(n), ("t",), split="test" if n < 5 else None) for n in range(55)]
    splits = {item.id: item.split for item in with_seeded_split(items, 0.1, 0.1, 0)}
    assert [list(splits.values()).count(s) for s in ("train", "val", "test")] == [45, 5, 5]
    assert splits == {item.id: item.split for item in with_seeded_split(items[::-1], 0.1, 0.1, 0)}
    assert splits != {item.id: item.split for item in with_seeded_split(items, 0.1, 0.1, 1)}


def test_names_match_only_when_unambiguous():
    known = ["x/a.jpg", "y/a.jpg", "b.jpg", "b.png", "COCO_val2014_000000000042.jpg"]
    names = Names((name, name) for name in known)
    asked = ["photos\\x\\a.JPG", "a.jpg", "z/a.jpg", "b.png", "b", "42"]
    assert list(map(names.find, asked)) == ["x/a.jpg", None, None, "b.png", None, known[-1]]


@pytest.mark.parametrize(
    ("files", "expected", "told_where"),
    [
        ("a.jpg", {"holiday/a.jpg": None}, False),
        ("a.jpg b.jpg", {"holiday/a.jpg": None, "b.jpg": "b.jpg"}, True),
        ("x/a.jpg", {"a.jpg": None, "x/a.jpg": "x/a.jpg", "./x\\a.jpg": "x/a.jpg"}, False),
        ("a.jpg", {"x/a.jpg": None, "y/a.jpg": None}, True),
        ("007.png 08.jpg", {"7.jpg": None, "8.jpg": None, "7": "007.png"}, False),
        ("a.png b.png", {"a.jpg": None, "a.png": "a.png", "b.jpg": "b.png"}, False),
        ("a.jpg x/b.jpg", {"photos/a.jpg": "a.jpg", "old/photos/x/b.jpg": "x/b.jpg"}, False),
        ("a.jpg", {"C:\\Users\\me\\a.jpg": "a.jpg"}, False),
        ("a.jpg b.jpg", {"train/a.jpg": "a.jpg", "val/b.jpg": "b.jpg"}, True),
    ],
)
def test_no_row_gets_another_rows_picture(tmp_path, files, expected, told_where):
    root = tmp_path / "photos"
    for name in files.split():
        write(root / name, "")
    found = PictureFinder(root / "data.csv", root if told_where else None).find_all(expected)
    assert found == {name: root / file for name, file in expected.items() if file}


def test_features_are_not_borrowed_either():
    names = Names([("a.npy", 1), ("7.npy", 2)])
    asked = ["holiday/a.jpg", "a.jpg", "COCO_val2014_000000000007.jpg"]
    assert names.find_all(asked) == {"a.jpg": 1, asked[2]: 2}


def test_names_with_one_stem_are_not_all_compared(monkeypatch):
    names, fit, compared = Names((f"case{n}/0.png", n) for n in range(500)), locate._Name.fit, []
    monkeypatch.setattr(locate._Name, "fit", lambda *pair: compared.append(1) or fit(*pair))
    assert [names.find(f"images/case{n}/0.png") for n in range(500)] == list(range(500))
    assert len(compared) == 500


def test_numbered_columns_are_further_references(tmp_path):
    table = write(tmp_path / "a.csv", "image,caption_10,caption,caption_2,text\na.jpg,C,A,B,D\n")
    assert read_dataset(table)[0].texts == ("A", "B", "C")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_reads_a_workbook(tmp_path):
    table = [["My photos"], [], [None, "Image ID", "Caption"], [None, 7, f"{A}\n\t{B}"]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Scanned in May"]], Photos=table)
    assert read_dataset(path) == [Item("7", (f"{A}\n\t{B}",), ("7",))]
    other = [["image", "text"], ["b.jpg", B]]
    assert [i.split for i in read_dataset(workbook(path, Train=table, test=other))] == [
        "train",
        "test",
    ]
    with pytest.raises(ParascribeError, match=r"a\.xlsx: several sheets hold texts \(old, new\)"):
        read_dataset(workbook(path, old=table, new=other))
    assert read_content(workbook(path, queries=[["a dog"], [B]])) == f"a dog\n{B}\n"
    for name, message in (("a.xlsx", "not a usable workbook"), ("a.xls", r"save .* as \.xlsx")):
        with pytest.raises(ParascribeError, match=message):
            read_dataset(write(tmp_path / name, "junk"))


def test_reads_a_recipe_in_utf16(tmp_path):
    assert load_recipe(write(tmp_path / "a.toml", "seed = 7\r\n", "utf-16")).seed == 7


def test_an_image_folder_takes_its_texts_from_its_metadata(tmp_path):
    for name in ("train/a.jpg", "train/x/b.jpg", "train/c.jpg", "train/d.jpg", "test/a.jpg"):
        write(tmp_path / name, "")
    rows = [{"file_names": ["a.jpg", "x/b.jpg"], "text": A}, {"file_name": "c.jpg", "text": "Old."}]
    write(tmp_path / "train/metadata.jsonl", "\n".join(map(json.dumps, rows)))
    write(tmp_path / "test/metadata.csv", f"file_name,text\n./a.jpg,{B}\n")
    write(tmp_path / "train/c.txt", "Corrected.")
    write(tmp_path / "README.txt", "About these.")
    assert {(*i.pictures, *i.texts, i.split) for i in read_dataset(tmp_path) if i.pictures} == {
        ("train/a.jpg", "train/x/b.jpg", A, "train"),
        ("train/c.jpg", "Corrected.", "train"),
        ("train/d.jpg", "", "train"),
        ("test/a.jpg", B, "test"),
        ("README", "About these.", None),
    }


def test_metadata_without_texts_matters_only_if_nothing_else_has_any(tmp_path):
    write(tmp_path / "a.jpg", "")
    write(tmp_path / "metadata.csv", "file_name,label\na.jpg,3\n")
    with pytest.raises(ParascribeError, match=r"metadata\.csv: found no header with a text"):
        read_dataset(tmp_path)
    write(tmp_path / "a.txt", A)
    assert read_dataset(tmp_path) == [Item("a.jpg", (A,), ("a.jpg",))]


def test_a_raw_pair_is_one_picture_and_known_texts_win(tmp_path):
    for name in ("a.CR2", "a.jpg", "a.txt"):
        write(tmp_path / name, A)
    assert read_dataset(tmp_path) == [Item("a.jpg", (A,), ("a.jpg",))]
    items = read_dataset(tmp_path, texts=lambda _, pictures: {pictures[-1]: B})
    assert items == [Item("a.jpg", (B,), ("a.jpg",))]


def test_a_name_that_is_not_utf8_reads_back(tmp_path):
    table = write(tmp_path / "a.csv", "image,paragraph\ncaf\\udce9.jpg,A cup.\n")
    assert read_dataset(table)[0].pictures == ("caf\udce9.jpg",)


def test_finds_a_picture_by_id_in_a_subfolder(tmp_path):
    picture = write(tmp_path / "VG_100K_2/17.jpg", "")
    assert PictureFinder(tmp_path / "data.json").find("17") == picture


@given(st.text('ab ,;"\t\né', min_size=1).map(lambda t: f"x{t}y"), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, text, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([["image", "text"], ["a.jpg", text]])
    assert read_dataset(path)[0].texts == (text,)


KEYS = st.sampled_from(
    ["images", "annotations", "image_id", "image", "caption", "train", "split", "id"]
)
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(JSON | st.text('image,text\n"\t;#0\0', max_size=40).map("image,text\n".__add__))
def test_junk_is_read_or_refused(tmp_path_factory, content):
    try:
        items = read_dataset(write(tmp_path_factory.getbasetemp() / "junk.txt", content))
    except ParascribeError as error:
        assert "junk.txt" in str(error)
    else:
        assert all(isinstance(text, str) for item in items for text in item.texts)

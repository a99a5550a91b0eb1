import csv
import json
import os
import shutil
import subprocess
import sys

import pytest
from toys import picture_of

import parascribe
from parascribe import Description, ParascribeError, Sentence, UsageError
from parascribe.collection import results_file
from parascribe.collection.formats import Csv


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos/sub").mkdir(parents=True)
    for name, colour in {
        "a.png": "red",
        "b é.JPG": "green",
        "sub/a.png": "blue",
        "sub/c.png": "yellow",
    }.items():
        picture_of(colour, 50).save(folder.parent / name)
    return folder.parent


@pytest.fixture
def describe(run, trained):
    return lambda *arguments: run("describe", "--model", trained, *arguments)


def test_bad_files_are_named_and_the_rest_keep_their_own_text(describe, photos):
    (photos / "aa.jpg").touch()
    (photos / "ab.png").write_bytes((photos / "a.png").read_bytes()[:200])
    (photos / "raw.NEF").write_bytes(b"II*\0")
    outcome = describe(photos, photos / "gone.jpg", "--format", "jsonl")
    colours = {
        os.path.relpath(row["image"], photos): row["paragraph"].split()[3] for row in outcome.rows
    }
    assert colours == {
        "a.png": "red.",
        "b é.JPG": "green.",
        "sub/a.png": "blue.",
        "sub/c.png": "yellow.",
    }
    assert outcome.status == 1 and outcome.rows[0]["sentences"][0]["confidence"] is None
    for message in (
        "aa.jpg: the file is empty",
        "ab.png: damaged",
        "gone.jpg: No such",
        "1 in a format",
    ):
        assert message in outcome.err


def test_one_picture_prints_its_paragraph_alone(describe, photos):
    assert describe(photos / "a.png", "--sentences", 1).out == "The picture is red.\n"


@pytest.mark.parametrize(
    "flags",
    [
        ["--words", 5, "--sentences", 2],
        ["--words", 10**6],
        ["--prompt", "Hi"],
        ["--device", "abacus"],
    ],
)
def test_a_wrong_call_exits_with_2(describe, photos, flags):
    outcome = describe(photos, *flags)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)


def test_python_takes_paths_bytes_and_images(trained, photos):
    model, path = parascribe.load(trained), photos / "a.png"
    assert (
        len(
            {
                model.describe(p).paragraph
                for p in (path, str(path), path.read_bytes(), picture_of("red", 50))
            }
        )
        == 1
    )
    with pytest.raises(ParascribeError, match="not a picture"):
        model.describe(b"junk")
    with pytest.raises(UsageError, match="colour: no such setting"):
        model.describe(path, colour=True)


def test_forbidden_words_and_an_opening(trained):
    model, picture = parascribe.load(trained), picture_of("red", 50)
    assert "barn fills" in model.describe(picture).paragraph
    text = model.describe(picture, forbid=["Barn", "is red"], words=30).paragraph.lower()
    assert "barn" not in text and "is red" not in text
    assert model.describe(picture, opening="Zoë’s picture is").paragraph.startswith(
        "Zoë’s picture is red."
    )
    assert model.describe(picture, opening="Taken in 1987!").sentences[0].text == "Taken in 1987!"


def test_alt_text_is_whole_sentences_within_250_characters():
    def alt_text(*lengths):
        return Description("a", tuple(Sentence("abcd " * (n // 5) + ".") for n in lengths)).alt_text

    assert (len(alt_text(100, 100, 100)), alt_text()) == (203, "")
    assert len(alt_text(400)) <= 250 and alt_text(400).endswith("abcd…")


def test_a_spreadsheet_never_sees_a_formula():
    (row,) = csv.reader([Csv().entry(Description("=1+1.jpg", (Sentence('@say "hi", then'),)))])
    assert row[:2] == ["'=1+1.jpg", '\'@say "hi", then']


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.csv", "out.txt"])
def test_a_file_cut_anywhere_is_continued_to_the_same_bytes(describe, photos, tmp_path, name):
    output = tmp_path / name
    describe(photos, "-o", output)
    whole, journal = output.read_bytes(), (tmp_path / f".{name}.parascribe").read_bytes()
    for size in (1, len(whole) // 3, len(whole) - 2, len(whole)):
        output.write_bytes(whole[:size])
        (tmp_path / f".{name}.parascribe").write_bytes(journal + b'["torn')
        outcome = describe(photos, "-o", output)
        assert (outcome.status, output.read_bytes()) == (0, whole)
    assert outcome.err == "4 done before\n"


@pytest.mark.parametrize("fails_at", range(5, 9))
def test_a_full_disk_leaves_whole_lines_and_the_rest_follows(
    describe, photos, tmp_path, monkeypatch, fails_at
):
    extend, calls, output = results_file._extend, iter(range(1, 99)), tmp_path / "out.jsonl"

    def filling(path, content, durable=False):
        full = next(calls) == fails_at
        extend(path, content[:9] if full else content)
        if full:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(results_file, "_extend", filling)
        outcome = describe(photos, "-o", output)
    assert outcome.status == 1 and "out.jsonl: cannot be written (No space" in outcome.err
    assert len([json.loads(line) for line in output.read_text().splitlines()]) < 4
    describe(photos, "-o", output)
    assert output.read_text() == describe(photos, "--format", "jsonl").out


def test_a_foreign_edited_or_other_models_file_is_refused(describe, photos, tmp_path):
    output = tmp_path / "out.jsonl"
    describe(photos / "sub", "-o", output)
    ours = output.read_text()
    for content, flags in [
        (ours, ["--words", 3]),
        (ours + "note\n", []),
        (ours.replace("blue", "navy"), []),
        (ours.replace("yellow", "tan"), []),
        ("{}\n", []),
    ]:
        output.write_text(content)
        assert (describe(photos, "-o", output, *flags).status, output.read_text()) == (1, content)
    (foreign := tmp_path / "mine.csv").write_text("mine")
    assert (describe(photos, "-o", foreign).status, foreign.read_text()) == (1, "mine")
    assert describe("typo.jpg", "-o", foreign, "--overwrite").status == 1
    assert foreign.read_text() == "mine"
    assert (
        describe(photos, "-o", foreign, "--overwrite").status == 0 and "red" in foreign.read_text()
    )
    assert describe(photos, "-o", photos / "a.png", "--overwrite").status == 2


def test_text_sidecars_are_kept_and_never_shared(describe, photos):
    picture_of("yellow").save(photos / "a.jpg")
    (photos / "sub/c.txt").write_text("Mine.")
    before = (photos / "a.png").read_bytes()
    assert "1 sidecars kept" in describe(photos, "--sidecar", "txt").err
    texts = {
        path.relative_to(photos).as_posix(): path.read_text()[:18] for path in photos.rglob("*.txt")
    }
    assert texts == {
        "a.jpg.txt": "The picture is yel",
        "a.png.txt": "The picture is red",
        "b é.txt": "The picture is gre",
        "sub/a.txt": "The picture is blu",
        "sub/c.txt": "Mine.",
    }
    describe(photos, "--sidecar", "txt", "--overwrite")
    assert (
        "yellow" in (photos / "sub/c.txt").read_text() and before == (photos / "a.png").read_bytes()
    )


def test_output_is_utf8_under_any_locale(trained, photos):
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "parascribe",
            "describe",
            photos,
            "--model",
            trained,
            "--format",
            "csv",
        ],
        env={**os.environ, "LC_ALL": "C", "PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert "b é.JPG,The picture is green." in done.stdout.decode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda content: content[:-100], "damaged or cut off"),
        ("vocabulary.json", lambda content: content[:50], "not valid JSON"),
        (
            "model.json",
            lambda content: content.replace(b'"format": 2', b'"format": 99'),
            "upgrade parascribe",
        ),
    ],
)
def test_a_damaged_or_newer_model_gets_one_line(
    run, trained, photos, tmp_path, name, damage, message
):
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    outcome = run("describe", photos, "--model", copy)
    assert outcome.status == 1 and outcome.err.count("\n") == 1
    assert name in outcome.err and message in outcome.err

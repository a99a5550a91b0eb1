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
    (photos / "scan.dcm").write_bytes(b"II*\0")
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


def test_alt_text_is_the_first_sentence_within_250_characters_and_never_doubtful():
    def parts(*sentences):
        description = Description("a", (*sentences, Sentence("More."))[: 2 * len(sentences)])
        return description.alt_text, description.rest

    assert (parts(Sentence("A dog.")), parts()) == (("A dog.", "More."), ("", ""))
    assert parts(Sentence("A dog.", 0.1, doubtful=True)) == ("", "A dog. More.")
    alt_text, rest = parts(Sentence(long := "abcd " * 80 + "end."))
    assert len(alt_text) <= 250 and alt_text.endswith(" abcd…") and rest == f"{long} More."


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
    assert outcome.err == "0 described, 4 kept, 0 moved, 0 missing, 0 failed\n"


@pytest.mark.parametrize("fails_at", range(1, 5))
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


def test_a_foreign_file_is_refused_or_else_set_aside(describe, photos, tmp_path):
    (foreign := tmp_path / "mine.csv").write_text(mine := "image,paragraph\na.png,Mine.\n")
    assert (describe(photos, "-o", foreign).status, foreign.read_text()) == (1, mine)
    assert describe("typo.jpg", "-o", foreign, "--overwrite").status == 1
    assert foreign.read_text() == mine
    assert describe(photos, "-o", foreign, "--overwrite").status == 0
    assert "red" in foreign.read_text() and (tmp_path / "mine.csv.old").read_text() == mine
    assert describe(photos, "-o", photos / "a.png", "--overwrite").status == 2


def test_a_data_sets_results_are_the_models_and_keep_their_edits(describe, photos, tmp_path):
    (photos / "a.txt").write_text("The reference.")
    command = "--data", photos, "-o", (output := tmp_path / "out.jsonl")
    describe(*command)
    output.write_text(output.read_text().replace("The picture is green.", "Mine.", 1))
    describe(*command, "--overwrite", "--sentences", 1)
    red, green, *_ = map(json.loads, output.read_text().splitlines())
    assert (red["paragraph"], red["image_id"]) == ("The picture is red.", "a.png")
    assert green["paragraph"].startswith("Mine.") and green["author"] == "person" != red["author"]


def test_text_sidecars_are_kept_and_never_shared(describe, photos):
    picture_of("yellow").save(photos / "a.jpg")
    (photos / "sub/c.txt").write_text("Mine.")
    before = (photos / "a.png").read_bytes()
    assert "4 described, 1 kept" in describe(photos, "--sidecar", "txt").err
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
    assert (photos / "sub/c.txt").read_text() == "Mine."
    assert before == (photos / "a.png").read_bytes()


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
            lambda content: content.replace(b'"format": ', b'"format": 9'),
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

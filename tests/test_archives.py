"""An archive over time: people write, files move, and `describe` runs again."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
from PIL import ExifTags, Image
from stand_ins import StandIn, draft, indexed, replace_in, save, table

from parascribe import ParascribeError
from parascribe.collection.collection import Collection, Conflict
from parascribe.collection.embedded import SUBJECT
from parascribe.collection.fields import TEXTS
from parascribe.collection.survey import folder_texts
from parascribe.collection.texts import Words
from parascribe.collection.xmp import Packet
from parascribe.data.dataset import read_dataset

NIGHTLY = ("describe", "p", "--sidecar", "xmp", "-o", "o.csv", "--index", "index")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", lambda _: None)
    for number, name in enumerate(["a.jpg", "b.jpg", "sub/c.png"], 1):
        save(f"p/{name}", number)
    return StandIn().install(monkeypatch)


def paragraphs(path="o.csv"):
    rows = table(path)
    assert len({row["image"] for row in rows}) == len(rows)
    return {row["image"]: row["paragraph"] for row in rows}


def fields(path):
    packet = Packet(Path(path).read_bytes())
    return [packet.text(TEXTS[name]) for name in ("description", "alt", "extended")]


def hits(index="index"):
    return {Path(os.path.relpath(path)).as_posix(): hit[0] for path, hit in indexed(index).items()}


def swap(a, b):
    for old, new in ((a, "spare"), (b, a), ("spare", b)):
        Path(old).rename(new)


def tick():
    time.sleep(0.02)  # file times are coarse, and here their order is what is tested


def test_the_nightly_command_does_each_thing_once(run, model):
    assert run(*NIGHTLY).err.endswith("3 described, 0 kept, 0 moved, 0 missing, 0 failed\n")
    assert paragraphs() == hits() and hits()["p/sub/c.png"] == draft(3)
    files = {path: path.stat().st_mtime_ns for path in [Path("o.csv"), *Path("p").rglob("*.xmp")]}
    assert run(*NIGHTLY).err.endswith("0 described, 3 kept, 0 moved, 0 missing, 0 failed\n")
    assert files == {path: path.stat().st_mtime_ns for path in files}
    save("p/d.jpg", 4)
    Path("p/a.jpg").rename("p/sub/e.jpg")
    Path("p/b.jpg").unlink()
    Path("p/empty.jpg").touch()
    outcome = run(*NIGHTLY)
    assert outcome.err.endswith("1 described, 1 kept, 1 moved, 1 missing, 1 failed\n")
    assert outcome.status == 1 and outcome.err.count("empty.jpg") == 1
    assert fields("p/sub/e.jpg.xmp")[0] == draft(1) and not Path("p/a.jpg.xmp").exists()
    run(*NIGHTLY, "--prune")
    assert paragraphs() == hits() and "0 missing" in run(*NIGHTLY).err


def test_nothing_to_describe_needs_no_torch(run):
    Path("p/empty.jpg").touch()
    run(*NIGHTLY)
    Path("p").rename("q")
    script = "import sys; sys.modules['torch'] = None; from parascribe.cli import main; main()"
    command = [sys.executable, "-c", script, "describe", "q", *NIGHTLY[2:]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr.endswith("0 described, 0 kept, 3 moved, 0 missing, 1 failed\n")


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_overwrite_renews_only_our_own_text(run, kind):
    a, b = ("p/a.txt", "p/b.txt") if kind == "txt" else ("p/a.jpg.xmp", "p/b.jpg.xmp")
    command = "describe", "p", "--sidecar", kind, "-o", "o.csv", "--index", "index"
    run(*command)
    replace_in(a, draft(1), "Anna, 1987.")
    replace_in("o.csv", draft(3), "The mill.")
    assert run(*command, "--model", "two").status == 0 and draft(2) in Path(b).read_text()
    run(*command, "--model", "two", "--overwrite")
    expected = {"p/a.jpg": "Anna, 1987.", "p/b.jpg": draft(2, "two"), "p/sub/c.png": "The mill."}
    assert paragraphs() == hits() == expected
    assert [row["author"] for row in table("o.csv")] == ["person", "two 1", "person"]
    assert "Anna, 1987." in Path(a).read_text() and "one" not in Path(b).read_text()


def test_a_stopped_overwrite_goes_on_where_it_was(run, model, monkeypatch):
    run(*NIGHTLY)
    description = model.description
    with monkeypatch.context() as patch:
        patch.setattr(
            model, "description", lambda case: description(case) if "a" in case.name else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            run(*NIGHTLY, "--model", "two", "--overwrite")
    assert "2 described, 1 kept" in run(*NIGHTLY, "--model", "two", "--overwrite").err
    assert set(paragraphs().values()) == {draft(number, "two") for number in (1, 2, 3)}
    assert "3 described" in run(*NIGHTLY, "--model", "two", "--overwrite").err


def test_a_correction_wins_everywhere(run, model):
    run("describe", "p", "--sidecar", "txt")
    Path("p/a.txt").write_text(mine := "Anna at the well.\n\n- It was  dry.")
    run(*NIGHTLY)
    assert paragraphs()["p/a.jpg"] == hits()["p/a.jpg"] == mine
    assert fields("p/a.jpg.xmp") == [mine, "Anna at the well.", "It was dry."]
    (row,) = run("describe", "p/a.jpg", "--format", "jsonl").rows
    assert (row["paragraph"], row["author"], len(model.described)) == (mine, "person", 3)
    Path("p/a.txt").write_text("Berta.")  # its copies follow it
    run(*NIGHTLY)
    assert fields("p/a.jpg.xmp") == ["Berta.", "Berta.", ""] and hits()["p/a.jpg"] == "Berta."


def test_deleting_the_only_copy_of_a_text_withdraws_it(run):
    Path("p/a.txt").write_text("From an earlier release.")
    command = "describe", "p", "--sidecar", "txt", "-o", "o.csv", "--index", "index"
    run(*command, "--overwrite")
    assert hits()["p/a.jpg"] == "From an earlier release."
    Path("p/a.txt").unlink()
    run(*command)
    assert Path("p/a.txt").read_text().strip() == paragraphs()["p/a.jpg"] == draft(1)
    with Collection("p") as photos:
        assert photos.history(photos.find("p/a.jpg"))[0].paragraph == "From an earlier release."


@pytest.mark.parametrize("known", [True, False])
def test_a_second_picture_of_one_stem_takes_no_text(run, known):
    if known:
        run("describe", "p", "--sidecar", "txt")
    Path("p/a.txt").write_text("Anna.")
    tick()
    save("p/a.png", 5)
    texts = {item.id: item.texts[0] for item in read_dataset("p", texts=folder_texts)}
    assert (texts["a.jpg"], texts["a.png"]) == ("Anna.", "")
    run("describe", "p", "--sidecar", "txt", "-o", "o.csv")
    assert (paragraphs()["p/a.jpg"], paragraphs()["p/a.png"]) == ("Anna.", draft(5))
    assert {path.name for path in Path("p").glob("a*.txt")} == {"a.txt", "a.png.txt"}


def test_a_text_that_could_be_eithers_is_reported(run):
    save("p/a.png", 5)
    Path("p/a.txt").write_text("Whose?")
    outcome = run("describe", "p", "--sidecar", "txt")
    assert outcome.status == 1 and "a.txt: could belong to a.jpg, a.png" in outcome.err
    assert [path.name for path in Path("p").glob("a*.txt")] == ["a.txt"]


def test_training_reads_a_correction_in_xmp(run):
    run("describe", "p", "--sidecar", "xmp")
    replace_in("p/a.jpg.xmp", draft(1), "Anna.")
    texts = [item.texts[0] for item in read_dataset("p", texts=folder_texts)]
    assert texts == ["Anna.", draft(2), draft(3)]


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl", "o.json", "o.txt"])
def test_an_edited_results_file_is_continued_and_its_edit_is_seen_elsewhere(run, name):
    run("describe", "p", "-o", name)
    replace_in(name, draft(2), "Berta.")
    run("index", "p", "-o", "index")
    assert hits()["p/b.jpg"] == "Berta."
    save("p/d.jpg", 4)
    assert run("describe", "p", "-o", name, "--model", "two").status == 0
    text = Path(name).read_text()
    assert [text.count(t) > 0 for t in (draft(1), draft(2), "Berta.", draft(4, "two"))] == [
        1,
        0,
        1,
        1,
    ]
    assert name == "o.txt" or all(author in text for author in ("one 1", "person", "two 1"))


def test_a_table_as_a_spreadsheet_saves_it_keeps_its_order_and_its_columns(run):
    run("describe", "p", "-o", "o.csv")
    rows = table("o.csv")[::-1]
    rows[0] |= {"alt_text": "A mill.", "keywords": "mill"}
    lines = [[*rows[0], "Checked By"], *([*row.values(), "=A1"] for row in rows)]
    text = "".join("\t".join(line).replace("false", "FALSE") + "\r\n" for line in lines)
    Path("o.csv").write_text(text + "\t\t\r\n", "utf-16", newline="")
    Path("p/a.jpg").rename("p/z.jpg")
    assert run(*NIGHTLY).status == 0
    header, *after = (line.split("\t") for line in Path("o.csv").read_text().splitlines())
    assert header[-1] == "Checked By" and [row[0] for row in after] == [
        "p/sub/c.png",
        "p/b.jpg",
        "p/z.jpg",
    ]
    assert after[0][2:] == ["A mill.", "false", "mill", "one 1", "", "=A1"]
    assert fields("p/sub/c.png.xmp") == [draft(3), "A mill.", "Model one saw it."]


def save_table(rows, path="o.csv", without=()):
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        columns = [name for name in rows[0] if name not in without]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def keywords(path="p/a.jpg.xmp"):
    return Packet(Path(path).read_bytes()).items(SUBJECT)


def test_a_deleted_column_or_an_emptied_paragraph_takes_nothing_away(run):
    run(*NIGHTLY)
    rows = table("o.csv")
    rows[0] |= {"paragraph": "Anna.", "alt_text": "A girl.", "keywords": "well; number 1"}
    save_table(rows)
    run(*NIGHTLY)
    before = table("o.csv")
    save_table([row | {"paragraph": ""} for row in before], without=["alt_text", "keywords"])
    run(*NIGHTLY)
    assert table("o.csv") == before and keywords() == ["well", "number 1"]


@pytest.mark.parametrize(
    ("cell", "added"),
    [
        ("number 1; by one; Berg, Anna", ["Berg, Anna"]),
        ("number 1; by one, well", ["well"]),
        ("well, mill, number 1, by one", ["well", "mill"]),
    ],
)
def test_a_keyword_may_hold_a_comma(run, cell, added):
    run(*NIGHTLY)
    rows = table("o.csv")
    save_table([rows[0] | {"keywords": cell}, *rows[1:]])
    run(*NIGHTLY)
    assert keywords() == [*added, "number 1", "by one"]
    save_table(rows)
    run(*NIGHTLY)
    assert keywords() == ["number 1", "by one"]


@pytest.mark.parametrize("earlier", ["", "Anna, I think."])
def test_a_sheet_that_was_open_during_a_run_brings_back_no_old_text(run, earlier):
    if earlier:
        Path("p/a.txt").write_text(earlier)
    run(*NIGHTLY)
    rows = table("o.csv")
    Path("p/a.txt").write_text("Anna.")
    run(*NIGHTLY, "--model", "two", "--overwrite")
    rows[1]["alt_text"] = "A mill."
    save_table(rows)
    run(*NIGHTLY, "--model", "two")
    texts = {"p/a.jpg": "Anna.", "p/b.jpg": draft(2, "two"), "p/sub/c.png": draft(3, "two")}
    assert paragraphs() == hits() == texts
    assert [row["author"] for row in table("o.csv")] == ["person", "two 1", "two 1"]
    assert fields("p/b.jpg.xmp")[1] == "A mill."
    assert keywords("p/b.jpg.xmp") == ["number 2", "by two"]


@pytest.mark.parametrize("first", ["Anna.", draft(1)])
def test_an_edit_can_be_undone_in_its_cell(run, first):
    run(*NIGHTLY)
    rows = table("o.csv")
    for text in (first, "Berta.", first):
        save_table([rows[0] | {"paragraph": text}, *rows[1:]])
        run(*NIGHTLY)
        assert paragraphs()["p/a.jpg"] == hits()["p/a.jpg"] == fields("p/a.jpg.xmp")[0] == text


@pytest.mark.parametrize("is_reopened", [True, False])
def test_the_alt_text_follows_a_paragraph_that_is_edited_in_an_open_sheet(run, is_reopened):
    run(*NIGHTLY)
    rows = table("o.csv")
    for text in ("Anna.", "Berta."):
        rows = table("o.csv") if is_reopened else rows
        for _ in range(2):
            save_table([rows[0] | {"paragraph": text}, *rows[1:]])
            run(*NIGHTLY)
        assert fields("p/a.jpg.xmp")[:2] == [text, text] and table("o.csv")[0]["alt_text"] == text


def test_a_table_takes_away_no_keyword_that_a_person_put_elsewhere(run):
    run(*NIGHTLY)
    rows = table("o.csv")
    packet = Packet((sidecar := Path("p/a.jpg.xmp")).read_bytes())
    packet.set_items(SUBJECT, ["well", *keywords()])
    sidecar.write_bytes(packet.content())
    run(*NIGHTLY)
    save_table([rows[0] | {"keywords": "number 1"}, *rows[1:]])
    run(*NIGHTLY)
    assert keywords() == table("o.csv")[0]["keywords"].split("; ") == ["well", "number 1"]


def test_an_earlier_draft_can_be_pasted_back(run):
    run(*NIGHTLY)
    run(*NIGHTLY, "--model", "two", "--overwrite")
    replace_in("o.csv", draft(1, "two"), draft(1))
    run(*NIGHTLY, "--model", "two", "--overwrite")
    assert paragraphs()["p/a.jpg"] == hits()["p/a.jpg"] == draft(1)


def test_a_sheet_saved_under_another_name_keeps_its_alt_text_and_keywords(run):
    run(*NIGHTLY)
    rows = table("o.csv")
    rows[0] |= {"alt_text": "A girl.", "keywords": "number 1; by one; well"}
    rows[1] |= {"paragraph": "Berta."}
    save_table(rows, "new.csv")
    run("describe", "p", "-o", "new.csv", "--sidecar", "xmp", "--overwrite", "--model", "two")
    rows = table("new.csv")
    assert [row["alt_text"] for row in rows] == ["A girl.", "Berta.", "Picture 3."]
    assert fields("p/a.jpg.xmp")[:2] == [draft(1, "two"), "A girl."]
    assert keywords() == ["well", "number 1", "by two"]


def test_a_table_may_come_back_with_its_accents_decomposed(run):
    save("p/Zoë.jpg", 5)
    run(*NIGHTLY)
    replace_in("o.csv", "number 5", "Café; number 5")
    run(*NIGHTLY)
    replace_in("o.csv", draft(5), "Anna.")
    Path("o.csv").write_bytes(normalize("NFD", Path("o.csv").read_bytes().decode()).encode())
    run(*NIGHTLY)
    assert paragraphs()["p/Zoë.jpg"] == "Anna." and keywords("p/Zoë.jpg.xmp")[0] == "Café"


def test_a_workbook_is_no_results_file(run):
    outcome = run("describe", "p", "-o", "o.xlsx")
    assert outcome.status == 2 and ".csv" in outcome.err and not Path("o.xlsx").exists()


def test_a_broken_edit_is_refused_and_never_lost(run):
    run("describe", "p", "-o", "o.jsonl")
    replace_in("o.jsonl", draft(2), 'Say "hi".')
    broken = Path("o.jsonl").read_text()
    outcome = run("describe", "p", "-o", "o.jsonl")
    assert outcome.status == 1 and "line 2" in outcome.err and "--overwrite" not in outcome.err
    assert run("describe", "p", "-o", "o.jsonl", "--overwrite").status == 0
    assert Path("o.jsonl.old").read_text() == broken


def test_results_that_lost_their_journal_are_continued(run, model):
    run("describe", "p", "-o", "first.csv")
    replace_in(Path("first.csv").rename("o.csv"), draft(2), "Berta.")
    Path("p/a.jpg").rename("p/z.jpg")
    run("describe", "p", "-o", "o.csv")
    assert paragraphs() == {"p/z.jpg": draft(1), "p/b.jpg": "Berta.", "p/sub/c.png": draft(3)}
    assert [row["author"] for row in table("o.csv")] == ["one 1", "person", "one 1"]


def test_a_new_results_file_is_the_named_models(run, model):
    run("describe", "p", "-o", "first.csv")
    run("describe", "p", "-o", "o.csv", "--model", "two")
    assert paragraphs()["p/a.jpg"] == draft(1, "two")
    assert "3 kept" in run("describe", "p", "-o", "first.csv").err
    assert paragraphs("first.csv")["p/a.jpg"] == draft(1)


def test_a_picture_that_takes_anothers_name_keeps_its_own_text(run, model):
    command = "describe", "p", "--sidecar", "txt", "-o", "o.csv", "--index", "index"
    run(*command)
    Path("p/a.txt").write_text("Anna.")
    Path("p/b.jpg").replace("p/a.jpg")
    run(*command)
    assert paragraphs() == hits() == {"p/a.jpg": draft(2), "p/sub/c.png": draft(3)}
    assert Path("p/a.txt").read_text().strip() == draft(2) and len(model.described) == 3
    assert [path.read_text() for path in Path("p").glob("*.unmatched")] == ["Anna."]
    save("p/back.jpg", 1)
    run(*command)
    assert Path("p/back.txt").read_text() == paragraphs()["p/back.jpg"] == "Anna."


@pytest.mark.parametrize("with_sidecars", [True, False])
def test_swapped_pictures_keep_their_text(run, model, with_sidecars):
    run(*NIGHTLY)
    replace_in("p/a.jpg.xmp", draft(1), "Anna.")
    tick()
    swap("p/a.jpg", "p/b.jpg")
    if with_sidecars:
        swap("p/a.jpg.xmp", "p/b.jpg.xmp")
    run("index", "p", "-o", "index")  # which renames no sidecar
    assert (hits()["p/a.jpg"], hits()["p/b.jpg"]) == (draft(2), "Anna.")
    run(*NIGHTLY)
    assert (fields("p/a.jpg.xmp")[0], fields("p/b.jpg.xmp")[0]) == (draft(2), "Anna.")
    assert paragraphs() == hits() and len(model.described) == len(model.encoded) == 3


def test_scans_of_one_size_name_and_time_are_told_apart(run):
    for folder, number in (("x", 5), ("y", 6)):
        os.utime(save(f"p/{folder}/1.bmp", number), (1, 1))
    run(*NIGHTLY)
    swap("p/x", "p/y")
    run(*NIGHTLY)
    assert (paragraphs()["p/x/1.bmp"], hits()["p/y/1.bmp"]) == (draft(6), draft(5))


@pytest.mark.parametrize("along", [True, False])
@pytest.mark.parametrize("lost", ["", ".parascribe", "*.xmp", "[.]p*|*.xmp"])
def test_a_folder_on_another_disk_is_not_described_again(run, model, along, lost, monkeypatch):
    run(*NIGHTLY)
    replace_in("p/a.jpg.xmp", draft(1), "Anna.")
    run(*NIGHTLY)
    ignored = shutil.ignore_patterns(*lost.split("|"))
    shutil.copytree("p", "disk/p", ignore=ignored, copy_function=shutil.copy)
    shutil.rmtree("p")
    if along:
        for name in ("index", "o.csv", ".o.csv.parascribe"):
            shutil.move(name, "disk")
        monkeypatch.chdir("disk")
        assert all(map(os.path.exists, indexed("index")))
    folder = "p" if along else "disk/p"
    assert run("describe", folder, *NIGHTLY[2:]).status == 0
    expected = {"a.jpg": "Anna.", "b.jpg": draft(2), "sub/c.png": draft(3)}
    assert paragraphs() == hits() == {f"{folder}/{name}": text for name, text in expected.items()}
    assert len(model.described) == len(model.encoded) == 3
    assert fields(f"{folder}/a.jpg.xmp")[0] == "Anna."


def test_an_index_that_moves_alone_still_finds_its_pictures(run):
    run("index", "p", "-o", "index")
    before = hits()
    shutil.move("index", "far/away")
    assert hits("far/away") == before and "3 unchanged" in run("index", "p", "-o", "far/away").err
    assert hits("far/away") == before


def test_a_copy_has_the_text_of_its_original_until_it_gets_its_own(run, model):
    run(*NIGHTLY)
    replace_in("p/a.jpg.xmp", draft(1), "Anna.")
    shutil.copy("p/a.jpg", "p/copy.jpg")
    run(*NIGHTLY)
    assert hits()["p/copy.jpg"] == "Anna." and len(model.described) == len(model.encoded) == 3
    replace_in("p/copy.jpg.xmp", "Anna.", "Berta.")
    run(*NIGHTLY)
    assert (paragraphs()["p/a.jpg"], paragraphs()["p/copy.jpg"]) == ("Anna.", "Berta.")


def test_a_retouched_picture_keeps_a_persons_text_and_another_picture_does_not(run):
    Path("p/a.txt").write_text("Anna.")
    Path("p/b.txt").write_text("Berta.")
    command = "describe", "p", "--sidecar", "txt", "-o", "o.csv"
    run(*command)
    Image.open("p/a.jpg").resize((40, 30)).save("p/a.jpg")
    Image.open("p/sub/c.png").resize((40, 30)).save("p/sub/c.png")
    save("p/b.jpg", 7)
    run(*command, "--model", "two")
    texts = {"p/a.jpg": "Anna.", "p/b.jpg": draft(7, "two"), "p/sub/c.png": draft(3, "two")}
    assert paragraphs() == texts and Path("p/sub/c.txt").read_text().strip() == draft(3, "two")
    assert [path.read_text() for path in Path("p").glob("*.unmatched")] == ["Berta."]


def scene(seed, moment="", caption=""):
    """Saves p/a.jpg. All have one layout and the same colours, and differ in their details."""
    details = np.random.default_rng(seed).integers(0, 60, (32, 32, 1))
    pixels = np.broadcast_to(details + 5 * np.arange(32)[:, None, None], (32, 32, 3))
    exif = Image.Exif()
    if moment:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = moment
    if caption:
        exif[ExifTags.Base.ImageDescription] = caption
    Image.fromarray(pixels.astype(np.uint8)).resize((160, 120)).save("p/a.jpg", exif=exif)


def darken():
    Image.open("p/a.jpg").point(lambda value: value * 0.7).save("p/a.jpg")


def crop():
    Image.open("p/a.jpg").crop((20, 4, 150, 110)).save("p/a.jpg")


NOON, LATER = "1987:06:01 12:00:00", "1987:06:01 12:00:01"


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [
        (crop, True),
        (lambda: scene(2), False),
        (lambda: scene(2, NOON), False),  # a batch of scans was given one date
        (lambda: (darken(), Image.open("p/a.jpg").rotate(180).save("p/a.jpg")), True),
    ],
)
@pytest.mark.parametrize("place", ["txt", "row", "unread row"])
def test_a_text_outlasts_retouching_but_not_replacing(run, place, change, is_kept):
    scene(1, NOON)
    command = "describe", "p", "-o", "o.csv", *["--sidecar", "txt"] * (place == "txt")
    run(*command)
    replace_in("p/a.txt" if place == "txt" else "o.csv", paragraphs()["p/a.jpg"], "Anna.")
    if place != "unread row":
        run(*command)
    change()
    outcome = run(*command)
    assert (paragraphs()["p/a.jpg"] == "Anna.") == is_kept != (".unmatched" in outcome.err)
    assert is_kept != any("Anna." in path.read_text() for path in Path().rglob("*.unmatched"))


@pytest.mark.parametrize("change", ["retouched", "replaced", "swapped", "copied"])
def test_a_sidecar_knows_its_picture_without_the_catalog(run, change):
    scene(1)
    command = "describe", "p", "--sidecar", "xmp"
    run(*command)
    replace_in("p/a.jpg.xmp", fields("p/a.jpg.xmp")[0], "Anna.")
    shutil.rmtree("p/.parascribe")
    original = Path("p/a.jpg").read_bytes()
    {
        "retouched": crop,
        "replaced": lambda: scene(2),
        "swapped": lambda: swap("p/a.jpg", "p/b.jpg"),
        "copied": lambda: shutil.copy("p/a.jpg.xmp", "p/b.jpg.xmp"),  # as a template
    }[change]()
    expected = {"retouched": "a", "replaced": "", "swapped": "b", "copied": "ab"}[change]
    assert ("Anna." in run("describe", "p/a.jpg").out) == ("a" in expected)
    assert "0 missing, 0 failed" in run(*command).err
    assert "".join(n for n in "ab" if fields(f"p/{n}.jpg.xmp")[0] == "Anna.") == expected
    if change == "replaced":
        Path("p/back.jpg").write_bytes(original)
        run(*command)
        assert fields("p/back.jpg.xmp")[0] == "Anna."


def test_a_draft_that_a_photo_manager_repeats_in_the_sidecar_stays_a_draft(run):
    run(*NIGHTLY)
    packet = Packet((sidecar := Path("p/a.jpg.xmp")).read_bytes())
    packet.set_text(TEXTS["exif"], draft(1))
    sidecar.write_bytes(packet.content())
    run(*NIGHTLY, "--overwrite", "--model", "two")
    assert table("o.csv")[0]["author"] == "two 1" and draft(1) not in sidecar.read_text()


def test_the_next_frame_is_another_picture_until_a_person_says_otherwise(run):
    scene(1, NOON)
    Path("p/a.txt").write_text("Anna.")
    run(*NIGHTLY)
    scene(1, LATER)
    picture = Image.open("p/a.jpg")
    picture.save("p/a.jpg", quality=50, exif=picture.getexif())
    assert "a.txt: about another picture" in run("describe", "p", "-o", "o.csv").err
    run(*NIGHTLY)
    assert hits()["p/a.jpg"] != "Anna."
    next(Path("p").glob("*.txt.unmatched")).replace("p/a.txt")
    run(*NIGHTLY)
    assert hits()["p/a.jpg"] == "Anna."


@pytest.mark.parametrize("seed", [1, 2])
def test_a_file_that_was_caught_half_written_is_judged_once_it_is_whole(run, seed):
    scene(1)
    Path("p/a.txt").write_text("Anna.")
    run(*NIGHTLY)
    Path("p/a.jpg").write_bytes(b"")
    run(*NIGHTLY)
    scene(seed)
    darken()
    run(*NIGHTLY)
    assert (hits()["p/a.jpg"] == "Anna.") == Path("p/a.txt").exists() == (seed == 1)


def test_a_caption_that_an_editor_drops_is_kept(run):
    scene(1, caption="Anna at the well.")
    run("describe", "p", "-o", "o.csv")
    darken()
    run(*NIGHTLY)
    assert paragraphs()["p/a.jpg"] == fields("p/a.jpg.xmp")[0] == "Anna at the well."


@pytest.mark.parametrize("change", [lambda: os.utime("p/a.jpg", (1, 1)), darken])
def test_a_text_is_withdrawn_even_if_its_picture_was_touched(run, change):
    scene(1)
    Path("p/a.txt").write_text("Anna.")
    command = "describe", "p", "-o", "o.csv", "--index", "index"
    run(*command)
    Path("p/a.txt").unlink()
    change()
    run(*command)
    assert paragraphs() == hits() and hits()["p/a.jpg"].startswith("Picture")


@pytest.mark.parametrize("name", ["page.html", "Report.DOCX", "notes.md"])
def test_a_document_is_pointed_to_alt(run, name):
    Path(name).write_text("Hello")
    alone, mixed = run("describe", name), run("describe", name, "p/a.jpg")
    assert (alone.status, mixed.status, alone.err.count("\n")) == (1, 1, 1)
    assert all(name in err and "parascribe alt" in err for err in (alone.err, mixed.err))
    assert draft(1) in mixed.out and "1 described" in mixed.err and "1 failed" in mixed.err


def test_a_subfolder_and_its_parent_share_what_they_know(run, model):
    run("describe", "p/sub", "--sidecar", "txt")
    run("describe", "p", "--sidecar", "txt", "-o", "o.csv")
    assert {row["author"] for row in table("o.csv")} == {"one 1"} and len(model.described) == 3
    run("describe", "p/sub/c.png", "--sidecar", "txt", "--overwrite", "--model", "two")
    run("describe", "p", "--sidecar", "txt", "--overwrite", "--model", "three")
    assert Path("p/sub/c.txt").read_text().strip() == draft(3, "three")


@pytest.mark.parametrize("emptied", ["p", "p/sub"])
def test_an_unplugged_drive_is_not_a_deletion(run, model, emptied):
    run(*NIGHTLY)
    before = paragraphs()
    Path(emptied).rename("drive")
    Path(emptied).mkdir()
    Path(emptied, ".DS_Store").touch()
    outcome = run(*NIGHTLY)
    assert outcome.status == (emptied == "p") and " 0 missing" not in outcome.err
    assert f"{3 if emptied == 'p' else 1} missing" in run("index", "p", "-o", "index").err
    assert paragraphs() == hits() == before and os.listdir(emptied) == [".DS_Store"]  # noqa: PTH208
    shutil.rmtree(emptied)
    Path("drive").rename(emptied)
    assert "0 described, 3 kept" in run(*NIGHTLY).err and len(model.encoded) == 3


def test_excluded_pictures_are_neither_indexed_nor_missing(run):
    run(*NIGHTLY)
    assert "2 kept, 0 moved, 0 missing" in run(*NIGHTLY, "--exclude", "sub").err
    assert set(hits()) == {"p/a.jpg", "p/b.jpg"}


def test_a_read_only_folder_and_a_plain_look_leave_nothing_behind(run, model):
    assert draft(1) in run("describe", "p").out
    Path("p").chmod(0o555)
    try:
        for _ in range(2):
            run("describe", "p", "-o", "o.csv")
    finally:
        Path("p").chmod(0o755)
    assert not Path("p/.parascribe").exists() and len(model.described) == 6


def test_coco_ids_are_distinct(run):
    run("describe", "p", "-o", "o.json")
    for name, number in {"sub/a.jpg": 5, "7.jpg": 6, "007.png": 7}.items():
        save(f"p/{name}", number)
    run("describe", "p", "-o", "o.json")
    for text in (Path("o.json").read_text(), run("describe", "p", "--format", "coco").out):
        ids = [entry["image_id"] for entry in json.loads(text)]
        assert len(set(ids)) == 6 and "b" in ids


@pytest.mark.skipif(sys.platform != "linux", reason="others allow no such name")
def test_a_name_that_is_not_utf8_reads_back(run):
    save(name := os.fsdecode(b"p/caf\xe9.jpg"), 5)
    run(*NIGHTLY)
    replace_in("o.csv", draft(5), "Coffee.")
    assert "4 kept" in run(*NIGHTLY).err and hits()[name] == "Coffee."
    assert {item.id: item.texts for item in read_dataset("o.csv")}[name] == ("Coffee.",)


def test_an_editor_saves_through_the_collection(run):
    run(*NIGHTLY)
    with Collection("p") as photos:
        picture = photos.scan()[0]
        photos.save(picture, Words(draft(1)), picture.version)  # accepts the draft
        assert photos.text(picture).author == "person"
        seen = picture.version
        replace_in("p/a.jpg.xmp", draft(1), "Theirs.")
        with pytest.raises(Conflict):
            photos.save(picture, Words("Mine."), seen)
        photos.save(picture, Words("Both.", keywords=["well"], dropped=["by one"]), picture.version)
        assert photos.text(picture).keywords == ("well", "number 1")
        with pytest.raises(ParascribeError, match="empty"):
            photos.save(picture, Words(), picture.version)
    assert fields("p/a.jpg.xmp")[0] == Path("p/a.txt").read_text().strip() == "Both."
    run(*NIGHTLY, "--overwrite")
    assert paragraphs()["p/a.jpg"] == hits()["p/a.jpg"] == "Both."

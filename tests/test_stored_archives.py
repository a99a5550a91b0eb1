"""Archives as each release left them, now in another folder. The fixtures are never made again."""

import json
import shutil
from pathlib import Path

import pytest
from stand_ins import StandIn, replace_in, save, table

import parascribe
from parascribe.vision.encoders import PictureEncoder

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def unpack(name, stand_in=True):
        for part in ("stored-v1/encoder", "stored-v2/run"):
            shutil.copytree(FIXTURES / part, tmp_path / Path(part).name)
        monkeypatch.chdir(shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True))
        return StandIn().install(monkeypatch) if stand_in else None

    return unpack


def hits():
    with parascribe.Index("archive.index", "run", precision="fp32") as index:
        return {Path(hit.image).name: hit for hit in index.search("red")}


def test_sidecars_of_0_2_are_a_persons_and_its_rows_are_not(run, unpack):
    unpack("stored-v2-archive")
    sidecars = {path: path.read_bytes() for path in Path("archive").glob("*.[tx]*")}
    replace_in("archive.csv", "green0.png,The picture is", "green0.png,Anna's picture is")
    for kind in ("txt", "xmp"):
        assert run("describe", "archive", "-o", "archive.csv", "--sidecar", kind).status == 0
    authors = [row["author"] for row in table("archive.csv")]
    assert authors == ["person", "person", "person", "parascribe 0.2"]
    run("describe", "archive", "-o", "archive.csv", "--sidecar", "xmp", "--overwrite")
    assert [row["author"] for row in table("archive.csv")] == [*authors[:3], "one 1"]
    assert len(sidecars) == 2 and sidecars == {path: path.read_bytes() for path in sidecars}


@pytest.mark.parametrize("name", ["archive.csv", "archive.json", "archive.txt"])
def test_results_of_0_2_follow_their_folder_and_go_on_under_another_model(run, unpack, name):
    model = unpack("stored-v2-archive")
    Path("archive").rename("moved")
    save("moved/new.png", 1)
    assert "1 described, 0 kept, 4 moved, 0 missing" in run("describe", "moved", "-o", name).err
    text = Path(name).read_text()
    assert model.described == ["new.png"] and text.count("moved/") == 5 and "archive/" not in text
    assert name == "archive.txt" or (text.count("parascribe 0.2"), text.count("one 1")) == (2, 1)


def test_an_index_of_0_2_follows_its_pictures_without_encoding_them(run, unpack, monkeypatch):
    unpack("stored-v2-archive", stand_in=False)
    monkeypatch.delattr(PictureEncoder, "encode")
    before = hits()
    Path("archive/green0.png").rename("archive/other.png")
    update = parascribe.index("archive", "archive.index", "run")
    after = hits()
    assert (update.moved, update.added, len(after)) == (4, 0, 4)
    assert after["other.png"].score == before["green0.png"].score
    assert not any(hit.missing for hit in after.values()) and after["blue0.png"].author == "person"


def test_an_ending_that_a_journal_of_0_1_cannot_vouch_for_is_kept(run, unpack):
    unpack("stored-v1")
    whole = Path("results.jsonl").read_bytes()
    Path("results.jsonl").write_bytes(whole[:-50])
    assert "1 described, 3 kept" in run("describe", "--data", "photos", "-o", "results.jsonl").err
    rows = [json.loads(line) for line in Path("results.jsonl").read_text().splitlines()]
    assert [row["author"] for row in rows] == ["parascribe 0.1"] * 3 + ["one 1"]
    assert Path("results.jsonl.cut").read_bytes() == whole.splitlines()[-1][:-49]


def test_an_archive_with_a_catalog_knows_whose_each_text_is(run, unpack):
    model = unpack("stored-v3-archive")
    command = "describe", "archive", "--sidecar", "txt", "-o", "archive.csv"
    assert "0 described" in run(*command).err and not model.described
    assert (hits()["red0.png"].paragraph, hits()["red0.png"].author) == ("Anna's barn.", "person")
    assert not any(hit.missing for hit in hits().values())
    run(*command, "--overwrite")
    assert [row["author"] for row in table("archive.csv")] == ["one 1", "one 1", "person", "one 1"]
    assert "Model one" in Path("archive/blue0.txt").read_text()

"""What earlier releases stored must still open. The fixtures are never made again."""

import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
from toys import EXAMPLES

import parascribe
from parascribe.retrieval.searching import SearchMethod
from parascribe.vision.encoders import PictureEncoder

STORED = Path(__file__).parent / "fixtures/stored-v1"


@pytest.fixture(params=["stored-v1", "stored-v2"])
def stored(request, tmp_path, monkeypatch):
    """Its paths are relative to its own folder. A later version replaces only what changed."""
    for version in (STORED, STORED.with_name(request.param)):
        shutil.copytree(version, tmp_path / "stored", dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / "stored")
    monkeypatch.setenv("PARASCRIBE_CACHE", "cache")
    return json.loads(Path("expected.json").read_text())


def test_a_model_says_what_it_said(stored):
    model = parascribe.load("run", precision="fp32")
    assert {name: model.describe(name).paragraph for name in stored} == stored


def test_a_run_goes_on_from_its_checkpoints_and_its_cache(stored, monkeypatch):
    monkeypatch.delattr(PictureEncoder, "encode")
    before = Path("run/log.jsonl").read_text().splitlines()
    run = parascribe.train("photos", "run", settings={"writer.epochs": 5})
    assert run.stages["writer"].epoch == 5
    assert Path("run/log.jsonl").read_text().splitlines()[:-1] == before


def test_an_index_is_searched(stored):
    with parascribe.Index("index", "run", precision="fp32") as index:
        for name, paragraph in stored.items():
            hit = index.search_by_picture(name)[0]
            assert (hit.image, hit.paragraph) == (f"/{name}", paragraph)
        assert len(index.search("red", method="encoding")) == len(stored)


def test_a_results_file_is_continued(stored, run):
    before = Path("results.jsonl").read_text()
    outcome = run("describe", "--data", "photos", "--model", "run", "-o", "results.jsonl")
    assert "0 described, 4 kept" in outcome.err and Path("results.jsonl").read_text() == before


@pytest.fixture
def of_first_bundled_model(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED.with_name("stored-v1-bundled"), tmp_path / "stored"))


def test_an_index_outlives_the_bundled_model_that_made_it(of_first_bundled_model):
    def hits():
        with parascribe.Index("index") as index:
            found = [
                index.search("A cat is looking up.", method=m)[0] for m in get_args(SearchMethod)
            ]
            return [*found, index.search_by_picture(EXAMPLES / "cat.jpg")[0]]

    before = hits()
    assert before[-1].score > 0.9  # the stored vector is this picture's
    # The cat's own file is not here, and is not needed.
    update = parascribe.index([EXAMPLES / "coffee.jpg", EXAMPLES / "rocket.jpg"], "index")
    after = hits()
    assert (update.added, update.moved) == (1, 1) and {hit.image for hit in after} == {
        "/photos/cat.jpg"
    }
    assert "a dark colored eyes" in before[0].paragraph
    assert "cat" in after[0].paragraph and "a dark colored eyes" not in after[0].paragraph


def test_a_results_file_outlives_the_bundled_model_that_began_it(of_first_bundled_model, run):
    before = Path("results.jsonl").read_text()
    Path("set.csv").write_text("image,text\ncat.jpg,A cat.\ncoffee.jpg,A cup.\n")
    data = "--data", "set.csv", "--images", EXAMPLES
    outcome = run("describe", *data, "--model", "bundled", "-o", "results.jsonl")
    old, new = map(json.loads, Path("results.jsonl").read_text().splitlines())
    assert (
        "1 described, 1 kept" in outcome.err and old["sentences"] == json.loads(before)["sentences"]
    )
    assert old["author"] == "parascribe 0.1" and new["author"].startswith("bundled ")


@pytest.mark.parametrize("has_copy", [True, False])
def test_a_fine_tuning_run_outlives_its_parent(stored, has_copy):
    parascribe.train("photos", "tuned", start_from="run", epochs=1)
    shutil.rmtree("run")
    if has_copy:
        Path("tuned/model.json").unlink()  # as if it had not finished
    else:
        shutil.rmtree("tuned/parent")  # release 0.1 kept none
    assert parascribe.train("photos", "tuned", epochs=2).stages["writer"].epoch == 2

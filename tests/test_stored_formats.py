"""What earlier releases stored must still open. The fixtures are never made again."""

import json
import shutil
from pathlib import Path

import pytest

import parascribe
from parascribe.vision.encoders import PictureEncoder

STORED = Path(__file__).parent / "fixtures/stored-v1"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Its paths are relative to its own folder."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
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
    assert (outcome.err, Path("results.jsonl").read_text()) == ("4 done before\n", before)

"""The model that ships, on real pixels."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from toys import EXAMPLES

import parascribe
from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.trained import Encoded
from parascribe.data.text import count_words


@pytest.fixture(scope="module")
def model():
    return parascribe.load("bundled")


def test_fits_in_25_megabytes_with_megs_encoder(model):
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) <= 25_000_000
    assert model.captioner.meg is not None and model.captioner.length is None


def test_describes_photos_the_same_alone_and_in_a_batch(model):
    photos = [EXAMPLES / "cat.jpg", EXAMPLES / "coffee.jpg"]
    cat, coffee = model.describe_many(photos)
    assert re.fullmatch("bundled [0-9a-f]{8}", cat.author) and cat.author == model.author
    assert "cat" in cat.sentences[0].text and "cup" in coffee.paragraph
    assert [cat.paragraph, coffee.paragraph] == [
        model.describe(photo).paragraph for photo in photos
    ]
    assert all(0 < s.confidence < 1 and not s.doubtful for s in cat.sentences + coffee.sentences)


def test_drafts_and_verifies_text_whoever_wrote_it(model):
    cat = model.encode(EXAMPLES / "cat.jpg")
    (drafts,) = model.draft([cat])
    drafted = {(c.text, round(c.confidence, 3)) for c in drafts}
    assert {
        (s.text, s.confidence) for s in model.describe(EXAMPLES / "cat.jpg").sentences
    } < drafted
    best = max(drafts, key=lambda candidate: candidate.share)
    sentences = [best.text, "A red bus drives down the street.", "A moggy ruminates.", ""]
    again, false, *unknown = model.confidences(cat, sentences)
    assert again == pytest.approx(best.confidence, abs=0.02) and false < 0.1 < again
    assert all(0 <= confidence <= 1 for confidence in unknown)
    seen, unseen, *others = model.word_chances(cat, ["Cat", "bus", "the", "moggy"])
    assert seen > 0.5 > 0.05 > unseen and others == [None, None] and not model.is_unfamiliar(cat)


def test_patches_tell_the_colour_of_a_thing(model):
    coffee = model.encode(EXAMPLES / "coffee.jpg")
    sentences = ["The spoon is silver.", "The table is brown."]
    sentences += ["The spoon is brown.", "The table is silver."]
    silver, brown, *swapped = model.confidences(coffee, sentences)
    assert min(silver, brown) > 0.6 and max(swapped) < 0.25
    assert max(model.confidences(Encoded(coffee.regions), sentences[2:])) > 0.4


def test_obeys_lengths_openings_and_forbidden_words(model):
    photo = EXAMPLES / "cat.jpg"
    assert 120 <= count_words(model.describe(photo, words=120).paragraph) < 140
    assert len(model.describe(photo, sentences=3).sentences) == 3
    text = model.describe(photo, opening="Mr Whiskers is", forbid=["eye"]).paragraph
    assert text.startswith("Mr Whiskers is ") and text.count("Whiskers") == 1 and "eye" not in text


def test_is_unsure_of_what_shows_nothing_and_names_a_graphic(run, tmp_path):
    for colour in ("white", "black", "teal"):
        Image.new("RGB", (400, 300), colour).save(tmp_path / f"{colour}.png")
    Image.fromarray(
        np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
    ).save(tmp_path / "noise.png")
    ImageDraw.Draw(page := Image.new("RGB", (600, 800), "white")).text(
        (40, 40),
        "The meeting was put off until the spring, and the minutes say why.\n" * 35,
        "black",
        font_size=16,
    )
    page.save(tmp_path / "page.png")
    (figure := Figure()).subplots().bar(["cats", "dogs", "fish"], [3, 5, 2])
    figure.savefig(tmp_path / "chart.png")
    outcome = run(
        "describe", tmp_path, "--model", "bundled", "--format", "jsonl", "--sidecar", "txt"
    )
    rows = {Path(row["image"]).stem: row for row in outcome.rows}
    assert "chart" in rows.pop("chart")["sentences"][0]["text"]
    assert re.search("page|text|writing", rows.pop("page")["sentences"][0]["text"])
    assert [(row["paragraph"], row["unsure"]) for row in rows.values()] == [("", True)] * 4
    assert outcome.status == 0 and outcome.err.count("unsure what") == 4
    assert sorted(file.name[:4] for file in tmp_path.glob("*.txt")) == ["char", "page"]


def test_search_finds_photos_by_two_words_or_a_paragraph(tmp_path):
    parascribe.index(EXAMPLES, tmp_path / "index")
    long = "It is evening. The lights are on. " * 20 + "A rocket stands between tall masts. " * 10
    with parascribe.Index(tmp_path / "index") as index:
        for query, name in {"tabby cat": "cat", "hot drink": "coffee", long: "rocket"}.items():
            assert index.search(query)[0].image == str(EXAMPLES / f"{name}.jpg")

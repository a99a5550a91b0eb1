"""The default model, on real pixels."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw
from toys import EXAMPLES

import parascribe
from parascribe.captioners.folders import CAREFUL
from parascribe.data.english import HUES, words_of
from parascribe.data.text import count_words
from parascribe.verification.people import sexes_in

CAT = EXAMPLES / "cat.jpg"


@pytest.fixture(scope="module")
def model():
    return parascribe.load()


@pytest.fixture(scope="module")
def described(model):
    ImageDraw.Draw(sign := Image.new("RGB", (640, 400), "darkgreen")).text(
        (320, 200), "BOAT HIRE", "white", anchor="mm", font_size=100
    )
    pictures = {
        "cat": CAT,
        "rocket": EXAMPLES / "rocket.jpg",
        "grey": Image.open(EXAMPLES / "coffee.jpg").convert("L"),
        "sign": sign,
        "junk": b"junk",
        "blank": Image.new("RGB", (400, 300), "teal"),
        "tiny": Image.open(CAT).resize((20, 14)),
        "noise": Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99), dtype="u1")),
    }
    return dict(zip(pictures, model.describe_many(pictures.values()), strict=True))


def test_is_the_default_and_small(model):
    assert re.fullmatch("careful [0-9a-f]{8}", model.author)
    assert sum(file.stat().st_size for file in CAREFUL.iterdir()) < 40_000_000


def test_names_the_subject_in_one_sentence_of_alt_text(described):
    for name in ("cat", "rocket"):
        one = described[name]
        assert one.alt_text == one.sentences[0].text and len(one.alt_text) <= 150
        assert name in one.alt_text and name in " ".join(one.keywords) and not one.text
        assert all(0.5 <= sentence.confidence < 1 for sentence in one.sentences)


def test_a_pictures_text_does_not_depend_on_its_batch(model, described):
    assert model.describe(CAT).paragraph == described["cat"].paragraph


def test_judges_anyones_sentences(model):
    true, false = model.confidences(CAT, ["A cat looks at the camera.", "A red bus waits nearby."])
    assert true > 0.5 > false


def test_quotes_what_it_read(described):
    assert described["sign"].text == "BOAT HIRE"
    assert described["sign"].paragraph.count('"BOAT HIRE"') == 1


def test_names_no_hue_in_a_grey_picture(described):
    assert "cup" in described["grey"].paragraph
    assert not HUES & set(words_of(described["grey"].paragraph))


def test_sees_no_scene_where_there_is_none(model, described):
    assert isinstance(described["junk"], parascribe.Failure)
    assert all(described[name].unsure for name in ("blank", "tiny", "noise"))
    forced = model.describe(Image.new("RGB", (400, 300), "teal"), words=30)
    assert forced.paragraph == "A blank picture of one plain colour."


def test_obeys_a_length_an_opening_and_forbidden_words(model):
    one = model.describe(CAT, words=45, opening="Mr Whiskers is", forbid=["eye"], neutral=True)
    texts = [sentence.text for sentence in one.sentences]
    assert one.paragraph.startswith("Mr Whiskers is ") and "eye" not in one.paragraph
    assert count_words(one.paragraph) >= 45 and len(set(texts)) == len(texts)
    assert not sexes_in(one.paragraph) and not {"no", "photo"} & set(words_of(one.paragraph))
    assert all(s.doubtful == (s.confidence < 0.5) for s in one.sentences)

"""The rules that work on text alone."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from toys import EXAMPLES

from parascribe.data.english import keywords, with_right_articles
from parascribe.data.pictures import load_picture
from parascribe.generation.drafting import Candidate
from parascribe.verification.edits import has_verb
from parascribe.verification.paragraph import Paragraph
from parascribe.verification.people import SEXES, neutralised, unsure_sexes
from parascribe.verification.quotes import unquoted_print, with_read_quotes
from parascribe.vision.appearance import Appearance
from parascribe.vision.ocr import TextBlock, TextReader


@pytest.mark.parametrize(
    ("sentence", "things"),
    [
        ("A black and white dog sleeps on a wooden bench.", "dog, bench"),
        ("Two traffic lights hang above a wet street.", "traffic lights, street"),
        (
            "A man holding a tennis racket stands in front of a building.",
            "man, tennis racket, building",
        ),
        ('A close-up of a sign that reads "Fresh Fish".', "sign"),
        ("She wears a red hat, and trees line the road.", "hat, trees, road"),
        ("A man in black sits on a car.", "man, car"),
        ("The floor is old and shiny.", "floor"),
        ("One wears a scarf and keeps a hand on the door.", "scarf, hand, door"),
    ],
)
def test_keywords_are_the_things_named(sentence, things):
    assert ", ".join(keywords([sentence, sentence])) == things


@pytest.mark.parametrize(
    ("sentence", "admitted"),
    [
        ("The dog wears a blue collar.", True),
        ("Tall trees line a gravel path.", True),
        ("He holds a yellow ball.", True),
        ("A dog rests near the fence.", False),  # is it the same dog?
        ("The dog is brown.", False),
        ("The black dog chews a long stick.", False),
        ("The man stands near a fence.", False),  # he sat
        ("She holds a yellow ball.", False),
        ("A hat lies under a second hat.", False),
    ],
)
def test_a_paragraph_neither_repeats_nor_contradicts_itself(sentence, admitted):
    (paragraph := Paragraph()).add(Candidate("A man sits on a bench with a brown dog."))
    assert paragraph.admits(sentence) == admitted


def test_nobody_wears_two_of_a_kind():
    (paragraph := Paragraph()).add(Candidate("A man in grey trousers waits at a door."))
    assert not paragraph.admits("He is wearing black pants.")
    assert paragraph.admits("A boy in black pants holds a kite.")


def test_a_sentence_cannot_lean_on_one_that_was_dropped():
    (paragraph := Paragraph()).add(Candidate("A bus stops on a street."))
    assert paragraph.dangles("The bicycle has a basket.", {"bicycle"}, is_next=True)
    assert paragraph.dangles("The woman waves a flag.", set(), is_next=True)
    assert paragraph.dangles("It has a basket.", set(), is_next=False)
    assert not paragraph.dangles("The sky is cloudy.", {"bicycle"}, is_next=False)


@pytest.mark.parametrize(
    ("text", "neutral"),
    [
        ("A man and a woman sit by two boys.", "Two people sit by two children."),
        ("A girl waves.|She holds her kite, and a dog sits by her.",
         "A child waves.|The child holds their kite, and a dog sits by them."),
        ('A male athlete passes a door marked "Men".', 'An athlete passes a door marked "Men".'),
        ("Men and women cheer.", "People cheer."),
        ("A man's hand holds the manual.", "A person's hand holds the manual."),
    ],
)  # fmt: skip
def test_neutral_wording(text, neutral):
    assert neutralised(text.split("|"), SEXES) == neutral.split("|")


def test_only_the_unsure_sex_is_left_out_and_never_from_the_users_words():
    assert unsure_sexes({"man": 0.9, "woman": 0.02}) == {"female"}
    assert unsure_sexes({"man": 0.3, "woman": 0.3}) == {"male", "female"}
    assert neutralised(["A man greets a girl."], ["female"]) == ["A man greets a child."]
    assert neutralised(["The old woman greets a man."], SEXES, "The old woman") == [
        "The old woman greets a person."
    ]


def test_edits_keep_the_grammar():
    assert with_right_articles("An cat under a umbrella, a unicorn.") == (
        "A cat under an umbrella, a unicorn."
    )
    assert has_verb("Trees line the road.") and not has_verb("A man wearing a hat.")


def test_a_quote_is_what_was_read_or_nothing():
    read = [TextBlock("Cheesecake Factory", 0.1, 0.99, (0, 0, 1, 1))]
    assert with_read_quotes('A sign reads "Cheescake Factory".', read) == (
        'A sign reads "Cheesecake Factory".'
    )
    assert with_read_quotes('A sign reads "Crescendo".', read) is None
    assert with_read_quotes('A sign reads "STOP".', []) is None
    assert unquoted_print(["A shop."], read) == read[0]
    assert unquoted_print(['A sign reads "Factory".'], read) is None
    shelf = TextBlock("OAKFIELD'S OAKFIELD Oats", 0.1, 0.99, (0, 0, 1, 1))
    assert unquoted_print(["A shelf."], [shelf]) is None


def test_large_print_is_read_in_blocks_and_small_print_is_not():
    draw = ImageDraw.Draw(sign := Image.new("RGB", (900, 600), "white"))
    draw.text((60, 40), "HARBOUR\nOFFICE", "navy", font_size=90)
    draw.text((60, 400), "Closed on Sundays", "black", font_size=44)
    draw.text((60, 570), "printed by the council", "black", font_size=9)
    reader = TextReader()
    assert [block.text for block in reader.read(sign)] == ["HARBOUR OFFICE", "Closed on Sundays"]
    for empty in (
        load_picture(EXAMPLES / "cat.jpg"),
        *(Image.new("RGB", s) for s in [(1, 1), (900, 20)]),
    ):
        assert reader.read(empty) == []


def test_what_the_pixels_settle():
    def look(picture):
        return Appearance.of(load_picture(picture, 224))

    cat = Image.open(EXAMPLES / "cat.jpg")
    noise = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(90, 700, 3), dtype=np.uint8)
    )
    ImageDraw.Draw(page := Image.new("L", (600, 800), 255)).text((40, 40), "One short line.", 0)
    assert look(cat) == Appearance() and look(cat.convert("L")) == look(page) == Appearance(True)
    for nothing in (cat.resize((24, 16)), noise, Image.new("RGB", (400, 300), "teal")):
        assert look(nothing).no_scene

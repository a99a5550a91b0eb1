"""Binding a colour to a thing, by attention over patches."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from parascribe.data.vocabulary import Vocabulary, WordCounts
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.settings import Shape
from parascribe.verification.colours import ColourBinder, ColouredThings
from parascribe.vision.patches import COLOUR_BINS, with_colours

WORDS = Vocabulary.build(
    WordCounts(["a the and is with man's shirt cup plate tennis ball small red blue"]), 50, 1
)
IS_COLOUR = np.isin(WORDS.tokens, ["red", "blue"])
THINGS = ColouredThings(WORDS, IS_COLOUR)
WIDTH = 16


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("a red and blue cup", ["cup", "cup"]),
        ("the cup is small and red", ["cup"]),
        ("the cup is red and small", ["cup"]),
        ("a red cup and plate", ["cup"]),
        ("the man's shirt is blue", ["shirt"]),
        ("the plate is red with a blue tennis ball", ["plate", "ball"]),
        ("the cup is small", []),
        ("red", ["<pad>"]),
    ],
)
def test_each_colour_finds_its_thing(sentence, expected):
    found = THINGS(WORDS.encode(sentence))
    assert [WORDS.tokens[last] for _, last, _ in found.values()] == expected


def test_each_patch_gets_its_own_pixels_colours():
    picture = Image.new("RGB", (64, 64), "blue")
    picture.paste("red", (32, 0, 64, 32))
    patches = with_colours(torch.ones(4, 3), picture)
    assert patches.shape == (4, 3 + COLOUR_BINS) and (patches[:, :3] == 1).all()
    blue, red = np.eye(COLOUR_BINS)[[3, 48]]
    assert np.allclose(patches[:, 3:], [blue, red, blue, blue], atol=1e-3)


def test_it_learns_which_thing_has_which_colour_where_regions_cannot_tell():
    torch.manual_seed(0)
    vectors, binder = (
        torch.randn(len(WORDS), WIDTH),
        ColourBinder(Shape(features=WIDTH, vocabulary=len(WORDS)), WIDTH, 2),
    )
    binder.colours[[WORDS.ids["red"], WORDS.ids["blue"]]] = torch.arange(2)
    things = vectors[[WORDS.ids["cup"], WORDS.ids["plate"]]]

    def patches(*colours):
        sheet = torch.cat([things, torch.eye(COLOUR_BINS)[list(colours)]], 1)
        return sheet.numpy()

    # Both pictures have a cup, a plate, something red and something blue.
    seen = Regions.stack([patches(0, 1), patches(1, 0)])
    regions = Regions.stack([np.ones((1, WIDTH))] * 2)
    texts = ["A red cup. The plate is blue.", "A blue cup. The plate is red."]
    text = TextBatch.of(list(map(WORDS.encode_paragraph, texts)))
    places, named = THINGS.in_text(text)
    optimizer = torch.optim.Adam(binder.parameters(), 0.02)
    for _ in range(60):
        logs = binder(regions, seen, vectors, named, text.tokens_by_paragraph.owner[places])
        optimizer.zero_grad()
        F.nll_loss(logs, binder.colours[text.targets[places]]).backward()
        optimizer.step()
    with torch.no_grad():
        right, swapped = (
            binder.eval().features(regions, seen[torch.tensor(rows)], vectors, text, THINGS)
            for rows in ([0, 1], [1, 0])
        )
        longer = Regions.stack([patches(0, 1), np.concatenate([patches(1, 0)] * 3)])
        padded = binder.features(regions, longer, vectors, text, THINGS)
    assert (right[places, 1] == 0).all() and (swapped[places, 1] < -1).all()
    assert torch.allclose(padded, right, atol=1e-4)

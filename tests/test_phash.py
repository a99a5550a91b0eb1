"""A picture's perceptual hash outlasts retouching, and no other picture has it."""

import random
from itertools import combinations
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from parascribe.collection.phash import are_alike, phash

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.jpg"))
EDITS = [
    lambda photo: photo.resize((photo.width // 2, photo.height // 2)),
    lambda photo: photo.convert("L"),
    lambda photo: photo.point(lambda value: 255 * (value / 255) ** 0.6),
    lambda photo: ImageEnhance.Contrast(photo).enhance(1.3),
    lambda photo: photo.rotate(90, expand=True),
    ImageOps.mirror,
    lambda photo: ImageOps.crop(photo, photo.height // 40),
    lambda photo: ImageOps.fit(photo, (200, 200), centering=(0.2, 0.2)).rotate(90),
    lambda photo: ImageOps.crop(photo.rotate(1, Image.Resampling.BICUBIC), photo.height // 30),
]


@pytest.fixture
def hashed(tmp_path):
    def hashed(picture, suffix="jpg"):
        picture.save(path := tmp_path / f"picture.{suffix}", quality=50)
        return phash(str(path))

    return hashed


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_a_photo_is_known_after_an_edit(hashed, path):
    photo, before = Image.open(path), phash(str(path))
    assert [are_alike(before, hashed(edit(photo))) for edit in EDITS] == [True] * len(EDITS)
    assert are_alike(before, hashed(photo, "webp"))
    assert are_alike(hashed(ImageOps.crop(photo, photo.height // 20)), before)


def page(seed):
    picture, letters = Image.new("L", (300, 400), 235), random.Random(seed)
    for y in range(40, 360, 16):
        line = "".join(letters.choices("etaoinshrdlumw   ", k=45))
        ImageDraw.Draw(picture).text((35, y), line, fill=20)
    return picture


def test_photos_pages_and_blank_pictures_are_told_apart(hashed):
    mounted = [ImageOps.expand(Image.open(p).resize((180, 120)), 60, "white") for p in EXAMPLES]
    blank = [Image.new("RGB", (40, 30), colour) for colour in ("white", "black", "#ebebeb")]
    pictures = [*map(Image.open, EXAMPLES), *mounted, *map(page, range(3)), *blank]
    assert not any(are_alike(*pair) for pair in combinations(map(hashed, pictures), 2))


def test_a_hash_that_is_absent_or_of_another_kind_matches_nothing():
    for odd in ("", "7f" * 192):
        assert not are_alike(odd, odd) and not are_alike(odd, phash(str(EXAMPLES[0])))

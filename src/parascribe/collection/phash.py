"""Telling a retouched picture from another one, by a perceptual hash.

The hash is the picture's mean colour and the signs of the 32 x 32 lowest terms of its DCT. Fine
detail so counts as much as the layout, which unrelated photos, and pages of text, often share.
"""

import re
from base64 import b64decode, b64encode
from functools import cache

import numpy as np

from parascribe.core.errors import ParascribeError
from parascribe.data.pictures import load_picture

# Unrelated photos give under 0.2, and pages of text under 0.4. Strong tone edits give about 0.8.
LEAST_AGREEMENT = 0.6
# Over all crops, unrelated pictures give under 0.3, and most true crops 0.6 to 0.8.
LEAST_CROP_AGREEMENT = 0.55
_SIDE, _WAVES = 64, 32
_SHORTEST_CROP = 40  # of _SIDE
_NOISE = 1  # a frequency weaker than this has no sign
_FEW = 100  # so few signs could agree by chance
_HASH = re.compile("[A-Za-z0-9+/]{346}==")  # 3 bytes of colour, and 2 bits a term
_COSINES = np.cos(np.pi * np.outer(range(_WAVES), np.arange(_SIDE) + 0.5) / _SIDE) / _WAVES**0.5


def phash(path: str) -> str:
    """Empty if the picture cannot be read."""
    try:
        picture = load_picture(path, _SIDE)
    except ParascribeError:
        return ""
    grey = np.asarray(picture.convert("L"), float)
    waves = _COSINES @ (grey - grey.mean()) @ _COSINES.T
    colour = np.asarray(picture).mean((0, 1)).round().astype(np.uint8)
    signs = np.packbits([waves > _NOISE, waves < -_NOISE])
    return b64encode(colour.tobytes() + signs.tobytes()).decode()


def are_alike(one: str, other: str) -> bool:
    """Whether they are one picture: saved again, resized, cropped, turned or changed in tone."""
    if not all(map(_HASH.fullmatch, (one, other))):
        return False
    hashes = [np.frombuffer(b64decode(text), np.uint8) for text in (one, other)]
    old, new = map(_signs, hashes)
    # Mirroring a picture negates its odd frequencies in that direction.
    mirrors = np.ones(_WAVES), (-1) ** np.arange(_WAVES)
    turns = np.array(
        [turn * np.outer(y, x) for turn in (new, new.T) for y in mirrors for x in mirrors], "f"
    )
    agreed = (old * turns).sum((1, 2)).max()
    fewer, more = sorted(np.count_nonzero(signs) for signs in (old, new))
    if fewer < _FEW:  # a blank picture has only its colour
        tint = np.abs(hashes[0][:3] - hashes[1][:3].astype(int)).max()
        return bool(more - agreed < 8 and tint < 5)
    return bool(
        agreed >= LEAST_AGREEMENT * (fewer * more) ** 0.5
        or _crop_agreement(new, old) >= LEAST_CROP_AGREEMENT  # a crop was undone
        or any(_crop_agreement(old, turn) >= LEAST_CROP_AGREEMENT for turn in turns)
    )


def _signs(hash: np.ndarray) -> np.ndarray:
    above, below = np.unpackbits(hash[3:]).reshape(2, _WAVES, _WAVES).astype(np.float32)
    return above - below


def _crop_agreement(whole: np.ndarray, part: np.ndarray) -> float:
    """The best correlation of `part` with what a crop of `whole` would give.

    The crop to rows y and columns x has the terms maps[y] @ whole @ maps[x].T, so each sum over
    them is one matrix product for all pairs of y and x.
    """
    maps, grams, kept = _crops()
    products = (whole.T @ maps.mT @ part).reshape(len(maps), -1) @ maps.mT.reshape(len(maps), -1).T
    squares = (whole.T @ grams @ whole).reshape(len(maps), -1) @ grams.reshape(len(maps), -1).T
    counts = np.maximum(kept @ np.abs(part) @ kept.T, 4 * _FEW)
    return float((products / np.sqrt(np.maximum(squares, 1) * counts)).max())


@cache
def _crops() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each span of one side: the map from the side's terms to the span's [spans, 32, 32], its
    Gram matrix, and which of the span's terms are coarse enough to be known [spans, 32]."""
    spans = [(at, n) for n in range(_SHORTEST_CROP, _SIDE + 1) for at in range(_SIDE - n + 1)]
    starts, lengths = np.array(spans).T[..., None] / _SIDE
    places = starts + lengths * (np.arange(_SIDE) + 0.5) / _SIDE
    kept = np.arange(_WAVES) < lengths * _WAVES
    maps = kept[..., None] * (_COSINES @ np.cos(np.pi * places[..., None] * np.arange(_WAVES)))
    return maps.astype("f"), (maps.mT @ maps).astype("f"), kept.astype("f")

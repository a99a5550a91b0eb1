"""Telling a retouched picture from another one, by a perceptual hash.

A look is the picture's mean colour and the sign of each of its 32 x 32 lowest spatial frequencies.
Fine detail so counts as much as the layout, which unrelated photos, and pages of text, often share.
"""

from base64 import b64decode, b64encode

import numpy as np

from parascribe.core.errors import ParascribeError
from parascribe.data.pictures import load_picture

# Unrelated photos give under 0.2, and pages of text under 0.4. Strong tone edits give about 0.8.
LEAST_AGREEMENT = 0.6
_SIDE, _WAVES = 64, 32
_NOISE = 1  # a frequency weaker than this has no sign
_FEW = 100  # so few signs could agree by chance
_BYTES = 3 + 2 * _WAVES**2 // 8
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
    """Whether they are one picture: saved again, resized, turned, mirrored or changed in tone."""
    looks = [np.frombuffer(b64decode(look), np.uint8) for look in (one, other)]
    if any(len(look) != _BYTES for look in looks):
        return False
    planes = (np.unpackbits(look[3:]).reshape(2, _WAVES, _WAVES).astype(int) for look in looks)
    old, new = (above - below for above, below in planes)
    # Mirroring a picture negates its odd frequencies in that direction.
    mirrors = np.ones(_WAVES), (-1) ** np.arange(_WAVES)
    agreed = max(
        (old * turned * np.outer(down, across)).sum()
        for turned in (new, new.T)
        for down in mirrors
        for across in mirrors
    )
    fewer, more = sorted(np.count_nonzero(signs) for signs in (old, new))
    if fewer < _FEW:  # a blank picture has only its colour
        return bool(more - agreed < 8 and np.abs(looks[0][:3] - looks[1][:3].astype(int)).max() < 5)
    return bool(agreed >= LEAST_AGREEMENT * (fewer * more) ** 0.5)

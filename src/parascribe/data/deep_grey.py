"""Grey pictures of 16 or 32 bits, whose files do not say which value is white."""

from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image

_WHITES = [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]
_OVERSHOOT = 0.25  # of white: what sharpening or resampling may leave beyond either end
_HIGHLIGHTS = 0.02  # the share of lit pixels that may be brighter still


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def in_eight_bits(image: Image.Image) -> Image.Image:
    lows, highs = zip(*((float(v.min()), float(v.max())) for _, v in _strips(image)), strict=True)
    low, high = min(*lows, 0.0), max(highs)
    if image.mode == "F":
        low, white = _range_of_floats(image, low, high)
    else:  # scanners keep 10 to 14 bits in a 16-bit file: white is the top of the depth in use
        white = next((white for white in _WHITES if high <= white and low == 0), high)
    # Pillow undoes TIFF's WhiteIsZero only up to eight bits.
    negative = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    grey = Image.new("L", image.size)
    for top, values in _strips(image):
        clear = values == image.info["transparency"] if "transparency" in image.info else None
        values.clip(low, white, out=values)
        values -= low
        values *= 255 / max(white - low, 1e-9)
        if clear is not None:
            values[clear] = 255
        levels = values.round(out=values).astype(np.uint8)
        grey.paste(Image.fromarray(255 - levels if negative else levels), (0, top))
    return grey


def _range_of_floats(image: Image.Image, low: float, high: float) -> tuple[float, float]:
    """A usual scale, such as 0 to 1, that nearly all values fit; or else their own range."""
    whites = np.array([1.0, *_WHITES])
    lit, above = 0, np.zeros(len(whites))
    for _, values in _strips(image):
        lit += int(np.count_nonzero(values))
        above += [np.count_nonzero(values > white * (1 + _OVERSHOOT)) for white in whites]
    for white in whites[above <= _HIGHLIGHTS * lit][:1]:
        if low >= -_OVERSHOOT * min(white, high) and high >= white / 8:
            return 0.0, float(white)
    return low, high


def _strips(image: Image.Image) -> Iterator[tuple[int, np.ndarray]]:
    """A few rows at a time, since all of a large scan in float32 takes gigabytes."""
    for top in range(0, image.height, 256):
        strip = image.crop((0, top, image.width, min(top + 256, image.height)))
        yield top, np.nan_to_num(np.array(strip, np.float32), copy=False, posinf=0, neginf=0)

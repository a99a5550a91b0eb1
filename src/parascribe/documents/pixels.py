"""A picture as the page shows it, and what its pixels settle without a model."""

import io
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageFilter

from parascribe.core.errors import ParascribeError
from parascribe.data.pictures import load_picture, opened
from parascribe.documents.base import Crop, Unavailable
from parascribe.documents.svg import is_svg, rendered

LONGEST = 1536
SPACER_SIDE = 3  # anything this thin is a line or a gap
BAR_SIDE = 16  # and so is anything this thin in one plain colour
SMALLEST_SIDE = 32
PLAIN_SPREAD = 8  # of a channel, of 255
FLAT_SPREAD, EDGE_SPREAD = 6, 64  # of the grey levels around a pixel
LEAST_FLAT = 0.2  # the share of a graphic's pixels that are flat
MOST_TEXTURE = 0.05  # and that are neither flat nor near an edge
_DARK = (48, 48, 48)
_METAFILES = (b"\x01\0\0\0", b"\xd7\xcd\xc6\x9a", b"\x01\0\x09\0")

Kind = Literal["spacer", "plain", "tiny", "graphic", "photo"]


@dataclass(frozen=True)
class Raster:
    image: Image.Image
    kind: Kind

    @classmethod
    def of(cls, content: bytes, crop: Crop | None = None) -> "Raster":
        """Raises Unavailable."""
        is_whole = True
        if is_svg(content):
            content, is_whole = rendered(content)
        elif content.startswith(_METAFILES):
            raise Unavailable("the picture is an EMF or WMF, which cannot be read")
        try:
            image = _visible(content)
        except ParascribeError as error:
            raise Unavailable(str(error).removeprefix("<picture>: ")) from error
        if crop:
            image = _cropped(image, crop)
        kind = _kind(image)
        if not is_whole and kind in ("spacer", "plain"):
            raise Unavailable("the SVG's content is in other files or scripts, which are not read")
        return cls(image, kind)


def _visible(content: bytes) -> Image.Image:
    """Over white, unless it is a white logo or the like, made for a dark page."""
    image = load_picture(content, longest=LONGEST)
    if np.asarray(image).min() < 215:
        return image
    with opened(content) as original:  # type: ignore[arg-type]
        if not original.has_transparency_data:
            return image
        original.thumbnail((LONGEST, LONGEST))
        layer = original.convert("RGBA")
    if np.ptp(np.asarray(layer.getchannel("A"))) < 128:
        return image
    dark = Image.new("RGB", layer.size, _DARK)
    dark.paste(layer, mask=layer)
    dark.info = image.info
    return dark


def _cropped(image: Image.Image, crop: Crop) -> Image.Image:
    left, top, right, bottom = crop
    (width, height), (full_width, full_height) = image.size, image.info["original_size"]
    x, y = int(left * width), int(top * height)
    ends = max(round((1 - right) * width), x + 1), max(round((1 - bottom) * height), y + 1)
    part = image.crop((x, y, *ends))
    part.info = {
        "original_size": (part.width * full_width // width, part.height * full_height // height)
    }
    return part


def _kind(image: Image.Image) -> Kind:
    size, pixels = image.info["original_size"], np.asarray(image)
    if min(size) <= SPACER_SIDE:
        return "spacer"
    if max(high - low for low, high in image.getextrema()) <= PLAIN_SPREAD:  # type: ignore[misc]
        # A patch of colour may be a swatch, which means something.
        return "spacer" if min(size) <= BAR_SIDE or pixels.min() >= 255 - PLAIN_SPREAD else "plain"
    if max(size) < SMALLEST_SIDE:
        return "tiny"
    return "graphic" if _is_graphic(image) else "photo"


def _is_graphic(image: Image.Image) -> bool:
    """Lettering has flat areas and sharp edges. A photo has much that is in between."""
    grey = image.convert("L")
    grey.thumbnail((384, 384))

    def spread(side: int) -> np.ndarray:
        high, low = (
            grey.filter(kind(side)) for kind in (ImageFilter.MaxFilter, ImageFilter.MinFilter)
        )
        return np.asarray(high) - np.asarray(low)

    flat = spread(3) <= FLAT_SPREAD
    texture = ~flat & (spread(7) < EDGE_SPREAD)
    return bool(flat.mean() >= LEAST_FLAT and texture.mean() <= MOST_TEXTURE)


def as_png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()

"""The one picture loader: any supported file becomes an upright 8-bit RGB image."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from parascribe.core.errors import ParascribeError, reason

Picture = str | os.PathLike[str] | bytes | Image.Image

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
LOADER_VERSION = 1  # part of the feature cache's key: raise it when the pixels change
LARGE_PIXELS = 30_000_000  # above this, threads take turns, or each would hold a gigabyte

_large_lock = threading.Lock()
_limit_lock = threading.Lock()
_outer_limits: list[int | None] = []


def load_picture(picture: Picture, side: int = 0, longest: int = 0) -> Image.Image:
    """Decode a picture by its content. Squash it to a square of `side`, or fit it in `longest`."""
    try:
        with _our_pixel_limit():
            if isinstance(picture, Image.Image):
                return _finish(picture.copy(), side, longest)
            with _open(picture) as image:
                if enough := (side or longest) * 3 // 2:
                    image.draft(None, (enough, enough))  # JPEG decodes at 1/2 to 1/8
                large = image.width * image.height > LARGE_PIXELS
                with _large_lock if large else nullcontext():
                    try:
                        return _finish(image, side, longest)
                    finally:
                        image.close()  # frees the pixels before the next one's turn
    except ParascribeError:
        raise
    except UnidentifiedImageError as error:
        cause, problem = error, "not a picture in a supported format, or cut off"
    except Exception as error:  # each decoder has its own ways to fail on a damaged file
        cause, problem = error, reason(error)  # type: ignore[assignment]
        if getattr(error, "errno", None) is None:
            problem = f"damaged or cut-off picture ({problem})"
    raise ParascribeError(f"{name_of(picture)}: {problem}") from cause


def name_of(picture: Picture) -> str:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else "<picture>"


def _open(picture: str | os.PathLike[str] | bytes) -> Image.Image:
    _set_up_pillow()
    size = len(picture) if isinstance(picture, bytes) else Path(picture).stat().st_size
    if size == 0:
        raise ParascribeError(f"{name_of(picture)}: the file is empty")
    too_large = f"{name_of(picture)}: over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        image = Image.open(
            io.BytesIO(picture) if isinstance(picture, bytes) else picture, "r", FORMATS
        )
    except Image.DecompressionBombError as error:
        raise ParascribeError(too_large) from error
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ParascribeError(too_large)
    return image


def _finish(image: Image.Image, side: int, longest: int) -> Image.Image:
    image.load()
    # After turning the pixels Pillow writes the EXIF back, which fails on any mistyped tag.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _grey_in_eight_bits(image)
    if image.has_transparency_data:
        see_through = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(see_through, mask=see_through)
    elif image.mode not in ("RGB", "L"):
        image = image.convert("RGB")
    if side:
        image = image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3.0)
    elif longest:
        image.thumbnail((longest, longest))
    return image.convert("RGB")


def _grey_in_eight_bits(image: Image.Image) -> Image.Image:
    def strips() -> Iterator[tuple[int, np.ndarray]]:
        """A few rows at a time, since all of a large scan in float32 takes gigabytes."""
        for top in range(0, image.height, 256):
            strip = image.crop((0, top, image.width, min(top + 256, image.height)))
            yield top, np.nan_to_num(np.array(strip, np.float32), copy=False, posinf=0, neginf=0)

    lows, highs = zip(*((float(v.min()), float(v.max())) for _, v in strips()), strict=True)
    low, high = min(*lows, 0.0), max(highs)
    # Scanners keep 10 to 14 bits in a 16-bit file: white is the top of the depth in use.
    whites = [1.0] * (image.mode == "F") + [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]
    white = next((white for white in whites if high <= white and low == 0), high)
    grey = Image.new("L", image.size)
    for top, values in strips():
        clear = values == image.info["transparency"] if "transparency" in image.info else None
        values -= low
        values *= 255 / max(white - low, 1e-9)
        if clear is not None:
            values[clear] = 255
        grey.paste(Image.fromarray(values.round(out=values).astype(np.uint8)), (0, top))
    return grey


@cache
def _set_up_pillow() -> None:
    """The settings that Pillow keeps for the whole process."""
    from pillow_heif import register_heif_opener

    register_heif_opener()
    # Smaller blocks stay in the heap of each thread that has decoded a large picture.
    Image.core.set_block_size(max(Image.core.get_block_size(), 2**26))
    # Pillow warns about odd metadata and large sizes that this module goes on to handle.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
    warnings.filterwarnings("ignore", f".*exceeds limit of {MAX_PIXELS} ", module=r"PIL\.")


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Pillow's limit is a global, too low for phone photos: raise it only while we decode."""
    with _limit_lock:
        _outer_limits.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    try:
        yield
    finally:
        with _limit_lock:
            Image.MAX_IMAGE_PIXELS = _outer_limits.pop()

"""The one picture loader: any supported file becomes an upright 8-bit RGB image."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from parascribe.errors import ParascribeError, reason

Picture = str | os.PathLike[str] | bytes | Image.Image

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
LOADER_VERSION = 1  # part of the feature cache's key: raise it when the pixels change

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
                return _finish(image, side, longest)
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
    _register_heif()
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
    values = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
    low, high = min(float(values.min()), 0.0), float(values.max())
    # Scanners keep 10 to 14 bits in a 16-bit file: white is the top of the depth in use.
    whites = [1.0] * (image.mode == "F") + [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]
    white = next((white for white in whites if high <= white and low == 0), high)
    clear = values == image.info["transparency"] if "transparency" in image.info else None
    values -= low
    values *= 255 / max(white - low, 1e-9)
    if clear is not None:
        values[clear] = 255
    return Image.fromarray(values.round(out=values).astype(np.uint8))


@cache
def _register_heif() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()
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

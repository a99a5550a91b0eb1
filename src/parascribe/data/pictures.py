"""The one picture loader: any supported file becomes an upright 8-bit sRGB image."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from parascribe.core.errors import ParascribeError, reason
from parascribe.data.colour import conversion_to_srgb
from parascribe.data.deep_grey import in_eight_bits, is_deep
from parascribe.data.jpeg import with_end_marker
from parascribe.data.orientation import sidecar_orientation, turned, undoing
from parascribe.data.raw import RawFile, holds_raw

Picture = str | os.PathLike[str] | bytes | Image.Image

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
LOADER_VERSION = 2  # raise it when the pixels change, and say for which pictures in loader_key
LARGE_PIXELS = 30_000_000  # above this, threads take turns, or each would hold a gigabyte

_large_lock = threading.Lock()
_limit_lock = threading.Lock()
_outer_limits: list[int | None] = []


class _Size(NamedTuple):
    side: int
    longest: int
    resample: Image.Resampling


def load_picture(
    picture: Picture,
    side: int = 0,
    longest: int = 0,
    resample: Image.Resampling = Image.Resampling.BICUBIC,
) -> Image.Image:
    """Decode a picture by its content. Squash it to a square of `side`, or fit it in `longest`.

    The result carries none of the file's metadata. Its `info` has only "original_size": the
    upright picture's width and height before any scaling.
    """
    size = _Size(side, longest, resample)
    cause: Exception
    try:
        with _our_pixel_limit():
            if isinstance(picture, Image.Image):
                image = _upright(picture.copy())
                return _finish(image, size, image.info.get("original_size", image.size))
            name = name_of(picture)
            with _open(picture) as file:
                decode = _decode_raw if holds_raw(file, name) else _decode
                chosen = None if isinstance(picture, bytes) else sidecar_orientation(name)
                return decode(file, name, chosen, size)
    except ParascribeError:
        raise
    except Image.DecompressionBombError as error:
        cause, problem = error, f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    except UnidentifiedImageError as error:
        cause, problem = error, "not a picture in a supported format, or cut off"
    except Exception as error:  # each decoder has its own ways to fail on a damaged file
        cause, problem = error, reason(error)
        if getattr(error, "errno", None) is None:
            problem = f"damaged or cut-off picture ({problem})"
    raise ParascribeError(f"{name_of(picture)}: {problem}") from cause


def loader_key(path: Path) -> dict[str, object]:
    """What a picture's pixels depend on besides its bytes, for the key of a cache.

    Most pictures load as they did under version 1, so what was cached for them still holds.
    """
    try:
        with _our_pixel_limit(), _open(path) as file:
            image = None if holds_raw(file, str(path)) else Image.open(file, "r", FORMATS)
            chosen = sidecar_orientation(path)
            if chosen and (image is None or chosen != _orientation(image)):
                return {"loader": LOADER_VERSION, "orientation": chosen}
            changed = image is None or image.format == "TIFF" or bool(conversion_to_srgb(image))
    except Exception:  # loading it will say why
        changed = True
    return {"loader": LOADER_VERSION if changed else 1}


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """The undecoded image, for its metadata. Pillow's errors are the caller's to handle."""
    with _our_pixel_limit(), _open(path) as file:
        yield Image.open(file, "r", FORMATS)


def name_of(picture: Picture) -> str:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else "<picture>"


def _open(picture: str | os.PathLike[str] | bytes) -> BinaryIO:
    _set_up_pillow()
    size = len(picture) if isinstance(picture, bytes) else Path(picture).stat().st_size
    if size == 0:
        raise ParascribeError(f"{name_of(picture)}: the file is empty")
    return io.BytesIO(picture) if isinstance(picture, bytes) else Path(picture).open("rb")


def _decode(file: BinaryIO, name: str, chosen: int | None, size: _Size) -> Image.Image:
    """`chosen` is an orientation that replaces the file's own."""
    image, full = _opened(file, size)
    with _turn_to_decode(image.size), closing(image):  # frees the pixels before the next one's turn
        own = _orientation(image) if chosen else 1  # loading a TIFF forgets it
        try:
            image.load()
        except OSError:
            file.seek(0)
            is_jpeg = image.format in ("JPEG", "MPO")
            if not is_jpeg or (whole := with_end_marker(file.read())) is None:
                raise
            image.close()
            image, _ = _opened(io.BytesIO(whole), size)
        stored = image.size
        result = _finish(_upright(image), size, full if image.size == stored else full[::-1])
    # Decoders turn a HEIC themselves, so a 1 beside it may mean only that nothing is left to do.
    if not chosen or chosen == own or (chosen == 1 and image.format == "HEIF"):
        return result
    return _turned(_turned(result, undoing(own)), chosen)


def _opened(file: BinaryIO, size: _Size) -> tuple[Image.Image, tuple[int, int]]:
    """The undecoded image, and its full size."""
    image = Image.open(file, "r", FORMATS)
    _check_size(full := image.size)
    if enough := (size.side or size.longest) * 3 // 2:
        image.draft(None, (enough, enough))  # JPEG decodes at 1/2 to 1/8
    return image, full


def _decode_raw(file: BinaryIO, name: str, chosen: int | None, size: _Size) -> Image.Image:
    with closing(RawFile(file, name)) as raw:
        _check_size(raw.size)
        enough = size.side * 3 // 2 or size.longest
        if (image := raw.preview(enough)) is None:
            with _large_lock:  # LibRaw holds the whole sensor in 16 bits, several times over
                image = raw.developed(enough)
        return _turned(_finish(image, size, raw.size), chosen or raw.orientation)


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    image = turned(image, orientation)
    if orientation in (5, 6, 7, 8):
        image.info["original_size"] = image.info["original_size"][::-1]
    return image


def _check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:  # Pillow itself refuses only at twice its limit
        raise Image.DecompressionBombError


def _turn_to_decode(size: tuple[int, int]) -> AbstractContextManager[object]:
    return _large_lock if size[0] * size[1] > LARGE_PIXELS else nullcontext()


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # any tag may be mistyped
        heif = image.info.get("original_orientation")
        return int(heif or image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    # After turning the pixels Pillow writes the EXIF back, which fails on any mistyped tag.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _finish(image: Image.Image, size: _Size, original: tuple[int, int]) -> Image.Image:
    to_srgb = conversion_to_srgb(image)
    if is_deep(image):
        image = in_eight_bits(image)
    if image.has_transparency_data:
        see_through = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(see_through, mask=see_through)
    elif image.mode not in ("RGB", "L") and not (to_srgb and image.mode == "CMYK"):
        image = image.convert("RGB")
    if size.side:
        image = image.resize((size.side, size.side), size.resample, reducing_gap=3.0)
    elif size.longest:
        image.thumbnail((size.longest, size.longest), size.resample)
    image = to_srgb(image) if to_srgb else image.convert("RGB")  # last, on the fewest pixels
    image.info = {"original_size": original}
    return image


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

"""From a picture's own colour space to sRGB, which is what the encoders learnt from."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from itertools import product

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFilter

Conversion = Callable[[Image.Image], Image.Image]

# Linear light in each space, to linear sRGB.
_TO_SRGB = {
    "Adobe RGB": ((1.39836, -0.39836, 0), (0, 1, 0), (0, -0.04293, 1.04293)),
    "Display P3": ((1.22494, -0.22494, 0), (-0.04206, 1.04206, 0), (-0.01964, -0.07864, 1.09827)),
}
_ADOBE_GAMMA = 563 / 256
_P3_PRIMARIES = 12  # in ITU-T H.273
_TABLE_SIZE = 52


def conversion_to_srgb(image: Image.Image) -> Conversion | None:
    """What to apply once the picture is RGB, L or CMYK; None if it needs nothing."""
    grey = Image.getmodebase(image.mode) == "L"
    mode = "CMYK" if image.mode == "CMYK" else "L" if grey else "RGB"
    if isinstance(profile := image.info.get("icc_profile"), bytes) and profile:
        convert = _by_profile(profile, mode)
        return (lambda pixels: convert(pixels.convert(mode))) if convert else None
    if mode == "RGB" and (space := _named_space(image)):
        return lambda pixels: pixels.filter(_table(space))
    return None


@lru_cache(maxsize=16)
def _by_profile(profile: bytes, mode: str) -> Conversion | None:
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except ImageCms.PyCMSError:  # damaged, or for another mode: viewers pass over these too
        return None
    # Most profiles are sRGB under one of its many names, and would only add rounding.
    levels = bytes(np.array([*product(range(0, 256, 51), repeat=len(mode))], np.uint8))
    probe = Image.frombytes(mode, (len(levels) // len(mode), 1), levels)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform.apply if np.abs(change).max() > 3 else None


def _named_space(image: Image.Image) -> str | None:
    """Cameras name their space in place of embedding its profile."""
    if (image.info.get("nclx_profile") or {}).get("color_primaries") == _P3_PRIMARIES:
        return "Display P3"
    if "exif" in image.info:
        with suppress(Exception):  # any tag may be missing or mistyped
            exif = image.getexif()
            if (
                exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ColorSpace] != 1
                and exif.get_ifd(ExifTags.IFD.Interop)[ExifTags.Interop.InteropIndex] == "R03"
            ):
                return "Adobe RGB"
    return None


@cache
def _table(space: str) -> ImageFilter.Color3DLUT:
    levels = np.linspace(0, 1, _TABLE_SIZE)
    if space == "Adobe RGB":
        light = levels**_ADOBE_GAMMA
    else:  # sRGB's curve
        light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    colours = np.stack(np.meshgrid(light, light, light, indexing="ij")[::-1], -1)  # (B, G, R, 3)
    linear = (colours @ np.transpose(_TO_SRGB[space])).clip(0, 1)
    coded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIZE, coded.astype(np.float32))

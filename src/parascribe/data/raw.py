"""Camera RAW, through rawpy: the camera's own preview where that will do, or else the sensor."""

import io
import re
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

from PIL import ExifTags, Image

from parascribe.core.errors import ParascribeError
from parascribe.data.folders import PICTURE_SIGNATURE, RAW_ADVICE, RAW_SUFFIXES, suffix_of

if TYPE_CHECKING:
    from rawpy import RawPy

_SIGNATURE = re.compile(
    rb"II\*\0....CR|....ftypcrx |II\x1a\0\0\0HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|\0MRM",
    re.DOTALL,
)
_SENSOR_DATA = (32803, 34892)  # TIFF's photometric interpretations: mosaic, and linear RAW
_UNUSABLE = "a damaged or cut-off RAW file, or from a camera that rawpy does not know"
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's flip


def holds_raw(file: BinaryIO, name: str) -> bool:
    """Most RAW files are TIFFs, in which Pillow would find only a thumbnail."""
    start, named = file.read(16), suffix_of(name) in RAW_SUFFIXES
    file.seek(0)
    if start[:4] not in (b"II*\0", b"MM\0*") and PICTURE_SIGNATURE.match(start):
        return False
    if named or _SIGNATURE.match(start):
        return True
    try:
        (tags := Image.Exif()).load_from_fp(file)
        return (
            ExifTags.Base.DNGVersion in tags
            or tags.get(ExifTags.Base.PhotometricInterpretation) in _SENSOR_DATA
            or (tags.get(ExifTags.Base.NewSubfileType) == 1 and ExifTags.Base.SubIFDs in tags)
        ) and ExifTags.Base.Make in tags
    except Exception:  # not a TIFF, or a damaged one
        return False
    finally:
        file.seek(0)


class RawFile:
    def __init__(self, file: BinaryIO, name: str) -> None:
        try:
            import rawpy
        except ImportError as error:
            raise ParascribeError(f"{name}: {RAW_ADVICE}") from error
        # By name, LibRaw reads only the parts that it needs; but it takes only Unicode names.
        by_name = not isinstance(file, io.BytesIO) and name.isprintable()
        try:
            self._raw: RawPy = rawpy.imread(name if by_name else file)
        except rawpy.LibRawError as error:
            raise ParascribeError(f"{name}: {_UNUSABLE}") from error
        self._name, sizes = name, self._raw.sizes
        self.size = (sizes.width, sizes.height)
        self.orientation = _ORIENTATIONS[sizes.flip & 7]

    def close(self) -> None:
        self._raw.close()

    def preview(self, least: int) -> Image.Image | None:
        """The embedded picture as the sensor lay, if it is `least` pixels long (0 for all)."""
        import rawpy

        with suppress(rawpy.LibRawError, OSError):  # it has none, or a damaged one
            data = self._raw.extract_thumb().data
            if isinstance(data, bytes):
                image: Image.Image = Image.open(io.BytesIO(data), formats=["JPEG"])
            else:
                image = Image.fromarray(data)
            # A "full-size" preview leaves out the sensor's margins.
            if max(image.size) < min(least or max(self.size), 0.9 * max(self.size)):
                return None
            if least:
                image.draft(None, (least, least))
            image.load()
            # Some converters store it upright, and then say nothing of how they turned it.
            lies_as_sensor = (image.width > image.height) == (self.size[0] > self.size[1])
            return image if lies_as_sensor else None
        return None

    def developed(self, least: int) -> Image.Image:
        """The sensor's data in sRGB, as it lay. Half size needs no demosaicing."""
        import rawpy

        half = 0 < least <= min(self.size) // 2
        try:
            pixels = self._raw.postprocess(
                half_size=half, use_camera_wb=True, user_flip=0, gamma=(2.4, 12.92)
            )
        except rawpy.LibRawError as error:
            raise ParascribeError(f"{self._name}: {_UNUSABLE}") from error
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

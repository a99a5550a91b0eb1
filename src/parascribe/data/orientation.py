"""Which way up a picture is. Orientations are EXIF's numbers, 1 to 8."""

from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from parascribe.data.folders import PICTURE_SUFFIXES, is_raw

_TIFF = "{http://ns.adobe.com/tiff/1.0/}"
_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_DESCRIPTIONS = ".//{*}RDF/{*}Description"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """Stored pixels, as they are to be shown."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def undoing(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)


def sidecar_orientation(picture: str | Path) -> int | None:
    """What a photo manager has recorded beside the picture, in place of the file's own tag."""
    picture = Path(picture)
    for base in dict.fromkeys([picture.name, picture.stem]):
        for suffix in (".xmp", ".XMP"):
            fields = _simple_fields(picture.parent / (base + suffix))
            value = fields.get(f"{_TIFF}Orientation", "")
            if value in list("12345678") and (base == picture.name or _owns(picture, fields)):
                return int(value)
    return None


def _owns(picture: Path, fields: dict[str, str]) -> bool:
    """Whether photo.xmp is this picture's. A JPEG made from photo.cr2 is upright already."""
    own = picture.suffix.lower()
    if named := fields.get(f"{_PHOTOSHOP}SidecarForExtension"):
        return f".{named.lower()}" == own
    others = (form for suffix in PICTURE_SUFFIXES - {own} for form in (suffix, suffix.upper()))
    return is_raw(picture) or not any(picture.with_suffix(other).exists() for other in others)


def _simple_fields(sidecar: Path) -> dict[str, str]:
    """XMP may write each as an attribute or as an element. A damaged sidecar says nothing."""
    try:
        if not sidecar.is_file():
            return {}
        document = ElementTree.Element("file")  # rdf:RDF may be the root
        document.append(ElementTree.fromstring(sidecar.read_bytes().rstrip(b"\0")))
    except (OSError, ValueError, LookupError, ElementTree.ParseError):
        return {}
    return {
        name: (value or "").strip()
        for subject in document.iterfind(_DESCRIPTIONS)
        for name, value in (*subject.items(), *((field.tag, field.text) for field in subject))
    }

"""Reading the XMP, IPTC and EXIF inside a picture. Pillow does it, so no other tool is needed."""

import io
import mmap
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.IptcImagePlugin import getiptcinfo
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import UNDEFINED

from parascribe.collection.identity import png_chunks
from parascribe.collection.texts import distinct
from parascribe.collection.xmp import Packet, Property, writable
from parascribe.core.errors import ParascribeError
from parascribe.core.files import reading
from parascribe.data.folders import RAW_SUFFIXES, suffix_of
from parascribe.data.pictures import opened

DESCRIPTION, SUBJECT = Property.of("dc:description"), Property.of("dc:subject")
_TAKEN = Property.of("exif:DateTimeOriginal")
_IPTC_CAPTION, _IPTC_KEYWORDS = 120, 25
# The XMP property for each IPTC data set and EXIF tag that people fill in, and its kind.
_OLDER_FIELDS = [
    ("dc:title", "Alt", 5, Tag.XPTitle),
    ("dc:creator", "Seq", 80, Tag.Artist),
    ("dc:rights", "Alt", 116, Tag.Copyright),
    ("xmp:Rating", "", None, Tag.Rating),
    ("photoshop:Instructions", "", 40, None),
    ("photoshop:City", "", 90, None),
    ("Iptc4xmpCore:Location", "", 92, None),
    ("photoshop:State", "", 95, None),
    ("photoshop:Country", "", 101, None),
    ("photoshop:Headline", "", 105, None),
    ("photoshop:Credit", "", 110, None),
    ("photoshop:Source", "", 115, None),
]
_MAKERS = """agfaphoto benq canon casio dji fujifilm gopro hp kodak konica kyocera leica minolta
nikon olympus panasonic pentax ricoh samsung sanyo sigma sony vivitar""".split()
_BOILERPLATE = re.compile(
    rf"""\W* | (?:(?:{"|".join(_MAKERS)})\ ?)+ (?:dsc|camera\ pictures|techwin)?
    | (?:(?:{"|".join(_MAKERS)}|om|ge)\ )* digital\ (?:still\ )?(?:camera|image)
    | <[^>]*(?:{"|".join(_MAKERS)}|digimax)[^>]*> | dcim[\\/]\S* | \S+\.(?:jpe?g|tiff?|png|heic|dng)
    | (?:dsc|img|pict|dji)[a-z]?_?\d+ | default | untitled | screenshot | exif_jpeg\w* | my\ beautiful\ picture
    | (?:created|processed|edited)\ with\ (?:gimp|vsco|snapseed).* | lead\ technologies.* | binary\ comment
    | (?-i:[a-z]{{2,6}}_(?:soft|vivi|HDRB)|dav|mde|sdr|[a-z]{{0,3}}hdr(?:pl)?|(?:oz|b)?(?:nor|edf)|cof|fbt|btf(?:mdn)?
        |bsh|ptr|rpt|rbt|mon|frem|burst|smart|raw)""",  # noqa: E501
    re.IGNORECASE | re.VERBOSE,
)


def is_boilerplate(caption: str) -> bool:
    """Whether a camera or a program wrote it, as they do into every picture."""
    symbols = not caption.isascii() and not any(map(str.isalnum, caption))  # such as an emoji
    return len(caption) < 80 and not symbols and _BOILERPLATE.fullmatch(caption.strip()) is not None


@dataclass
class Embedded:
    path: str
    format: str = ""  # Pillow's name for it, or BigTIFF
    xmp: bytes = b""
    iptc: dict[int, list[str]] = field(default_factory=dict)
    exif: dict[int, str] = field(default_factory=dict)
    comment: str = ""  # a PNG's own description

    @property
    def captions(self) -> list[str]:
        """What people wrote outside the XMP, the likeliest first."""
        exif = (self.exif.get(t, "") for t in (Tag.ImageDescription, Tag.XPComment))
        found = [*self.iptc.get(_IPTC_CAPTION, []), *exif, self.comment]
        # Phones keep their settings in this tag, so it must read like prose.
        if re.fullmatch(r"[^=;{}_|:]+ [^=;{}_|:]+", remark := self.exif.get(Tag.UserComment, "")):
            found.append(remark)
        make, model = self.exif.get(Tag.Make, ""), self.exif.get(Tag.Model, "")
        camera = (make, model, f"{make} {model}")
        return [text for text in found if not is_boilerplate(text) and text not in camera]

    @property
    def keywords(self) -> list[str]:
        windows = map(str.strip, self.exif.get(Tag.XPKeywords, "").split(";"))
        return distinct([*self.iptc.get(_IPTC_KEYWORDS, []), *filter(None, windows)])

    @property
    def has_exif_description(self) -> bool:
        return bool(self.exif.get(Tag.ImageDescription))

    @property
    def taken(self) -> str:
        return self.exif.get(Tag.DateTimeOriginal, "")

    def packet(self) -> Packet:
        try:
            return Packet(self.xmp)
        except ValueError as error:
            raise ParascribeError(f"{self.path}: its own XMP is {error}") from error

    def as_xmp(self) -> Packet:
        """The file's XMP, filled up from its IPTC and EXIF, but for the caption and keywords."""
        packet = self.packet()
        # Immich lets any date in a sidecar replace all of the file's.
        dated = any("Date" in key.name for key in packet.properties())
        if dated and not packet.text(_TAKEN) and re.fullmatch(r"[12][\d:]{9} [\d:]{8}", self.taken):
            moment = self.taken.replace(":", "-", 2).replace(" ", "T")
            packet.set_value(_TAKEN, moment + self.exif.get(Tag.OffsetTimeOriginal, ""))
        for name, kind, data_set, tag in _OLDER_FIELDS:
            key = Property.of(name)
            values = self.iptc.get(data_set or 0) or [self.exif.get(tag or 0, "")]
            if packet.items(key) or not values[0]:
                continue
            if kind == "Seq":
                packet.set_items(key, values, kind)
            else:
                (packet.set_text if kind else packet.set_value)(key, values[0])
        return packet


def read_embedded(path: str) -> Embedded:
    found = Embedded(path)
    with reading(Path(path)), Path(path).open("rb") as file:
        if Path(path).stat().st_size:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                _read(found, file, content)
    return found


def _read(found: Embedded, file: BinaryIO, content: mmap.mmap) -> None:
    """Whatever can be read: a tag that is damaged must not hide the others."""
    exif, info, iptc = Image.Exif(), dict[Any, Any](), None
    if suffix_of(found.path) not in RAW_SUFFIXES:
        with suppress(Exception), opened(found.path) as image:
            found.format, info = image.format or "", image.info
            if image.format == "PNG" and _has_late_text(content):
                image.load()
            with suppress(Exception):
                iptc = getiptcinfo(image) if isinstance(image, JpegImageFile) else None
            if image.format != "TIFF":
                exif = Image.Image.getexif(image)  # a PNG's own method decodes it
    with suppress(Exception):
        if content[:2] in (b"II", b"MM"):  # TIFF, and most RAW
            found.format = "BigTIFF" if b"+" in content[2:4] else found.format
            exif.load_from_fp(_AsTiff(file.fileno(), content[:8]))
            iptc = _data_sets(_iptc_tag(_AsTiff(file.fileno(), content[:8])))
        elif content[:8] == b"FUJIFILM":  # its metadata is its preview's
            start = int.from_bytes(content[84:88])
            exif = Image.open(io.BytesIO(content[start : start + 2**20]), "r", ["JPEG"]).getexif()
    found.exif = _exif_texts(exif)
    with suppress(Exception):
        iptc = iptc or _data_sets(_png_profile(info, "iptc"))
    found.iptc = {
        number: list(map(_decoded, value if isinstance(value, list) else [value]))
        for (record, number), value in (iptc or {}).items()
        if record == 2 and value
    }
    found.comment = _decoded(info.get("Description", ""))
    with suppress(Exception):
        found.xmp = _xmp(info, exif) or b""
    # Where the format is not understood, XMP's standard has the file searched for a packet.
    if not found.xmp and found.format in ("", "GIF") and (start := content.find(b"<x:xmpmeta")) > 0:
        found.xmp = content[start : content.find(b"</x:xmpmeta>", start) + 12]


def _has_late_text(png: mmap.mmap) -> bool:
    """Pillow reads what follows the pixels only once it has decoded them."""
    kinds = [kind for kind, _, _ in png_chunks(png)]
    return bool({b"tEXt", b"zTXt", b"iTXt", b"eXIf"} & set(kinds[kinds.index(b"IDAT") :]))


class _AsTiff(io.FileIO):
    """Olympus's and Panasonic's RAW files are TIFF but for the number that they begin with."""

    def __init__(self, descriptor: int, head: bytes) -> None:
        super().__init__(descriptor, closefd=False)
        standard = {b"II": b"II*\0", b"MM": b"MM\0*"}[head[:2]]
        self.head = head if b"+" in head[2:4] else standard + head[4:]  # "+" is BigTIFF
        self.seek(0)

    def read(self, size: int | None = -1) -> bytes:
        at_start, content = self.tell() == 0, super().read(size)
        return (self.head + content[8:])[: len(content)] if at_start else content


def _xmp(info: Mapping[Any, Any], exif: Image.Exif) -> bytes | None:
    packet = info.get("xmp") or exif.get(Tag.XMLPacket) or _png_profile(info, "xmp")
    if isinstance(packet, tuple):
        packet = packet[0] if len(packet) == 1 else bytes(packet)
    return packet.encode() if isinstance(packet, str) else packet


def _png_profile(info: Mapping[Any, Any], name: str) -> bytes:
    """As ImageMagick and Exiv2 store it: its name, its size, and then hexadecimal lines."""
    return bytes.fromhex("".join(info.get(f"Raw profile type {name}", "").split()[2:]))


def _iptc_tag(file: _AsTiff) -> bytes:
    head = file.read(16)
    directory = ImageFileDirectory_v2(head if b"+" in head[2:4] else head[:8])
    file.seek(directory.next)
    directory.load(file)
    directory.tagtype[Tag.IPTCNAA] = UNDEFINED  # Photoshop calls the bytes 32-bit numbers
    return directory.get(Tag.IPTCNAA, b"")


def _data_sets(block: bytes) -> dict[tuple[int, int], Any]:
    """IPTC where Pillow does not look for it: in a RAW file's tag, or a PNG's text."""
    found: dict[tuple[int, int], list[bytes]] = {}
    at = start.start() if (start := re.search(b"\x1c[\x01\x02]", block)) else len(block)
    while block[at : at + 1] == b"\x1c":
        end = at + 5 + int.from_bytes(block[at + 3 : at + 5])
        found.setdefault((block[at + 1], block[at + 2]), []).append(block[at + 5 : end])
        at = end
    return found


def _exif_texts(exif: Image.Exif) -> dict[int, str]:
    texts: dict[int, str] = {}
    details: Mapping[int, Any] = {}
    with suppress(Exception):
        details = exif.get_ifd(IFD.Exif)
    windows = (Tag.XPTitle, Tag.XPComment, Tag.XPKeywords)
    plain = (Tag.ImageDescription, Tag.Artist, Tag.Copyright, Tag.Make, Tag.Model, Tag.Rating)
    for tag in (*windows, *plain, Tag.UserComment, Tag.DateTimeOriginal, Tag.OffsetTimeOriginal):
        with suppress(Exception):
            value = exif.get(tag) or details[tag]
            if tag in windows:
                value = bytes(value).decode("utf-16-le")
            elif tag == Tag.UserComment and isinstance(value, bytes):  # its code comes first
                wide = "utf-16-le" if exif.endian == "<" else "utf-16-be"
                value = value[8:].decode(wide) if value.startswith(b"UNICODE") else value[8:]
            elif isinstance(value, str):
                value = value.encode("latin-1")  # as Pillow read it
            texts[tag] = _decoded(value)
    return texts


def _decoded(value: object) -> str:
    """IPTC and EXIF seldom say which encoding they use; the convention is to try UTF-8 first."""
    if isinstance(value, bytes):
        try:
            return writable(value.decode())
        except UnicodeDecodeError:
            return writable(value.decode("cp1252", "replace"))
    return writable(str(value))

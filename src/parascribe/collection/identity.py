"""Knowing a picture by its content, whatever its name and its metadata."""

import hashlib
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from PIL import ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from parascribe.core.files import file_digest
from parascribe.data.folders import RAW_SUFFIXES, suffix_of
from parascribe.data.pictures import opened

NO_STAMP = "/0/0/0"  # of a picture that is known only from its sidecar
_PNG_PIXELS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT"}
_WEBP_PIXELS = {b"VP8 ", b"VP8L", b"ALPH", b"ANMF"}
_TIFF_SHAPE = (256, 257, 258, 262, 320)  # width, height, depth, colour model, palette
_TIFF_PIXELS = ((273, 279), (324, 325))  # the offsets and sizes of strips, and of tiles
_BLOCK = 2**22


def stamp_of(name: str, status: os.stat_result) -> str:
    """While this stays the same the file is not read again. Renaming its folder keeps it."""
    return f"{name!a}/{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"


def inode_of(status: os.stat_result) -> int:
    return status.st_ino % 2**63  # SQLite's integers are signed, and Windows's have 128 bits


def size_in(stamp: str) -> str:
    return stamp.split("/")[1]


def picture_id(path: str) -> str:
    """A hash of the image data alone; of the whole file, if that is damaged or no picture."""
    with (
        suppress(Exception),  # each decoder has its own ways to fail, which describing reports
        Path(path).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        hashed, size = hashlib.sha256(), 0
        for part in _image_data(path, content):
            hashed.update(part)
            size += len(part)
        if size:
            return hashed.hexdigest()[:32]
    return file_digest(Path(path))[:32]


def _image_data(path: str, content: mmap.mmap) -> Iterable[bytes]:
    if suffix_of(path) in RAW_SUFFIXES:
        import rawpy

        with Path(path).open("rb") as file, rawpy.imread(file) as raw:
            return [raw.raw_image.tobytes()]
    if content[:3] == b"\xff\xd8\xff":
        return _jpeg(content)
    if content[:4] == b"\x89PNG":
        return _png(content)
    if content[8:12] == b"WEBP":
        return _webp(content)
    return _frames(path, content)


def _span(content: mmap.mmap, start: int, end: int) -> Iterator[bytes]:
    end = min(end, len(content))
    return (content[at : min(at + _BLOCK, end)] for at in range(start, end, _BLOCK))


def _jpeg(content: mmap.mmap) -> Iterator[bytes]:
    at = 2
    while content[at : at + 2] != b"\xff\xda":  # the start of the scan
        if content[at] != 0xFF or content[at + 1] in (0, 0xFF):  # padding
            at += 1
            continue
        marker, size = struct.unpack_from(">xBH", content, at)
        if marker < 0xE0:  # those above are applications' segments, and comments
            yield content[at : at + 2 + size]
        at += 2 + size
    end = content.find(b"\xff\xd9", at)  # after it come previews, videos and more metadata
    yield from _span(content, at, end if end > 0 else len(content))


def png_chunks(content: mmap.mmap) -> Iterator[tuple[bytes, int, int]]:
    """The kind of each, and where its data starts and ends."""
    at = 8
    while at + 8 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, at)
        yield kind, at + 8, at + 8 + size
        at = len(content) if kind == b"IEND" else at + 12 + size


def _png(content: mmap.mmap) -> Iterator[bytes]:
    for kind, start, end in png_chunks(content):
        if kind in _PNG_PIXELS:
            yield from _span(content, start, end)


def _webp(content: mmap.mmap) -> Iterator[bytes]:
    at = 12
    while at + 8 <= len(content):
        kind, size = struct.unpack_from("<4sI", content, at)
        if kind in _WEBP_PIXELS:
            yield from _span(content, at + 8, at + 8 + size)
        at += 8 + size + size % 2


def _frames(path: str, content: mmap.mmap) -> Iterator[bytes]:
    with opened(path) as image:
        if not isinstance(image, TiffImageFile):  # pixels and metadata are not so easily parted
            yield image.convert("RGBA").tobytes()
            return
        for _ in ImageSequence.Iterator(image):
            tags = image.tag_v2
            yield repr([tags.get(tag) for tag in _TIFF_SHAPE]).encode()
            offsets, sizes = next(pair for pair in _TIFF_PIXELS if pair[0] in tags)
            left = len(content)  # strips that overlap must not multiply the work
            for start, size in zip(tags[offsets], tags[sizes], strict=True):
                yield from _span(content, start, start + min(size, left))
                left -= min(size, left)

"""Telling a JPEG that lacks only its end marker, as some phones write, from one that is cut off."""

import io
import re

from PIL import Image

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not a stuffed byte, a restart or padding
# The header of a progressive scan that gives the last bit of one channel's finest detail.
_LAST_PASS = re.compile(rb"\xff\xda\x00\x08\x01(.).[\x01-\x3f]\x3f[\x00\x10]", re.DOTALL)
# The decoder reads up to eight bytes past what it needs.
_FILLINGS = (bytes(16), b"\xa7\x5b\xd3\x6e" * 4)


def with_end_marker(content: bytes) -> bytes | None:
    """The file with a proper end, or None if any of its pixels are missing.

    It is decoded twice, with different bytes after it. If those matter, the picture was not whole.
    """
    header = Image.open(file := io.BytesIO(content), formats=["JPEG"])
    scan: int | None = file.tell()
    if progressive := "progressive" in header.info:
        scan = _last_scan(content, file.tell(), len(header.getbands()))
    if scan is None:
        return None
    if trailer := _MARKER.search(content, scan):  # a maker's own data may follow
        content = content[: trailer.start()]
    results = []
    for filling in _FILLINGS:
        # Given an end marker, the decoder makes up what is missing; a progressive one needs it.
        image = Image.open(io.BytesIO(content + filling + _END * progressive), formats=["JPEG"])
        if not progressive:  # there, a small copy would not show the later passes
            image.draft(None, (1, 1))
        try:
            results.append(hash(image.tobytes()))
        except OSError:
            return None
    return content + _END if results[0] == results[1] else None


def _last_scan(content: bytes, start: int, channels: int) -> int | None:
    finished = set()
    for header in _LAST_PASS.finditer(content, start):
        finished.add(header[1])
        if len(finished) == channels:
            return header.end()
    return None

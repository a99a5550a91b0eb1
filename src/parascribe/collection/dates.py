"""A picture's date: when it was taken, or failing that, when its file was last changed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from parascribe.collection.embedded import Embedded
from parascribe.collection.xmp import Packet, Property
from parascribe.core.errors import ParascribeError

_TAKEN = [Property.of("exif:DateTimeOriginal"), Property.of("photoshop:DateCreated")]
_DATE = re.compile(r"(\d{4})(?:[-:](\d\d))?(?:[-:](\d\d))?")  # XMP's may be only a year


def day_taken(sidecars: Iterable[Packet], files: Iterable[Embedded]) -> str:
    """As 1987-05-31, or empty. A sidecar goes first, since that is where a date gets corrected."""
    texts = [packet.text(key) for packet in sidecars for key in _TAKEN]
    for embedded in files:
        with suppress(ParascribeError):  # writing any XMP for it will report that
            texts += map(embedded.packet().text, _TAKEN) if embedded.xmp else ()
        texts.append(embedded.taken)
    for found in filter(None, map(_DATE.match, texts)):
        with suppress(ValueError):  # a camera whose clock was never set writes zeros
            return date(*(int(part or 1) for part in found.groups())).isoformat()
    return ""


def day_of(taken: str, stamp: str) -> date:
    try:
        if taken:
            return date.fromisoformat(taken)
        return date.fromtimestamp(int(stamp.split("/")[2]) // 10**9)
    except (OSError, OverflowError, ValueError):  # Windows knows no time before 1970
        return date(1970, 1, 1)

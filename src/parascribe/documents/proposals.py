"""One picture that lacks alt text, and what is to become of it."""

import re
from dataclasses import dataclass
from typing import Literal

Status = Literal["missing", "described", "text", "decorative", "review", "edited"]
_UNWRITABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ue000-\ue003\ufffe\uffff]")  # in XML


@dataclass(frozen=True)
class Proposal:
    """With neither `alt_text` nor `decorative`, nothing is written, and `reason` says why."""

    file: str
    place: str  # "line 12", "slide 3, Picture 2"
    image: str  # its address in the file
    id: str  # names the picture within the file, and outlasts edits around it
    status: Status = "missing"
    alt_text: str = ""
    decorative: bool = False
    reason: str = ""
    proposed: str = ""  # the text before anyone edited it, which an edit may replace

    @property
    def is_decided(self) -> bool:
        return bool(self.alt_text.strip()) or self.decorative


def one_line(text: str) -> str:
    if text.isprintable() and "  " not in text:
        return text.strip()
    return re.sub(r"[ \u2028\u2029]+", " ", _UNWRITABLE.sub(" ", text)).strip()

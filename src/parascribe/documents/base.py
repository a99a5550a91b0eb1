"""What every format offers: the places where a picture takes alt text, and a way to fill them."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import BinaryIO

from parascribe.core.errors import ParascribeError

Fetch = Callable[[str], bytes]  # from a picture's address to its content
Crop = tuple[float, float, float, float]  # the shares cut off the left, top, right and bottom


class Unavailable(ParascribeError):
    """A picture that is not to be read, or cannot be. The message says why, and names no file."""


@dataclass(frozen=True)
class Context:
    """What stands around a picture, as far as it bears on the alt text."""

    addresses: tuple[str, ...]  # of the picture's variants, the most telling first
    captions: tuple[str, ...] = ()  # texts beside it
    link_text: str | None = None  # what else names the link or button that it is in, if any
    crop: Crop | None = None
    known_text: str = ""  # by a person, but in a field that screen readers pass over
    language: str = ""  # as a page declares it: "de-CH"


class Slot(ABC):
    """One use of a picture in a document."""

    place: str  # for people: "line 12", "slide 3, Picture 2"
    image: str  # for people: its address, shortened
    identity: str  # what tells it from other pictures, even after edits elsewhere in the document
    text: str | None  # None if absent, and empty if it is marked as decorative
    is_missing: bool
    can_be_decorative = True

    @abstractmethod
    def context(self) -> Context: ...

    @abstractmethod
    def fetch(self, address: str) -> bytes:
        """The content of one of the context's addresses. Raises Unavailable."""

    @abstractmethod
    def fill(self, text: str) -> None:
        """Set the alt text, in memory. An empty one marks the picture as decorative."""


class Document(ABC):
    """A file in one of the formats. Raises ParascribeError if it is unusable."""

    def may_lack_text(self) -> bool:
        """A quick look, which may be wrong only in saying yes."""
        return True

    @abstractmethod
    def slots(self) -> list[Slot]:
        """In reading order, with alt text or without. Call it once."""

    @abstractmethod
    def write(self, file: BinaryIO) -> None:
        """The document with what has been filled in."""

    def close(self) -> None:  # noqa: B027 - most formats keep nothing open
        """Let go of the file."""


def by_id(slots: Iterable[Slot]) -> dict[str, Slot]:
    """Lists store these ids. Each begins with a letter, so spreadsheets keep it as it is."""
    uses, named = Counter[str](), {}
    for slot in slots:
        uses[slot.identity] += 1
        digest = hashlib.sha256(slot.identity.encode(errors="replace")).hexdigest()
        named[f"p{digest[:10]}-{uses[slot.identity]}"] = slot
    return named

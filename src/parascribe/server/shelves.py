"""What the page browses and edits: a folder's pictures, or the pictures in documents."""

import os
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from parascribe.collection.overview import State
from parascribe.core.description import Sentence
from parascribe.data.pictures import Picture
from parascribe.data.records import MAX_TEXT_CHARACTERS

ExportFormat = Literal["csv", "jsonl"]


class Filter(BaseModel):
    q: str = Field(default="", max_length=MAX_TEXT_CHARACTERS, description="A search query.")
    state: State | None = None
    folder: str = ""
    since: date | None = None
    until: date | None = None
    order: Literal["name", "doubt", "newest", "oldest"] = "name"
    known: str = Field(default="", description="The `mark` of a list that need not be sent again.")


class Texts(BaseModel):
    paragraph: str = Field(default="", max_length=MAX_TEXT_CHARACTERS - 1)
    alt_text: str = Field(default="", max_length=MAX_TEXT_CHARACTERS - 1)
    keywords: list[str] = Field(default=[], max_length=1000)
    decorative: bool = Field(default=False, description="Only in documents.")


class Revision(Texts):
    version: str = Field(description="As last read; a save over any other version gets 409.")


@dataclass
class Item:
    id: str
    name: str  # within the shelf
    path: str
    state: State
    look: str = ""  # changes when its pixels may have, so that browsers can keep them
    day: str = ""
    paragraph: str = ""
    alt_text: str = ""
    keywords: Sequence[str] = ()
    decorative: bool = False
    sentences: Sequence[Sentence] = ()
    author: str = ""
    text: str = ""  # large print in the picture
    version: str = ""  # changes with the picture and with a person's words, but not with a draft
    note: str = ""  # for whoever edits it
    is_editable: bool = True
    can_undo: bool = False


class Row(NamedTuple):
    """What filtering and ordering need of an item."""

    id: str
    name: str
    state: State
    doubt: float = -1
    day: date = date.min


@dataclass
class Listing:
    ids: list[str]
    counts: dict[State, int]  # under every filter but that by state
    weak: list[str] = field(default_factory=list)  # merely the nearest to a query
    is_cut: bool = False  # a query has more matches than these


class NotFound(Exception):
    pass


class Changed(Exception):
    """Someone else has changed the text since it was read."""

    def __init__(self, current: Item) -> None:
        self.current = current


class Shelf(ABC):
    def __init__(self) -> None:
        self.revision = 0  # rises with every change
        self.is_listed = threading.Event()  # until then, it does not know its own ids

    @abstractmethod
    def rows(self) -> list[Row]:
        """In the order of their names."""

    @abstractmethod
    def glance(self, id: str) -> Item:
        """As it was last seen, which is quick."""

    @abstractmethod
    def read(self, id: str) -> Item:
        """As it is now."""

    @abstractmethod
    def picture(self, id: str) -> Picture: ...

    @abstractmethod
    def save(self, id: str, revision: Revision) -> Item:
        """Raises Changed. Sending the same again is harmless, since an answer may get lost."""

    @abstractmethod
    def undo(self, id: str, version: str) -> Item: ...

    @abstractmethod
    def export(self, ids: Iterable[str], format: ExportFormat) -> Iterator[str]: ...

    def listing(self, wanted: Filter) -> Listing:
        rows = narrowed(self.rows(), wanted)
        if wanted.order == "doubt":
            rows = sorted(rows, key=lambda row: row.doubt, reverse=True)
        elif wanted.order != "name":
            rows = sorted(rows, key=lambda row: row.day, reverse=wanted.order == "newest")
        return listed(rows, wanted)

    def folders(self) -> list[str]:
        folders = {row.name.rpartition("/")[0] for row in self.rows()}
        for folder in list(folders):
            while folder := folder.rpartition("/")[0]:
                folders.add(folder)
        return sorted(folders - {""}, key=lambda folder: folder.casefold().split("/"))


def narrowed(rows: list[Row], wanted: Filter) -> list[Row]:
    if wanted.folder:
        prefix = wanted.folder.rstrip("/") + "/"
        rows = [row for row in rows if row.name.startswith(prefix)]
    if wanted.since or wanted.until:
        since, until = wanted.since or date.min, wanted.until or date.max
        rows = [row for row in rows if since <= row.day <= until]
    return rows


def listed(rows: list[Row], wanted: Filter) -> Listing:
    ids = [row.id for row in rows if wanted.state in (None, row.state)]
    return Listing(ids, dict(Counter(row.state for row in rows)))


def readable(name: str) -> str:
    """A file's name as a browser can hold it, even if it is not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="replace")

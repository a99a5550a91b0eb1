"""A results file's write-ahead journal: beside photos.jsonl lies .photos.jsonl.parascribe.

It has a line of JSON as its heading, and for each entry another and then a copy of the entry,
written before the entry itself. So wherever a run stops, the file is the start of the journal's.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from parascribe.collection.texts import Words

FORMAT_VERSION = 3
OUTDATED = "outdated"  # the edition of a row that must be filled again from the catalog


def decoded(entry: bytes) -> str:
    return entry.decode("utf-8", "surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


@dataclass(slots=True, eq=False)
class Row:
    """A journal's line has the entry's size and then the first seven of these."""

    image: str  # as the entry names it
    key: str  # its path from the file's folder, or "id:" and a data set's id
    picture: str = ""  # its content, if that is known
    edition: str = ""  # of the person's words that it shows
    author: str = ""
    revision: int = 0  # how often it was edited
    pinned: Words | None = None  # what a person wrote in it, which stays
    edit: Words | None = None  # what they changed since the journal was written
    entry: str | tuple[int, int] = ""  # its text, or that text's end and size in the journal
    moved_from: str | None = None  # the name that the text still has

    def record(self, entry: bytes) -> bytes:
        values = [self.image, self.key, self.picture, self.edition, self.author, self.revision]
        line = json.dumps([len(entry), *values, self.pinned and vars(self.pinned)])
        return b"%s\n%s\n" % (line.encode(), entry)


def read_records(journal: BinaryIO) -> Iterator[tuple[list, bytes, int]]:
    """A row's values, its entry, and where that ends. The last may be torn, and is left out."""
    end = journal.tell()
    while (line := journal.readline()).endswith(b"\n"):
        size, *values = json.loads(line.decode())
        if len(entry := journal.read(size + 1)) <= size:
            return
        end += len(line) + size + 1
        yield values, entry[:-1], end


def read_entry(journal: BinaryIO | None, row: Row) -> bytes:
    if isinstance(row.entry, str):
        return encoded(row.entry)
    assert journal is not None
    end, size = row.entry
    journal.seek(end - size - 1)
    return journal.read(size)


class PrefixCheck:
    """Compares a file with the pieces that it should consist of."""

    def __init__(self, file: BinaryIO, footer: bytes, cut: bytes) -> None:
        self.file, self.footer, self.cut = file, footer, cut
        self.size, self._stopped, self._is_torn = 0, False, False

    def __call__(self, piece: bytes) -> bool:
        if self._stopped:
            return False
        if (found := self.file.read(len(piece))) == piece:
            self.size += len(piece)
            return True
        self._stopped, self._is_torn = True, piece.startswith(found)
        return False

    def is_intact(self) -> bool:
        self.file.seek(self.size)
        rest = self.file.read(max(len(self.footer), len(self.cut)) + 1)
        return self._is_torn or self.footer.startswith(rest) or rest == self.cut

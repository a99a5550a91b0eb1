"""A results file that survives a kill or a full disk, and that the same command continues.

Beside photos.jsonl lies .photos.jsonl.parascribe, a journal in JSON Lines: first what made the
file, then [picture, text] for each entry, written before the entry itself. So wherever a run
stops, the file is the start of what the journal holds, and anything else is known to be foreign.
Format 1 had [picture, end offset, CRC-32], which can vouch only for a whole entry.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn

from parascribe.collection.formats import Format
from parascribe.core.description import Description
from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import check_version, locked
from parascribe.core.progress import log

FORMAT_VERSION = 2


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class ResultsFile:
    def __init__(self, path: Path, layout: Format, maker: str) -> None:
        """`maker` identifies the model and its options."""
        self.path, self.layout = path, layout
        self.journal = path.with_name(f".{path.name}.parascribe")
        self.heading = {"format": FORMAT_VERSION, "maker": maker, "layout": type(layout).__name__}
        self.done: set[str] = set()
        self._size = 0
        self._doubtful = b""  # an ending that may be torn, or may be someone's work

    @contextmanager
    def opened(self, overwrite: bool) -> Iterator[None]:
        """Checks the file but changes nothing until there is something to add."""
        if self.path.is_dir():
            raise ParascribeError(f"{self.path}: is a folder")
        with locked(self.journal.with_suffix(".lock"), self.path):
            resuming = not overwrite and self.path.exists() and self.path.stat().st_size > 0
            self._journal_size = self._check() if resuming else 0
            self._started = False
            try:
                yield
                if resuming or not self.path.exists():  # nothing new never replaces something old
                    self._start()
            finally:
                if self._started:
                    self._close()

    def add(self, key: str, description: Description) -> None:
        self._start()
        self._append(key, self.layout.separator * bool(self.done) + self.layout.entry(description))
        self.done.add(key)

    def _start(self) -> None:
        if self._started:
            return
        with self._writing():
            if self._doubtful:
                aside = self.path.with_name(f"{self.path.name}.cut")
                _extend(aside, self._doubtful, durable=True)
                log.warning("%s: its ending was torn or edited, and is now in %s", self.path, aside)
            for path, size in ((self.path, self._size), (self.journal, self._journal_size)):
                with path.open("ab") as file:
                    file.truncate(size)
            if not self._journal_size:
                _extend(self.journal, json.dumps(self.heading).encode() + b"\n")
        if not self._size:
            self._append("", self.layout.header)
        self._started = True

    def _append(self, key: str, text: str) -> None:
        entry = encoded(text)
        with self._writing():
            _extend(self.journal, json.dumps([key, text]).encode() + b"\n", durable=True)
            _extend(self.path, entry)
        self._size += len(entry)

    def _close(self) -> None:
        with self._writing():
            os.truncate(self.path, self._size)  # drops half an entry, if the disk filled
            _extend(self.path, encoded(self.layout.footer), durable=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ParascribeError(
                f"{self.path}: cannot be written ({reason(error)}); run again to continue"
            ) from error

    def _check(self) -> int:
        """Fill `done` and `_size` from the journal, and return how much of the journal stands."""
        if not self.journal.exists():
            self._refuse("exists, and is not one that describe can continue")
        with self.journal.open("rb") as journal, self.path.open("rb") as file:
            try:
                heading = json.loads(journal.readline())
                check_version(self.journal, heading["format"], FORMAT_VERSION)
                if heading | {"format": FORMAT_VERSION} != self.heading:
                    self._refuse("was written by another model, or with other options")
                return self._follow(journal, file)
            except (ValueError, KeyError, TypeError, AttributeError):
                self._refuse("has a damaged journal")

    def _follow(self, journal: BinaryIO, file: BinaryIO) -> int:
        standing, footer = journal.tell(), encoded(self.layout.footer)
        while (line := journal.readline()).endswith(b"\n"):
            key, *record = json.loads(line)
            if len(record) == 1:
                entry = encoded(record[0])
                size, checksum = len(entry), zlib.crc32(entry)
            else:
                end, checksum = record
                entry, size = None, end - self._size
            found = file.read(size)
            if len(found) < size:
                if footer.startswith(found):  # the run stopped before this entry
                    return standing
                if entry is None:
                    self._doubtful = found
                    return standing
                if entry.startswith(found):  # or inside it
                    return standing
            if zlib.crc32(found) != checksum:
                self._refuse("was changed after describe wrote it")
            self._size, standing = self._size + size, journal.tell()
            self.done.update([key] if key else [])
        if not footer.startswith(file.read(len(footer) + 1)):
            self._refuse("was added to after describe wrote it")
        return standing

    def _refuse(self, why: str) -> NoReturn:
        raise ParascribeError(f"{self.path}: {why}; give another --output, or --overwrite")


def _extend(path: Path, content: bytes, durable: bool = False) -> None:
    with path.open("ab") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())

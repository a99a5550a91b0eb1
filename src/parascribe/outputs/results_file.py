"""A results file that survives a kill or a full disk, and that the same command continues.

Beside photos.jsonl lies .photos.jsonl.parascribe, a journal in JSON Lines: first what made the
file, then [picture, end offset, CRC-32] for each entry, written before the entry itself. So the
file can be cut back to its last whole entry, and anything else in it is known to be foreign.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn

from parascribe.description import Description
from parascribe.errors import ParascribeError, reason
from parascribe.files import check_version, locked
from parascribe.outputs.formats import Format

FORMAT_VERSION = 1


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
        line = json.dumps([key, self._size + len(entry), zlib.crc32(entry)])
        with self._writing():
            _extend(self.journal, line.encode() + b"\n", durable=True)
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
                if heading != self.heading:
                    self._refuse("was written by another model, or with other options")
                return self._follow(journal, file)
            except (ValueError, KeyError, TypeError):
                self._refuse("has a damaged journal")

    def _follow(self, journal: BinaryIO, file: BinaryIO) -> int:
        standing = journal.tell()
        while (line := journal.readline()).endswith(b"\n"):
            key, end, checksum = json.loads(line)
            entry = file.read(end - self._size)
            if len(entry) < end - self._size:  # the run stopped before or inside this entry
                if entry.endswith((b"}\n", b"\r\n", b".\n", b"}\n]\n")):  # whole, so someone cut it
                    self._refuse("was changed after describe wrote it")
                return standing
            if zlib.crc32(entry) != checksum:
                self._refuse("was changed after describe wrote it")
            self._size, standing = end, journal.tell()
            self.done.update([key] if key else [])
        if not encoded(self.layout.footer).startswith(file.read(100)):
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

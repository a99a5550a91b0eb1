"""An index on disk. Imports no torch, so that finding nothing to do is quick.

    index.sqlite   the model that made it, and a record for each picture
    vectors.f16    one row for each record: its vector, then its hubness, in float16

A row is written and flushed before its record is committed, so every record that a reader can see
has its row. The rows of forgotten pictures are listed as free, and are used again.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from parascribe.core.errors import ParascribeError, is_full_disk
from parascribe.core.files import check_version

FORMAT_VERSION = 1
DATABASE, VECTORS = "index.sqlite", "vectors.f16"
_SCHEMA = """
CREATE TABLE about (name TEXT PRIMARY KEY, value);
CREATE TABLE pictures (
    row INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, stamp TEXT, content TEXT, paragraph TEXT);
CREATE TABLE features (row INTEGER PRIMARY KEY, codes BLOB, regions BLOB);
CREATE TABLE free (row INTEGER PRIMARY KEY);
"""


@dataclass(frozen=True)
class Entry:
    path: str
    stamp: str  # size and times: if they are unchanged, the file is not read again
    content: str  # its hash
    paragraph: str
    vector: np.ndarray  # (D + 1,)
    regions: np.ndarray  # (R, D)
    codes: np.ndarray  # (1 + sentences, Z): MEG's g_0, then PaG's codes; empty without MEG


class Store:
    def __init__(self, folder: Path, create: dict[str, Any] | None = None) -> None:
        """Open the index, or if there is none and `create` describes one, make it."""
        self.folder = folder
        absent = ParascribeError(f"{folder}: not an index; make one with `parascribe index`")
        if not (folder / DATABASE).exists() and create is None:
            raise absent
        with self.guarded():
            try:
                begun = self._connect()
            except sqlite3.Error as error:
                if create is not None or not is_full_disk(error):
                    raise
                self.close()
                begun = self._connect("?mode=ro&readonly_shm=1")  # needs no room on the disk
            if not begun:  # it is new, or its first run stopped at once
                if create is None:
                    self.close()
                    raise absent
                self.database.execute("PRAGMA journal_mode = WAL")  # readers never wait
                self.database.executescript(f"BEGIN; {_SCHEMA}")
                self.database.executemany(
                    "INSERT INTO about VALUES (?, ?)", {"format": FORMAT_VERSION, **create}.items()
                )
                self.database.execute("COMMIT")
            self.about = dict(self.query("SELECT name, value FROM about"))
        check_version(folder, self.about.get("format"), FORMAT_VERSION)

    def _connect(self, options: str = "") -> bool:
        """Returns whether the database has its tables."""
        address = (self.folder / DATABASE).absolute().as_uri() + options
        self.database = sqlite3.connect(
            address, timeout=30, isolation_level=None, check_same_thread=False, uri=True
        )
        return bool(self.query("SELECT 1 FROM sqlite_master"))

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            problem = f"the index cannot be used ({error})"
            if is_full_disk(error):
                problem = "cannot be written (the disk is full); run again to continue"
            raise ParascribeError(f"{self.folder}: {problem}") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing for a writer, and one unchanging view for a reader."""
        with self.guarded(), self.database:
            self.database.execute("BEGIN")
            yield

    def query(self, statement: str, *values: object) -> list[Any]:
        return self.database.execute(statement, values).fetchall()

    def stamps(self) -> dict[str, tuple[str, str]]:
        with self.guarded():
            rows = self.query("SELECT path, stamp, content FROM pictures")
        return {os.fsdecode(path): (stamp, content) for path, stamp, content in rows}

    def row_of(self, path: str) -> int | None:
        with self.guarded():
            rows = self.query("SELECT row FROM pictures WHERE path = ?", os.fsencode(path))
        return rows[0][0] if rows else None

    def features(
        self, kind: Literal["codes", "regions"], row: int | None, width: int
    ) -> np.ndarray:
        with self.guarded():
            ((blob,),) = self.query(f"SELECT {kind} FROM features WHERE row = ?", row)
        return np.frombuffer(blob, "<f2").reshape(-1, width).astype(np.float32)

    def note(self, name: str, value: str) -> None:
        with self.transaction():
            self.query("INSERT OR REPLACE INTO about VALUES (?, ?)", name, value)
        self.about[name] = value

    def restamp(self, stamps: Iterable[tuple[str, str]]) -> None:
        with self.transaction():
            for path, stamp in stamps:
                self.query("UPDATE pictures SET stamp = ? WHERE path = ?", stamp, os.fsencode(path))

    def forget(self, paths: Iterable[str]) -> None:
        with self.transaction():
            self._forget(paths)

    def put(self, entries: Sequence[Entry]) -> None:
        """Add the entries, replacing any with the same path."""
        with self.transaction():
            (self.folder / VECTORS).touch()
            free = [row for (row,) in self.query("SELECT row FROM free LIMIT ?", len(entries))]
            end = self.rows()
            rows = [*free, *range(end, end + len(entries) - len(free))]
            with (self.folder / VECTORS).open("r+b") as file:
                for row, entry in zip(rows, entries, strict=True):
                    file.seek(row * 2 * len(entry.vector))
                    file.write(_packed(entry.vector))
                file.flush()
                os.fsync(file.fileno())
            self._forget(entry.path for entry in entries)
            for row, entry in zip(rows, entries, strict=True):
                self.query("DELETE FROM free WHERE row = ?", row)
                record = row, os.fsencode(entry.path), entry.stamp, entry.content, entry.paragraph
                self.query("INSERT INTO pictures VALUES (?, ?, ?, ?, ?)", *record)
                self.query(
                    "INSERT INTO features VALUES (?, ?, ?)",
                    row,
                    _packed(entry.codes),
                    _packed(entry.regions),
                )

    def rows(self) -> int:
        """How many rows of the vector file count, free ones included."""
        last = (self.query(f"SELECT max(row) FROM {table}")[0][0] for table in ("pictures", "free"))
        return max((row + 1 for row in last if row is not None), default=0)

    def vectors(self, width: int) -> np.ndarray:
        """(rows, width + 1), mapped and not read."""
        shape, file = (self.rows(), width + 1), self.folder / VECTORS
        if not shape[0]:
            return np.zeros(shape, "<f2")
        if not file.exists() or file.stat().st_size < 2 * shape[0] * shape[1]:
            raise ParascribeError(f"{file}: missing or cut off; delete the index and make it again")
        return np.memmap(file, "<f2", "c", shape=shape)

    def _forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            if (row := self.row_of(path)) is not None:
                self.query("DELETE FROM pictures WHERE row = ?", row)
                self.query("DELETE FROM features WHERE row = ?", row)
                self.query("INSERT INTO free VALUES (?)", row)


def _packed(array: np.ndarray) -> bytes:
    return array.astype("<f2").tobytes()

"""An index on disk. Imports no torch, so that finding nothing to do is quick.

    index.sqlite   the model that made it, and a record for each picture, and their words (FTS5)
    vectors.f16    one row for each record: its vector, then its hubness, in float16

A row is written and flushed before its record is committed, so every record that a reader can see
has its row. The rows of forgotten pictures are listed as free, and are used again.
Paths are relative to the index's folder, so that it can move together with its pictures.
"""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from parascribe.collection.database import Database
from parascribe.collection.paths import Base
from parascribe.core import migrations
from parascribe.core.errors import ParascribeError, is_full_disk
from parascribe.core.files import check_version
from parascribe.retrieval.labels import Labels, LabelTables, joined_rows

FORMAT_VERSION = 3
DATABASE, VECTORS = "index.sqlite", "vectors.f16"
_SCHEMA = """
CREATE TABLE about (name TEXT PRIMARY KEY, value);
CREATE TABLE pictures (
    row INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, version TEXT, content TEXT, paragraph TEXT,
    author TEXT NOT NULL DEFAULT '');
CREATE TABLE features (row INTEGER PRIMARY KEY, codes BLOB, regions BLOB);
CREATE TABLE free (row INTEGER PRIMARY KEY);
"""


@dataclass(frozen=True)
class Entry:
    path: str
    version: str  # of the picture's text in its collection; empty if it has none
    content: str  # which picture it is
    author: str  # empty if the index's own model wrote the paragraph
    paragraph: str
    vector: np.ndarray  # (D + 1,)
    regions: np.ndarray  # (R, D)
    codes: np.ndarray  # (1 + sentences, Z): MEG's g_0, then PaG's codes; empty without MEG
    labels: Labels | None = None  # None keeps those of the entry that it replaces


@dataclass(slots=True, eq=False)
class Known:
    """An entry without its features and its paragraph."""

    row: int
    path: str
    version: str
    content: str
    author: str


class Store(Database):
    def __init__(self, folder: Path, create: dict[str, Any] | None = None) -> None:
        """Open the index to read it, or with `create`, which describes a new one, to write it."""
        super().__init__(folder, "index")
        self.folder, self.base, self._frozen_at = folder, Base(folder), ""
        self.labels = LabelTables(self)
        absent = ParascribeError(f"{folder}: not an index; make one with `parascribe index`")
        if not (folder / DATABASE).exists() and create is None:
            raise absent
        with self.guarded():
            begun = self._connect_to_read() if create is None else self.connect(folder / DATABASE)
            if not begun:  # it is new, or its first run stopped at once
                if create is None:
                    self.close()
                    raise absent
                self.database.execute("PRAGMA journal_mode = WAL")  # readers never wait
                self.database.executescript(f"BEGIN; {_SCHEMA}")
                self._add_labels("main")
                about = {"format": FORMAT_VERSION, "home": self._home, **create}
                self.database.executemany("INSERT INTO about VALUES (?, ?)", about.items())
                self.database.execute("COMMIT")
            self.read_about()
            if create is not None and self.about["format"] < 2:
                self.database.executescript(f"BEGIN; {migrations.INDEX_1_TO_2} COMMIT")
                self.read_about()
            if create is not None and self.about["format"] < 3:
                with self.transaction():
                    self._add_labels("main")
                    self.note("format", 3)

    def lend_labels(self) -> None:
        """Give a reader of an older index the tables that it lacks, without changing its files."""
        for table in LabelTables.NAMES:
            self.query(f"DROP TABLE IF EXISTS temp.{table}")
        if self.about["format"] < 3:
            self._add_labels("temp")

    def _add_labels(self, schema: str) -> None:
        """From what an older index knows. The next update reads the rest from the collection."""
        self.labels.create(schema)
        rows = self.query("SELECT row FROM pictures")
        self.labels.put((row, Labels.plain(*self.text(row))) for (row,) in rows)

    @property
    def _home(self) -> bytes:
        return os.fsencode(self.base.folder)

    def read_about(self) -> None:
        self.about = dict(self.query("SELECT name, value FROM about"))
        check_version(self.folder, self.about.get("format"), FORMAT_VERSION)
        self._earlier = Base(os.fsdecode(self.about.get("home", self._home)))

    def _connect_to_read(self) -> bool:
        file = self.folder / DATABASE
        try:
            return self.connect(file)
        except sqlite3.Error as error:
            # SQLite makes two files beside a database, even to read it.
            name = getattr(error, "sqlite_errorname", "")
            if not is_full_disk(error) and not name.startswith(("SQLITE_READONLY", "SQLITE_CANT")):
                raise
        with suppress(AttributeError):  # it may never have opened
            self.close()
        if Path(f"{file}-shm").exists():
            return self.connect(file, "?mode=ro&readonly_shm=1")
        self._frozen_at = self._stamp()
        return self.connect(file, "?immutable=1")

    def _stamp(self) -> str:
        status = (self.folder / DATABASE).stat()
        return f"{status.st_size} {status.st_mtime_ns} {(self.folder / f'{DATABASE}-shm').exists()}"

    def reopen_if_changed(self) -> bool:
        """A reader of a read-only index is not told when its owner updates it."""
        with self.guarded():
            if is_changed := self._frozen_at and self._frozen_at != self._stamp():
                self._frozen_at = ""
                self._connect_to_read()
        return bool(is_changed)

    def data_version(self) -> int:
        """Changes with every update by another connection."""
        self.rows()  # the first read fixes a transaction's view
        return int(self.query("PRAGMA data_version")[0][0])

    def path(self, key: bytes) -> str:
        """Where a picture is. If the index has moved without it, that is where it was before."""
        here = self.base.path(name := os.fsdecode(key))
        if self._earlier.folder == self.base.folder or os.path.lexists(here):
            return here
        return there if os.path.lexists(there := self._earlier.path(name)) else here

    def known(self) -> list[Known]:
        """Every entry. The paths of an index that has moved, or is older, are first stored anew."""
        with self.guarded():
            rows = self.database.execute("SELECT row, path, version, content, author FROM pictures")
            known = [Known(row, self.path(key), *rest) for row, key, *rest in rows]
        if not self.is_at_home:
            with self.transaction():
                self.restate(known)
                self.note("home", self._home)
            self.read_about()
        return known

    def known_at(self, paths: Iterable[str]) -> list[Known]:
        """The entries at these paths alone."""
        statement = "SELECT version, content, author FROM pictures WHERE row = ?"
        rows = [(row, path) for path in paths if (row := self.row_of(path)) is not None]
        with self.guarded():
            return [Known(row, path, *self.query(statement, row)[0]) for row, path in rows]

    @property
    def is_at_home(self) -> bool:
        """Whether every stored path is relative to where the index is now."""
        return self.about.get("home") == self._home

    def rows_in(self, folder: str) -> np.ndarray:
        """The rows of the pictures in and below an absolute path."""
        folder = folder.rstrip(os.sep) + os.sep
        if not self.is_at_home:
            keys = self.query("SELECT row, path FROM pictures")
            return np.array([row for row, key in keys if self.path(key).startswith(folder)], int)
        start = os.fsencode(self.base.key(folder))
        if start.replace(b"../", b""):
            return joined_rows(
                self, "pictures WHERE path > ? AND path < ?", start, start[:-1] + b"0"
            )
        # The index itself is in that folder, so only the paths that climb out of it are outside.
        return joined_rows(
            self,
            "pictures WHERE path NOT BETWEEN ? AND ? AND substr(path, 1, 1) != ? "
            "AND substr(path, 2, 2) != ?",
            *(start + b"../", start + b"..0"),  # "0" follows "/"
            *(b"/", b":/"),  # on another of Windows's drives
        )

    def text(self, row: int) -> tuple[str, str, str]:
        """An entry's path, its paragraph, and who wrote that."""
        author = "author" if self.about["format"] > 1 else "''"
        statement = f"SELECT path, paragraph, {author} FROM pictures WHERE row = ?"
        with self.guarded():
            ((key, paragraph, author),) = self.query(statement, row)
        return self.path(key), paragraph, author or self.about.get("author", "parascribe 0.2")

    def paragraphs(self) -> list[tuple[int, str]]:
        """With their rows, in the order of their paths."""
        return self.query("SELECT row, paragraph FROM pictures ORDER BY path")

    def row_of(self, path: str) -> int | None:
        keys = map(os.fsencode, (self.base.key(path), self._earlier.key(path), path))
        with self.guarded():
            rows = self.query("SELECT row, path FROM pictures WHERE path IN (?, ?, ?)", *keys)
        return next((row for row, key in rows if self.path(key) == path), None)

    def features(self, kind: Literal["codes", "regions"], row: int, width: int) -> np.ndarray:
        with self.guarded():
            ((blob,),) = self.query(f"SELECT {kind} FROM features WHERE row = ?", row)
        return np.frombuffer(blob, "<f2").reshape(-1, width).astype(np.float32)

    def regions(self, rows: Sequence[int], width: int) -> np.ndarray:
        """(rows, R, width) in float16."""
        statement = "SELECT regions FROM json_each(?) JOIN features ON row = value ORDER BY key"
        with self.guarded():
            blobs = bytearray().join(blob for (blob,) in self.query(statement, str(list(rows))))
        return np.frombuffer(blobs, "<f2").reshape(len(rows), -1, width)

    def note(self, name: str, value: str | bytes | int) -> None:
        with self.transaction():
            self.query("INSERT OR REPLACE INTO about VALUES (?, ?)", name, value)
        self.about[name] = value

    def restate(self, entries: Sequence[Known]) -> None:
        """Store new paths and contents, which may be each other's old ones."""
        rows = [(os.fsencode(self.base.key(e.path)), e.content, e.row) for e in entries]
        statement = "UPDATE OR IGNORE pictures SET path = ?, content = ? WHERE row = ?"
        with self.transaction():
            if self.database.executemany(statement, rows).rowcount < len(rows):
                self.database.executemany(statement, ((row, "", row) for *_, row in rows))
                self.database.executemany(statement.replace("OR IGNORE", ""), rows)

    def retell(self, texts: Iterable[tuple[str, str, str, int]]) -> None:
        """Store a new version, author and paragraph for each row."""
        statement = "UPDATE pictures SET version = ?, author = ?, paragraph = ? WHERE row = ?"
        with self.transaction():
            self.database.executemany(statement, texts)

    def arrays(self, row: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An entry's vector, regions and codes, all flat."""
        with self.guarded():
            blobs = self.query("SELECT regions, codes FROM features WHERE row = ?", row)[0]
            size = 2 * (width + 1)
            with (self.folder / VECTORS).open("rb") as file:
                file.seek(row * size)
                vector, regions, codes = (
                    np.frombuffer(b, "<f2") for b in (file.read(size), *blobs)
                )
        return vector, regions, codes

    def forget(self, paths: Iterable[str]) -> None:
        with self.transaction():
            for path in paths:
                if (row := self.row_of(path)) is not None:
                    for table in ("pictures", "features", *LabelTables.NAMES):
                        self.query(f"DELETE FROM {table} WHERE rowid = ?", row)
                    self.query("INSERT INTO free VALUES (?)", row)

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
            for row, entry in zip(rows, entries, strict=True):
                if entry.labels is None and (replaced := self.row_of(entry.path)) is not None:
                    self.labels.copy(replaced, row)
                else:
                    plain = entry.path, entry.paragraph, entry.author
                    self.labels.put([(row, entry.labels or Labels.plain(*plain))])
            self.forget(entry.path for entry in entries)
            for row, entry in zip(rows, entries, strict=True):
                self.query("DELETE FROM free WHERE row = ?", row)
                record = row, os.fsencode(self.base.key(entry.path)), entry.version, entry.content
                text = entry.paragraph, entry.author
                self.query("INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?)", *record, *text)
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

    def free_rows(self) -> np.ndarray:
        return joined_rows(self, "free")

    def vectors(self, width: int) -> np.ndarray:
        """(rows, width + 1), mapped and not read."""
        shape, file = (self.rows(), width + 1), self.folder / VECTORS
        if not shape[0]:
            return np.zeros(shape, "<f2")
        if not file.exists() or file.stat().st_size < 2 * shape[0] * shape[1]:
            raise ParascribeError(f"{file}: missing or cut off; delete the index and make it again")
        return np.memmap(file, "<f2", "c", shape=shape)


def _packed(array: np.ndarray) -> bytes:
    return array.astype("<f2").tobytes()

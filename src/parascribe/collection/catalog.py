"""What is remembered about a folder's pictures, in FOLDER/.parascribe/catalog.sqlite.

    files    each picture file: its stamp, its content, and what a person wrote about it
    texts    every paragraph that a picture has had, with its author; nothing is deleted
    claims   sidecars that lie apart from the picture that they belong to
    hashed   what a scan has read so far, in case it is stopped
    undo     how things were before the page's recent saves; editing.py makes it when it is needed

Paths are relative to the folder. The journal is SQLite's default, which works on network drives.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from parascribe.collection.database import Database
from parascribe.collection.texts import PERSON, Words, text_id
from parascribe.core.description import Description, Sentence
from parascribe.core.files import check_version

FORMAT_VERSION = 1
FOLDER, DATABASE = ".parascribe", "catalog.sqlite"
PRESENT, MISSING, PRUNED = range(3)
_COLUMNS = "path stamp inode picture absence around draft maker edition version kind done".split()
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS about (name TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, {", ".join(_COLUMNS)}, facts);
CREATE INDEX IF NOT EXISTS by_path ON files (path);
CREATE INDEX IF NOT EXISTS by_picture ON files (picture);
CREATE TABLE IF NOT EXISTS texts (picture, id, is_draft, made, maker, body);
CREATE UNIQUE INDEX IF NOT EXISTS by_text ON texts (picture, id, is_draft);
CREATE INDEX IF NOT EXISTS by_id ON texts (id);
CREATE TABLE IF NOT EXISTS claims (path PRIMARY KEY, file, text);
CREATE TABLE IF NOT EXISTS hashed (path PRIMARY KEY, stamp, picture);
INSERT OR IGNORE INTO about VALUES ('format', {FORMAT_VERSION});
"""


class SidecarState(NamedTuple):
    content: str  # a hash of its bytes
    text: str  # the id of its paragraph, or if it has none, `content`
    inode: int


@dataclass
class Facts:
    """The part of a record that is read only when something about its picture has changed."""

    words: Words = field(default_factory=Words)
    is_caption: bool = False
    given: Words = field(default_factory=Words)  # those that no sidecar or metadata need hold
    seen: list[str] = field(default_factory=list)  # ids of the texts there at the last reading
    taken: list[str] = field(default_factory=list)  # ids of the edits taken from results files
    superseded: list[str] = field(default_factory=list)  # ids of texts that a person rewrote
    copied: list[str] = field(default_factory=list)  # ids of a person's texts that we put in a .txt
    sidecars: dict[str, SidecarState] = field(default_factory=dict)
    earlier: list[str] = field(default_factory=list)  # the picture before it was retouched
    look: str = ""  # its perceptual hash
    moment: str = ""  # when it was taken, by the camera
    day: str = ""  # on which it was taken, by any of its metadata
    has_moved: bool = False  # since the last reading
    source: int | None = None  # the record that it is a copy of, until its first reading

    @classmethod
    def parse(cls, text: str) -> "Facts":
        stored = json.loads(text)
        facts = cls(**stored | {name: Words(**stored.get(name, {})) for name in ("words", "given")})
        facts.sidecars = {name: SidecarState(*state) for name, state in facts.sidecars.items()}
        return facts

    def __str__(self) -> str:
        return json.dumps({name: fact for name, fact in vars(self).items() if fact}, default=vars)


@dataclass(slots=True, eq=False)
class Record:
    """One picture file, or a RAW and JPEG pair."""

    id: int
    path: str
    stamp: str
    inode: int
    picture: str  # its content
    absence: int = PRESENT
    around: str = ""  # the stamps of its sidecars when they were read; empty if they are due
    draft: str = ""  # the id of the model's paragraph
    maker: str = ""  # stands for that model and its options
    edition: str = ""  # changes with what a person wrote; empty if nothing
    version: str = ""  # changes with anything in its text
    kind: str = ""  # "text" or "caption" if a person wrote its paragraph
    done: str = ""  # the places that hold this version
    # These describe the latest scan, and are not stored.
    is_new: bool = False
    has_moved: bool = False
    problem: str = ""


class Catalog(Database):
    def __init__(self, file: Path | None) -> None:
        super().__init__(file or Path(), "catalog")
        self.file = file
        with self.guarded():
            if not self.connect(file):
                self.database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT")
            check_version(self._place, self.noted("format"), FORMAT_VERSION)

    def writing(self) -> AbstractContextManager[None]:
        return self.transaction("IMMEDIATE")

    def query(self, statement: str, *values: object) -> list[Any]:
        with self.guarded():
            return super().query(statement, *values)

    def noted(self, name: str) -> Any:
        rows = self.query("SELECT value FROM about WHERE name = ?", name)
        return rows[0][0] if rows else None

    def note(self, name: str, value: object) -> None:
        if self.noted(name) != value:
            self.query("INSERT OR REPLACE INTO about VALUES (?, ?)", name, value)

    def below(self, folder: str) -> Iterator[Record]:
        if not folder:
            return self._records("1")
        start = os.fsencode(folder)
        return self._records("path > ? AND path < ?", start + b"/", start + b"0")  # "0" follows "/"

    def at(self, path: str) -> list[Record]:
        return list(self._records("path = ? ORDER BY absence", os.fsencode(path)))

    def of_picture(self, picture: str) -> list[Record]:
        return list(self._records("picture = ? ORDER BY absence", picture))

    def record(self, id: int) -> Record:
        (record,) = self._records("id = ?", id)
        return record

    def reload(self, record: Record) -> Facts:
        """Catch up with what another process has stored."""
        ((*values, facts),) = self.query(
            f"SELECT {', '.join(_COLUMNS[1:])}, facts FROM files WHERE id = ?", record.id
        )
        for name, value in zip(_COLUMNS[1:], values, strict=True):
            setattr(record, name, value)
        return Facts.parse(facts)

    def facts(self, record: Record) -> Facts:
        return Facts.parse(self.query("SELECT facts FROM files WHERE id = ?", record.id)[0][0])

    def add(self, path: str, stamp: str, inode: int, picture: str, facts: Facts) -> Record:
        ((id,),) = self.query("SELECT coalesce(max(id), 0) + 1 FROM files")
        self.query("INSERT INTO files (id) VALUES (?)", id)
        self.put(record := Record(id, path, stamp, inode, picture, is_new=True), facts)
        return record

    def put(self, record: Record, facts: Facts | None = None) -> None:
        values = [os.fsencode(record.path), *(getattr(record, name) for name in _COLUMNS[1:])]
        self.query(
            f"UPDATE files SET {' = ?, '.join(_COLUMNS)} = ?, facts = coalesce(?, facts) "
            "WHERE id = ?",
            *values,
            facts and str(facts),
            record.id,
        )

    def put_paths(self, records: Iterable[Record]) -> None:
        rows = ((os.fsencode(record.path), record.inode, record.id) for record in records)
        self.database.executemany("UPDATE files SET path = ?, inode = ? WHERE id = ?", rows)

    def add_text(self, picture: str, text: Description, maker: str = "") -> str:
        body = {"sentences": [asdict(sentence) for sentence in text.sentences]}
        body |= {name: getattr(text, name) for name in ("keywords", "text", "author")}
        row = picture, text_id(text.paragraph), text.author != PERSON, time.time(), maker
        self.query("INSERT OR REPLACE INTO texts VALUES (?, ?, ?, ?, ?, ?)", *row, json.dumps(body))
        return row[1]

    def draft(self, picture: str, id: str) -> Description | None:
        found = self._texts("picture = ? AND id = ? AND is_draft", picture, id) if id else []
        return found[0] if found else None

    def latest_draft(self, picture: str) -> tuple[str, str, float]:
        """Its id, its maker, and when it was made."""
        rows = self.query(
            "SELECT id, maker, made FROM texts WHERE picture = ? AND is_draft ORDER BY rowid",
            picture,
        )
        return rows[-1] if rows else ("", "", 0.0)

    def drafted(self, id: str) -> list[str]:
        """The pictures that a model wrote this paragraph for."""
        rows = self.query("SELECT picture FROM texts WHERE id = ? AND is_draft", id)
        return [picture for (picture,) in rows]

    def history(self, picture: str) -> list[Description]:
        return self._texts("picture = ? ORDER BY rowid", picture)

    def claims(self) -> dict[str, tuple[int, str]]:
        """For each sidecar's path, its record and the id of its text."""
        return {os.fsdecode(p): (id, text) for p, id, text in self.query("SELECT * FROM claims")}

    def _texts(self, condition: str, *values: object) -> list[Description]:
        rows = self.query(f"SELECT body FROM texts WHERE {condition}", *values)
        return [
            Description(
                "",
                tuple(Sentence(**sentence) for sentence in body["sentences"]),
                None,
                tuple(body["keywords"]),
                body["text"],
                body["author"],
            )
            for body in (json.loads(text) for (text,) in rows)
        ]

    def _records(self, condition: str, *values: object) -> Iterator[Record]:
        with self.guarded():
            statement = f"SELECT id, {', '.join(_COLUMNS)} FROM files WHERE {condition}"
            for id, path, *rest in self.database.execute(statement, values):
                yield Record(id, os.fsdecode(path), *rest)

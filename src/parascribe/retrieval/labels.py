"""What a picture is found by besides its looks: its words and its day, and their tables."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import regex

from parascribe.collection.database import Database
from parascribe.collection.texts import PERSON, Edited, Words
from parascribe.retrieval.words import words_of

_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})")


class Columns(NamedTuple):
    """A picture's row in the word index."""

    capitals: str  # those of a person's words that may be names
    person: str  # a person's caption, alt text and keywords
    found: str  # the names of its file and folders, and print in the picture
    guessed: str  # a model's keywords


@dataclass(frozen=True)
class Labels:
    name: str  # its path from its collection's own folder down, with forward slashes
    day: date | None = None
    text: Edited | None = None
    stamp: int = 0  # changes when any of these may have

    @classmethod
    def plain(cls, path: str, paragraph: str, author: str) -> "Labels":
        """For a picture whose collection is not at hand."""
        day = None
        with suppress(OSError, OverflowError, ValueError):
            day = date.fromtimestamp(Path(path).stat().st_mtime)
        text = Edited(path, (), words=Words(paragraph)) if author == PERSON else None
        return cls("/".join(Path(path).parts[-2:]), day, text)

    def columns(self) -> Columns:
        text = self.text or Edited("", ())
        own = list(
            words_of(" ".join([text.words.paragraph, text.words.alt_text, *text.words.keywords]))
        )
        name = self.name.removesuffix(PurePosixPath(self.name).suffix)
        return Columns(
            " ".join(word.text for word in own if word.may_be_name),
            " ".join(word.text for word in own),
            _folded(f"{name} {_HUMP.sub(' ', name)} {text.text}"),
            _folded(" ".join(text.keywords)),
        )


_COLUMNS = ", ".join(Columns._fields)


class LabelTables:
    NAMES = "labels", "words"

    def __init__(self, database: Database) -> None:
        self._database, self._query = database, database.query

    def create(self, schema: str) -> None:
        self._query(
            f"CREATE TABLE {schema}.labels (row INTEGER PRIMARY KEY, stamp INTEGER, day INTEGER)"
        )
        # Words come already split and folded, so the tokenizer has only to find the spaces.
        self._query(
            f"CREATE VIRTUAL TABLE {schema}.words USING fts5({_COLUMNS}, "
            "tokenize = ascii, detail = column, columnsize = 0)"
        )

    def put(self, labelled: Iterable[tuple[int, Labels]]) -> None:
        with self._database.transaction():
            for row, labels in labelled:
                self._put(
                    row,
                    labels.stamp,
                    labels.day.toordinal() if labels.day else None,
                    labels.columns(),
                )

    def copy(self, source: int, target: int) -> None:
        ((stamp, day),) = self._query("SELECT stamp, day FROM labels WHERE row = ?", source)
        self._put(target, stamp, day, self._query("SELECT * FROM words WHERE rowid = ?", source)[0])

    def _put(self, row: int, stamp: int, day: int | None, columns: Iterable[str]) -> None:
        self._query("INSERT OR REPLACE INTO labels VALUES (?, ?, ?)", row, stamp, day)
        statement = f"INSERT OR REPLACE INTO words (rowid, {_COLUMNS}) VALUES (?, ?, ?, ?, ?)"
        self._query(statement, row, *columns)

    def stamps(self, rows: Iterable[int]) -> dict[int, int]:
        statement = "SELECT row, stamp FROM labels WHERE row IN (SELECT value FROM json_each(?))"
        with self._database.guarded():
            return dict(self._query(statement, str(list(rows))))

    def rows_with(self, columns: str, words: Iterable[str]) -> np.ndarray:
        """The rows that have any of these words, as `words_of` gives them, in these columns."""
        either = " OR ".join(f'"{word}"' for word in words)
        wanted = f"{{{columns}}} : ({either})"
        return joined_rows(self._database, "words WHERE words MATCH ?", wanted)

    def rows_between(self, since: date, until: date) -> np.ndarray:
        days = since.toordinal(), until.toordinal()
        return joined_rows(self._database, "labels WHERE day BETWEEN ? AND ?", *days)


def joined_rows(database: Database, source: str, *values: object) -> np.ndarray:
    """Their numbers come as one string, which is several times quicker than a tuple for each."""
    ((joined,),) = database.query(f"SELECT group_concat(rowid) FROM {source}", *values)
    return np.fromstring(joined or "", np.int64, sep=",")


def _folded(text: str) -> str:
    return " ".join(dict.fromkeys(word.text for word in words_of(text)))

"""What the catalog and the index share of SQLite: opening a file, transactions, and errors."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from parascribe.core.errors import ParascribeError, is_full_disk


def address_of(file: PurePath) -> str:
    """SQLite takes no host in a URI, so a UNC path's goes into the path."""
    path = file.as_posix()
    return "file://" + quote(os.fsencode(path if path.startswith("/") else f"/{path}"), "/:")


class Database:
    def __init__(self, place: Path, noun: str) -> None:
        """`place` and `noun` are how messages name it."""
        self._place, self._noun = place, noun

    def connect(self, file: Path | None, options: str = "") -> bool:
        """Open the file, or else a database in memory. Returns whether it has its tables."""
        address = address_of(file.absolute()) + options if file else ":memory:"
        self.database = sqlite3.connect(
            address, timeout=60, isolation_level=None, check_same_thread=False, uri=True
        )
        return bool(self.query("SELECT 1 FROM sqlite_master LIMIT 1"))

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            problem = f"the {self._noun} cannot be used ({error})"
            if is_full_disk(error):
                problem = "cannot be written (the disk is full); run again to continue"
            raise ParascribeError(f"{self._place}: {problem}") from error

    @contextmanager
    def transaction(self, kind: str = "") -> Iterator[None]:
        """All or nothing for a writer, and one unchanging view for a reader. They may nest."""
        if self.database.in_transaction:
            yield
            return
        with self.guarded(), self.database:
            self.database.execute(f"BEGIN {kind}")
            yield

    def query(self, statement: str, *values: object) -> list[Any]:
        return self.database.execute(statement, values).fetchall()

"""A results file that survives a kill or a full disk, that people may edit, and that is continued.

It is only appended to, or replaced together with its journal. Whatever differs from the journal,
other than a torn ending, is a person's edit.
"""

import json
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from shutil import copymode
from typing import NoReturn

from parascribe.collection.catalog import Catalog
from parascribe.collection.formats import Fields, Format
from parascribe.collection.identity import stamp_of
from parascribe.collection.journal import (
    FORMAT_VERSION,
    PrefixCheck,
    Row,
    decoded,
    encoded,
    read_entry,
    read_records,
)
from parascribe.collection.paths import Base, absolute
from parascribe.collection.row_edits import note_edit
from parascribe.collection.texts import Edited, Words
from parascribe.core import migrations
from parascribe.core.description import Description
from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import check_version, locked, read_text, reading
from parascribe.core.progress import log

_BUFFER = 2**20


class Unreadable(ParascribeError):
    """The file is not one that can be continued."""


class ResultsFile:
    def __init__(self, path: Path, layout: Format, catalogs: Sequence[Catalog] = ()) -> None:
        self.path, self.layout, self.catalogs = path, layout, catalogs
        self.base = Base(path.parent)
        self.journal = path.with_name(f".{path.name}.parascribe")
        self.rows: list[Row] = []
        self.is_changed = False  # `rows` are not what the file holds
        self.has_learnt = False  # they are, but are not what the journal holds
        self._next_journal = self.journal.with_suffix(".next-journal")
        self._next_file = path.resolve().with_name(f".{path.name}.next")
        self._is_old = False  # its entries lack the fields of this release
        self._header = layout.header  # as the file has it
        self._size = self._journal_size = 0  # as far as each stands
        self._written = 0  # how many of the rows are in the file
        self._set_aside: dict[str, bytes] = {}  # by the suffix of the file that is to keep it
        self._is_started, self._stamp = False, ""

    def stamp(self) -> str:
        return stamp_of("", self.path.stat()) if self.path.exists() else ""

    def peek(self) -> None:
        """Read the rows, with any edits, and change nothing."""
        if self.journal.exists() and not self._next_journal.exists():
            self._load()

    @contextmanager
    def opened(self, overwrite: bool = False) -> Iterator[None]:
        """Reads the file, but changes nothing until there is something to change."""
        if self.path.is_dir():
            raise ParascribeError(f"{self.path}: is a folder")
        with locked(self.journal.with_suffix(".lock"), self.path):
            with self._writing():
                self._finish_rewriting()
            is_foreign = False
            try:
                self._load()
            except Unreadable:
                if not overwrite:
                    raise
                self._set_aside[".old"], is_foreign = self.path.read_bytes(), True
                self.rows, self.is_changed = [], False
                self._size = self._journal_size = self._written = 0
            try:
                yield
                if not is_foreign:  # nothing new never replaces something old
                    self._start()
            finally:
                if self._is_started:
                    self._close()

    def fields(self, row: Row) -> Fields:
        if isinstance(row.entry, str):
            return self.layout.read(row.entry, row.moved_from or row.image)
        with reading(self.journal), self.journal.open("rb") as journal:
            return self.layout.read(decoded(read_entry(journal, row)), row.moved_from or row.image)

    def text(self, row: Row) -> Edited:
        return self.layout.description(self.fields(row))

    def history(self, picture: str) -> list[Description]:
        return [text for catalog in self.catalogs for text in catalog.history(picture)]

    def is_plain(self, row: Row) -> bool:
        """Whether it holds nothing but what parascribe wrote."""
        fields = self.fields(row)
        ours = self.layout.fields(self.layout.description(fields))
        return not row.revision and not any(fields[name] for name in fields.keys() - ours.keys())

    def change(self, row: Row, fields: Fields) -> None:
        """Fields that a person added stay."""
        old = self.fields(row)
        if (entry := self.layout.render(old | fields)) != self.layout.render(old):
            row.entry, row.moved_from = entry, None
        self.is_changed = True

    def rename(self, row: Row, image: str, key: str) -> None:
        if row.image != image and row.moved_from is None:
            row.moved_from = row.image
        self.is_changed |= (row.image, row.key) != (image, key)
        row.image, row.key = image, key

    def remove(self, rows: Iterable[Row]) -> None:
        """Whatever a person wrote in them goes to FILE.unmatched."""
        gone = set(rows)
        if kept := [row for row in self.rows if row in gone and not self.is_plain(row)]:
            entries = (self.layout.render(self.fields(row)).rstrip("\n") + "\n" for row in kept)
            earlier = self._set_aside.get(".unmatched", b"")
            self._set_aside[".unmatched"] = earlier + encoded("".join(entries))
        self.rows = [row for row in self.rows if row not in gone]
        self.is_changed |= bool(gone)

    def add(self, rows: list[Row]) -> None:
        """Append rows whose `entry` is their text."""
        self.is_changed |= self._is_old and not self._is_started
        self._start()
        entries, separator = [read_entry(None, row) for row in rows], encoded(self.layout.separator)
        records = [row.record(entry) for row, entry in zip(rows, entries, strict=True)]
        content = separator * bool(self._written) + separator.join(entries)
        with self._writing():
            self._check_untouched()
            try:
                os.truncate(self.path, self._size)  # the footer
                _extend(self.journal, b"".join(records), durable=True)
                _extend(self.path, content)
            finally:
                self._stamp = self.stamp()
        for row, record, entry in zip(rows, records, entries, strict=True):
            self._journal_size += len(record)
            row.entry = self._journal_size, len(entry)
        self.rows += rows
        self._size, self._written = self._size + len(content), self._written + len(rows)

    def _start(self) -> None:
        if self._is_started:
            return
        with self._writing():
            self._check_untouched()
            if self.is_changed or self.has_learnt or self._set_aside or not self._journal_size:
                self._rewrite()
            elif self._journal_size < self.journal.stat().st_size:
                os.truncate(self.path, self._size)
                os.truncate(self.journal, self._journal_size)
            self._stamp = self.stamp()
        self._is_started = True

    def _close(self) -> None:
        with self._writing():
            self._check_untouched()
            if self.is_changed:
                self._rewrite()
            footer = encoded(self.layout.footer)
            with self.path.open("rb") as file:
                file.seek(self._size)
                is_whole = file.read() == footer
            if not is_whole:
                os.truncate(self.path, self._size)  # drops half an entry, if the disk filled
                _extend(self.path, footer, durable=True)

    def _check_untouched(self) -> None:
        if self.stamp() != self._stamp:
            self._is_started = False
            raise ParascribeError(f"{self.path}: was saved during this run; run again to continue")

    def _rewrite(self) -> None:
        """Replace the file and its journal as one: the journal counts once the file is in place."""
        self._keep_aside()
        upgrades = self._is_old and self.is_changed
        header = self.layout.header if self.is_changed or not self.rows else self._header
        heading = {"format": FORMAT_VERSION, "layout": self.layout.name}
        heading |= {"header": header, "is_old": self._is_old and not upgrades}
        places, separator = [], encoded(self.layout.separator)
        try:
            with (
                self._next_file.open("wb", _BUFFER) as file,
                self._next_journal.open("wb", _BUFFER) as journal,
                self.journal.open("rb") if self.journal.exists() else nullcontext() as old,
            ):
                file.write(encoded(header))
                place = journal.write(json.dumps(heading).encode() + b"\n")
                for number, row in enumerate(self.rows):
                    entry = self._updated(row, read_entry(old, row), upgrades)
                    file.write(separator + entry if number else entry)
                    place += journal.write(row.record(entry))
                    places.append((place, len(entry)))
                size = file.tell()
                file.write(encoded(self.layout.footer))
                for written in (file, journal):
                    written.flush()
                    os.fsync(written.fileno())
            with suppress(OSError):
                copymode(self.path, self._next_file)
            self._check_untouched()
            self._next_file.replace(self.path.resolve())
        finally:
            self._finish_rewriting()
        self._size, self._journal_size, self._written = size, place, len(self.rows)
        for row, stored in zip(self.rows, places, strict=True):
            row.entry, row.moved_from = stored, None
        self._is_old, self.is_changed, self._stamp = bool(heading["is_old"]), False, self.stamp()
        self.has_learnt = False

    def _updated(self, row: Row, entry: bytes, upgrades: bool) -> bytes:
        if row.moved_from is None and not upgrades:
            return entry
        if row.moved_from and not upgrades:  # quicker, for when a whole folder was renamed
            old, new = (encoded(self.layout.start(n)) for n in (row.moved_from, row.image))
            if old and new and entry.startswith(old):
                return new + entry[len(old) :]
        fields = self.layout.read(decoded(entry), row.moved_from or row.image)
        if upgrades:
            fields = self.layout.fields(self.layout.description(fields)) | fields
            fields["author"] = fields.get("author") or row.author
        if row.moved_from is not None:
            fields |= self.layout.naming(row.image, is_case=row.key.startswith("id:"))
        return encoded(self.layout.render(fields))

    def _finish_rewriting(self) -> None:
        if self._next_file.exists():
            self._next_journal.unlink(missing_ok=True)
            self._next_file.unlink()
        elif self._next_journal.exists():
            self._next_journal.replace(self.journal)

    def _keep_aside(self) -> None:
        reasons = {
            ".cut": "its ending was torn or edited",
            ".old": "what it held could not be continued",
            ".unmatched": "an edited row's picture is gone",
        }
        for suffix, content in self._set_aside.items():
            aside = self.path.with_name(self.path.name + suffix)
            _extend(aside, content, durable=True)
            log.warning("%s: %s, and is now in %s", self.path, reasons[suffix], aside)
        self._set_aside = {}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ParascribeError(
                f"{self.path}: cannot be written ({reason(error)}); run again to continue"
            ) from error

    def _load(self) -> None:
        self._stamp = self.stamp()
        if not self._stamp or not self.path.stat().st_size:
            return
        with reading(self.path):
            try:
                is_intact = self.journal.exists() and self._follow_journal()
            except (ValueError, KeyError, TypeError, AttributeError, StopIteration):
                self.rows, is_intact = [], False  # a damaged journal is as good as none
            if not is_intact:
                self._read_edits()
        self.layout.widen()
        self._is_old |= self.layout.header != self._header

    def _follow_journal(self) -> bool:
        """Fill `rows`. Returns whether the file is the start of what the journal holds."""
        with self.journal.open("rb") as journal, self.path.open("rb") as file:
            heading = json.loads(journal.readline())
            version = check_version(self.journal, heading["format"], FORMAT_VERSION)
            records: Iterable[tuple[list, bytes, int]] = read_records(journal)
            cut = b""
            if version < FORMAT_VERSION:
                old = [json.loads(line) for line in journal if line.endswith(b"\n")]
                heading, entries, cut = migrations.journal(heading, old, file.read())
                records = ((values, encoded(text), 0) for text, *values in entries)
                file.seek(0)
            if heading["layout"] != self.layout.name:
                self._refuse(f"holds the {heading['layout']} format")
            self.layout.follow(header := heading["header"])
            self._header = header
            self._is_old, self._journal_size = heading["is_old"], journal.tell()
            stands = PrefixCheck(file, encoded(self.layout.footer), cut)
            stands(encoded(header))
            standing, separator = 0, encoded(self.layout.separator)
            for values, entry, end in records:
                row = Row(*values)
                row.pinned = values[-1] and Words(**values[-1])
                row.entry = (end, len(entry)) if end else decoded(entry)
                row.image = row.image or self.layout.read(decoded(entry), "").get("image", "")
                if stands(separator + entry if self.rows else entry):
                    standing, self._journal_size = standing + 1, end
                self.rows.append(row)
            if not stands.is_intact():
                return False
        del self.rows[standing:]
        self._size, self._written = stands.size, standing
        if version < FORMAT_VERSION or stands.size < len(encoded(header)):
            self._journal_size = 0
        self._set_aside |= {".cut": cut} if cut else {}
        return True

    def _read_edits(self) -> None:
        """Make the rows anew from the file, and note how each differs from the journal's."""
        known: dict[object, list[tuple[Row, Fields]]] = {}
        for row in reversed(self.rows):
            known.setdefault(_label(fields := self.fields(row)), []).append((row, fields))
        try:
            entries = self.layout.parse(read_text(self.path), {row.image for row in self.rows})
        except (ValueError, RecursionError) as error:
            self._refuse(f"cannot be continued, since {reason(error)}")
        if not known and not all(self.layout.signature in fields for fields in entries):
            self._refuse("exists, and is not one that describe can continue")
        self.rows, self.is_changed = [], True
        self._is_old = self._is_old or not known
        self.layout.widen()
        for fields in entries:
            if same := known.get(_label(fields), []):
                row, stored = same.pop()
                then = self.layout.description(stored)
                # A column that was deleted says nothing about what it held.
                deleted = (stored.keys() - fields.keys()) & self.layout.fields(then).keys()
                fields |= {name: stored[name] for name in sorted(deleted)} | {"image": row.image}
                if (now := self.layout.description(fields)) != then:
                    note_edit(row, then, now, self.history(row.picture))
            else:
                now = self.layout.description(fields)
                row = Row(now.image, self.base.key(absolute(now.image)))
                note_edit(row, None, now, [])
            row.entry = self.layout.render(fields)
            self.rows.append(row)

    def _refuse(self, why: str) -> NoReturn:
        raise Unreadable(f"{self.path}: {why}; mend it, or give another --output")


def _label(fields: Fields) -> tuple[str, str]:
    """What tells an entry from the others, however its line endings and accents were saved."""
    name = unicodedata.normalize("NFC", str(fields.get("image")))
    return "\n".join(name.splitlines()), str(fields.get("image_id"))


def _extend(path: Path, content: bytes, durable: bool = False) -> None:
    with path.open("ab") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())

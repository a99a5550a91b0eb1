"""A folder's pictures, through the collection's store."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from parascribe.collection import editing
from parascribe.collection.catalog import DATABASE, MISSING, PRESENT, Record
from parascribe.collection.collection import Collection, Conflict
from parascribe.collection.formats import FORMATS
from parascribe.collection.overview import Summary, summaries
from parascribe.collection.texts import Words, combined, distinct
from parascribe.core.description import Description
from parascribe.core.errors import ParascribeError, some_of
from parascribe.core.files import digest
from parascribe.data.folders import RAW_ADVICE, Walk, is_raw
from parascribe.data.orientation import sidecar_orientation
from parascribe.server.shelves import (
    Changed,
    ExportFormat,
    Item,
    NotFound,
    Revision,
    Row,
    Shelf,
    readable,
)

_DIGITS = re.compile(r"\d+")


class FolderShelf(Shelf):
    """Reads and writes only files that really lie in the folder, wherever a link may lead."""

    def __init__(self, folder: Path, exclude: Sequence[str] = ()) -> None:
        super().__init__()
        if not folder.is_dir():
            raise ParascribeError(f"{folder}: no such folder")
        self._photos, self._lock, self._exclude = Collection(folder), threading.RLock(), exclude
        self.folder, self._real = Path(self._photos.named), folder.resolve()
        scope = self._photos.folder.relative(self._photos.named)
        self._prefix = scope and f"{scope}/"
        catalog = self._photos.catalog.file or Path()  # a read-only folder's is in the cache
        self.own_index = catalog.with_name("index" if catalog.name == DATABASE else catalog.stem)
        self.on_save: Callable[[str, int], None] = lambda path, id: None
        self.notes: list[str] = []  # about the latest scan
        self.failures: dict[str, str] = {}  # why the model could not describe a picture
        self._failed_as: dict[str, str] = {}  # the stamp that each had then
        self.opened: str | None = None  # the latest that a person opened
        self.is_stale = False  # a file is not where the latest scan saw it
        self._rows: dict[str, Row] = {}
        self._texts = 0  # stands for all of them at the latest scan
        self._edited: set[int] = set()  # since the list was last read from the catalog

    def close(self) -> None:
        with self._lock:
            self._photos.catalog.close()

    def scan(self) -> dict[str, Record]:
        """Catch up with the disk, and give each picture's record by its path.

        It has a connection of its own, so that the page is answered meanwhile.
        """
        walk, outside, self.is_stale = Walk(self._exclude), list[str](), False
        with Collection(self.folder) as photos:
            if not self._prefix:  # else a subfolder could be given a catalog of its own
                photos.catalog.note("whole", True)
            if not self._rows:
                self._relist(photos)
            found = map(photos.folder.relative, self._inside(walk.pictures([self.folder]), outside))
            paths: list[str] = []
            # Where no picture can have moved, the first ones need not wait for the rest.
            is_new = not photos.catalog.query("SELECT 1 FROM files LIMIT 1")
            while is_new and (part := list(islice(found, max(100, len(paths) // 2)))):
                photos.follow(part)
                paths += part
                self._relist(photos)
            records = set(filter(None, photos.follow([*paths, *found], [self._prefix[:-1]])))
            for record in records if self.failures else ():
                if self._failed_as.get(str(record.id)) != record.stamp:
                    self.failures.pop(str(record.id), None)
            self._relist(photos, {record.id for record in [*records, *photos.missing]})
            texts = hash(frozenset((r.id, r.version, r.around) for r in records))
            with self._lock:  # a text may have changed, and its state not
                self.revision += texts != self._texts
            self._texts, self.notes = texts, _notes(walk, outside)
            return {photos.folder.absolute(record.path): record for record in records}

    def rows(self) -> list[Row]:
        return list(self._rows.values())

    def names(self) -> list[str]:
        """Of the pictures on disk just now."""
        paths = self._inside(Walk(self._exclude).pictures([self.folder]), [])
        return [Path(path).relative_to(self.folder).as_posix() for path in paths]

    def row_at(self, path: str | Path) -> Row | None:
        if not Path(path).is_relative_to(self.folder):
            return None
        with self._lock:
            records = self._photos.catalog.at(self._photos.folder.relative(str(path)))
        return next(filter(None, (self._rows.get(str(record.id)) for record in records)), None)

    def find(self, name: str) -> str:
        """The id of the picture of this name, even if it is newer than the latest scan."""
        try:
            path, parts = self.folder / name, Path(name).parts
            is_visible = not Path(name).is_absolute() and not any(p[0] == "." for p in parts)
            is_there = is_visible and self._holds(path) and path.is_file()
        except (OSError, ValueError, RuntimeError):
            is_there = False
        with self._lock:
            record = is_there and Walk().is_picture(str(path)) and self._photos.find(path)
            if not record:
                raise NotFound
            self._restate(record)
        return str(record.id)

    def glance(self, id: str) -> Item:
        with self._lock:
            return self._item(self._record(id))

    def read(self, id: str) -> Item:
        with self._lock:
            record = self._current(id)
            item = self._item(record)
            item.can_undo = item.is_editable and editing.can_undo(self._photos, record)
        self.opened = id
        return item

    def picture(self, id: str) -> Path:
        with self._lock:
            path = self._photos.path(record := self._record(id))
        if record.absence or not self._holds(path) or not path.is_file():
            self.is_stale |= not record.absence
            raise NotFound
        return path

    def save(self, id: str, revision: Revision) -> Item:
        paragraph, alt_text = revision.paragraph.strip(), revision.alt_text.strip()
        keywords = distinct(filter(None, map(str.strip, revision.keywords)))
        with self._lock:
            item = self._editable(record := self._current(id))
            is_saved = item.state == "reviewed" and item.paragraph == paragraph
            is_saved &= set(map(str.casefold, item.keywords)) == set(map(str.casefold, keywords))
            is_saved &= item.alt_text == (alt_text or combined("", None, Words(paragraph)).alt_text)
            if not is_saved:
                if item.version != revision.version:
                    raise Changed(item)
                try:
                    editing.revise(self._photos, record, paragraph, alt_text, keywords)
                except Conflict as conflict:
                    raise Changed(self.read(id)) from conflict
                self._announce(record)
            return self.read(id)

    def undo(self, id: str, version: str) -> Item:
        with self._lock:
            if (item := self._editable(record := self._current(id))).version != version:
                raise Changed(item)
            editing.undo(self._photos, record)
            self._announce(record)
            return self.read(id)

    def export(self, ids: Iterable[str], format: ExportFormat) -> Iterator[str]:
        layout = FORMATS[format]()
        yield layout.header
        for id in ids:
            with self._lock:
                text = self._text(self._record(id))
            yield layout.entry(text)

    def fail(self, id: str, problem: str) -> None:
        """The picture cannot be drafted, and is not tried again until its file changes."""
        with self._lock:
            self.failures[id] = problem
            self._failed_as[id] = self._photos.catalog.record(int(id)).stamp
            self.revision += 1

    def record(self, id: str) -> Record:
        with self._lock:
            return self._record(id)

    def add_draft(self, record: Record, draft: Description, maker: str) -> None:
        """`record` is as it was before the model looked at the picture."""
        with self._lock:
            stamp = record.stamp
            self._photos.catalog.reload(record)
            if record.stamp == stamp:
                self._photos.add_draft(record, draft, maker)
                self._announce(record)

    def _announce(self, record: Record) -> None:
        self._restate(record)
        self.revision += 1
        self.on_save(str(self._photos.path(record)), record.id)

    def _record(self, id: str) -> Record:
        if id not in self._rows:
            raise NotFound
        return self._photos.catalog.record(int(id))

    def _current(self, id: str) -> Record:
        record = self._record(id)
        path = self._photos.path(record)
        found = self._photos.find(path) if self._holds(path) else None
        if found and found.id == record.id:
            self._restate(found)
            return found
        self.is_stale |= not record.absence
        return replace(record, absence=MISSING)

    def _editable(self, record: Record) -> Item:
        if not (item := self._item(record)).is_editable:
            raise ParascribeError(f"{item.name}: {item.note}")
        return item

    def _text(self, record: Record) -> Description:
        path = self._photos.path(record)
        text = None if self._stray_sidecar(record) else self._photos.text(record)
        return text or Description(str(path), ())

    def _item(self, record: Record) -> Item:
        row, text, stray = (
            self._rows[str(record.id)],
            self._text(record),
            self._stray_sidecar(record),
        )
        is_missing = record.absence != PRESENT
        problem = "the file is missing; its text is kept until it is back" * is_missing
        problem = problem or (stray and f"{stray} is a link to a file outside the folder")
        problem = problem or record.problem
        return Item(
            row.id,
            row.name,
            readable(text.image),
            "missing" if is_missing else row.state,
            digest(record.picture, sidecar_orientation(text.image))[:12],
            row.day.isoformat(),
            text.paragraph,
            text.alt_text,
            text.keywords,
            sentences=text.sentences,
            author=text.author,
            text=text.text,
            version=f"{record.picture[:16]}{record.edition}",
            note=problem or self.failures.get(row.id, ""),
            is_editable=not problem,
        )

    def _stray_sidecar(self, record: Record) -> str:
        path = self._photos.path(record)
        names = (name for name in self._photos.catalog.facts(record).sidecars if "/" not in name)
        return next((name for name in names if not self._holds(path.with_name(name))), "")

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._real)

    def _inside(self, paths: Iterable[str], outside: list[str]) -> Iterator[str]:
        holds_folder = lru_cache(256)(lambda folder: self._holds(Path(folder)))
        for path in paths:
            is_link = os.path.islink(path)  # noqa: PTH114 - a Path for each is slow
            if self._holds(Path(path)) if is_link else holds_folder(path.rpartition(os.sep)[0]):
                yield path
            else:
                outside.append(path)

    def _row(self, summary: Summary) -> Row:
        name = readable(summary.path[len(self._prefix) :])
        return Row(str(summary.id), name, summary.state, summary.doubt, summary.day)

    def _restate(self, record: Record) -> None:
        self._edited.add(record.id)
        for row in map(self._row, summaries(self._photos.catalog, record.id)):
            self.revision += self._rows.get(row.id) != row
            self._rows[row.id] = row

    def _relist(self, photos: Collection, ids: set[int] | None = None) -> None:
        with self._lock:
            self._edited.clear()
        rows = [
            self._row(summary)
            for summary in summaries(photos.catalog)
            if summary.path.startswith(self._prefix) and (ids is None or summary.id in ids)
        ]
        rows.sort(key=lambda row: _in_natural_order(row.name))
        with self._lock:
            self.revision += rows != self.rows()
            self._rows = {row.id: row for row in rows}
            for id in list(self._edited):
                self._restate(self._photos.catalog.record(id))
        self.is_listed.set()


def _in_natural_order(name: str) -> str:
    """So that 2.jpg comes before 10.jpg."""
    return _DIGITS.sub(lambda number: number[0].zfill(12), name.casefold()).replace("/", "\0")


def _notes(walk: Walk, outside: list[str]) -> list[str]:
    raw = [path for path in walk.unreadable_formats if is_raw(path)]
    others = [path for path in walk.unreadable_formats if not is_raw(path) and path[-4:] != ".svg"]
    reasons = {
        RAW_ADVICE: raw,
        "their format cannot be read": others,
        "they are links that lead out of the folder": outside,
    }
    return walk.errors[:3] + [
        f"Left out, since {why}: {some_of((Path(path).name for path in paths), 3)}"
        for why, paths in reasons.items()
        if paths
    ]

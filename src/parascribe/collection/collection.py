"""The one answer to which picture this is, what its text is, and who wrote that.

with Collection("photos") as photos:
    for picture in photos.scan():
        text = photos.text(picture)  # a Description, or None
        photos.save(picture, Words("Our cat, 1987."), picture.version)
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Self

from parascribe.collection.catalog import MISSING, PRUNED, Catalog, Facts, Record
from parascribe.collection.dates import day_of
from parascribe.collection.folder import Folder, open_catalog, root_for
from parascribe.collection.formats import FORMATS
from parascribe.collection.gathering import Sources, gather, note_phash, store
from parascribe.collection.identity import inode_of
from parascribe.collection.orphans import rename_orphans
from parascribe.collection.paths import Base, absolute
from parascribe.collection.placing import Targets, TextWriter
from parascribe.collection.precedence import FIELDS, take_words
from parascribe.collection.results_file import ResultsFile
from parascribe.collection.texts import Edited, Words, combined, text_id
from parascribe.collection.tracking import Tracker
from parascribe.core.description import Description
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.files import digest
from parascribe.core.progress import track
from parascribe.core.streams import batched
from parascribe.data.folders import Walk

TXT = Targets("txt")
_RESULTS = "results"  # the catalog's note of the results files that have its pictures


class Conflict(ParascribeError):
    """The text was changed after it was read."""


class Collection:
    """The pictures in and below a folder. Processes may share it; threads must take turns."""

    def __init__(self, folder: str | Path, create: bool = True) -> None:
        """Without `create`, a folder that has no catalog is given none, and nothing is kept."""
        self.named = absolute(folder)
        root = root_for(self.named)
        self.catalog = open_catalog(root, create)
        self.folder = Folder(root, self.catalog)
        self.missing: list[Record] = []  # as of the latest scan
        self._found: dict[str, Record] = {}
        self.identifies = self.catalog.file is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.catalog.close()

    def scan(self, exclude: Sequence[str] = ()) -> list[Record]:
        """Catch up with the whole folder, and list its pictures."""
        paths = list(map(self.folder.relative, Walk(exclude).pictures([self.named])))
        records = self.follow(paths, [self.folder.relative(self.named)])
        return list(dict.fromkeys(filter(None, records)))

    def find(self, path: str | Path) -> Record | None:
        """Catch up with one file in the folder. None if it cannot be read."""
        return self.follow([self.folder.relative(absolute(path))])[0]

    def path(self, record: Record) -> Path:
        return self.folder.file(record.path)

    def text(self, record: Record) -> Edited | None:
        """A person's words over the model's draft. Its `author` says whose the paragraph is."""
        if not record.version:
            return None
        words = self.catalog.facts(record).words if record.edition else Words()
        draft = self.catalog.draft(record.picture, record.draft)
        return combined(self.folder.absolute(record.path), draft, words)

    def day(self, record: Record) -> date:
        """When it was taken, or if its metadata does not say, when its file was last changed."""
        return day_of(self.catalog.facts(record).day, record.stamp)

    def history(self, record: Record) -> list[Description]:
        """Every paragraph that the picture has had, oldest first."""
        return self.catalog.history(record.picture)

    def add_draft(self, record: Record, draft: Description, maker: str = "") -> None:
        """Keep a model's text. `maker` stands for the model and its options."""
        with self.catalog.writing():
            facts = self.catalog.reload(record)
            if self.folder.stamp(record.path) != record.stamp:
                raise ParascribeError(f"{self.path(record)}: changed while it was being described")
            record.draft, record.maker = self.catalog.add_text(record.picture, draft, maker), maker
            note_phash(self.folder, record, facts)
            store(self.catalog, record, facts)

    def recover_draft(self, record: Record, draft: Description) -> None:
        """A draft that a lost catalog had. A .txt that holds it is no person's after all."""
        self.add_draft(record, draft)
        if record.is_new and record.draft in (facts := self.catalog.facts(record)).seen:
            facts.seen.remove(record.draft)
            gather(self.folder, record, facts)

    def save(self, record: Record, words: Words, version: str, targets: Targets = TXT) -> None:
        """A person's edit of the text at `version`: it goes to `targets` and to every sidecar.

        Raises Conflict if the text has changed since. Fields that `words` leaves empty stay.
        """
        if not words:
            raise UsageError("the text is empty, so nothing was saved")
        with self.catalog.writing():
            self.tidy([record])
            facts, sources = self._read(record)
            is_unchanged = record.version == version
        if not is_unchanged:
            raise Conflict(f"{self.path(record)}: its text was changed meanwhile")
        shown = [getattr(facts.words, name) for name in FIELDS if getattr(words, name)]
        with self.catalog.writing():
            take_words(facts, words)
            store(self.catalog, record, facts)
            self._write(record, facts, sources, targets, False, [*map(text_id, shown), ""])

    def take(self, record: Record, words: Words, revision: int = 0) -> None:
        """A person's words from a results file or an index, unless they were taken before."""
        with self.catalog.writing():
            facts = self.catalog.reload(record)
            if (id := digest(revision, vars(words))[:16]) not in facts.taken:
                facts.taken.append(id)
                take_words(facts, words)
                note_phash(self.folder, record, facts)
                store(self.catalog, record, facts)

    def take_edits(self, results: ResultsFile) -> None:
        """Give each row's new edit to its picture, wherever that is now."""
        catalog = self.catalog
        for row in results.rows:
            if not row.edit or not row.picture:
                continue
            there = [
                record
                for record in catalog.at(self.folder.relative(results.base.path(row.key)))
                if row.picture in (record.picture, *catalog.facts(record).earlier)
            ]
            for record in there or catalog.of_picture(row.picture):
                live = self._found.get(record.path)
                self.take(live if live and live.id == record.id else record, row.edit, row.revision)

    def watch(self, results: ResultsFile) -> None:
        """Have every later scan look for a person's edits in this file."""
        files, path = json.loads(self.catalog.noted(_RESULTS) or "{}"), absolute(results.path)
        files[Base(self.folder.root).key(path)] = [results.layout.name, path, results.stamp()]
        self.catalog.note(_RESULTS, json.dumps(files))

    def write(self, record: Record, targets: Targets, renew: bool = False) -> None:
        """Bring `targets` up to date. `renew` also replaces an earlier draft there."""
        with self.catalog.writing():
            self._write(record, *self._read(record), targets, renew)

    def tidy(self, records: Iterable[Record]) -> list[str]:
        """Give these pictures the sidecars that they left behind. Returns what went wrong."""
        if not self.folder.claims:
            return []
        with self.catalog.writing():
            return rename_orphans(self.folder, {record.id for record in records})

    def prune(self) -> None:
        """No longer count the missing pictures. One that comes back still gets its text."""
        with self.catalog.writing():
            for record in self.missing:
                record.absence = PRUNED
                self.catalog.put(record)

    def follow(
        self, paths: Sequence[str], scopes: Sequence[str] = (), others: Sequence[Catalog] = ()
    ) -> list[Record | None]:
        """The record of each path, which are all the pictures in `scopes`, and perhaps more."""
        self.folder.look_again()
        located = map(self.folder.locate, paths)
        primaries = [parent + listing.pair(name)[0] for listing, parent, name in located]
        tracker = Tracker(self.folder, primaries, scopes)
        tracker.run(others, self.identifies)
        self.missing = [record for record in tracker.gone.values() if record.absence == MISSING]
        due = [record for record in tracker.found.values() if self._is_due(record)]
        for batch in batched(track(due, "Reading captions", len(due)), 200):
            with self.catalog.writing():
                for record in batch:
                    gather(self.folder, record, self.catalog.reload(record))
        self._found = tracker.found
        self._read_results()
        if "" in scopes:
            self.catalog.note("whole", True)
            if self.catalog.noted("root") not in (None, os.fsencode(self.folder.root)):
                for record in tracker.found.values():
                    record.has_moved = not record.is_new
            self.catalog.note("root", os.fsencode(self.folder.root))
        return [tracker.found.get(path) for path in primaries]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Store many changes at once, which is much faster."""
        with self.catalog.writing():
            yield

    def _read_results(self) -> None:
        files = json.loads(self.catalog.noted(_RESULTS) or "{}")
        for key, (layout, then, stamp) in files.items():
            sources = (Path(path) for path in (Base(self.folder.root).path(key), then))
            if path := next(filter(Path.is_file, sources), None):
                results = ResultsFile(path, FORMATS[layout](), [self.catalog])
                if (now := results.stamp()) != stamp:
                    with suppress(ParascribeError):  # continuing that file will report it
                        results.peek()
                    self.take_edits(results)
                    files[key][2] = now
                    self.catalog.note(_RESULTS, json.dumps(files))

    def _is_due(self, record: Record) -> bool:
        listing, _, name = self.folder.locate(record.path)
        return record.around != listing.around(name)

    def _read(self, record: Record) -> tuple[Facts, Sources]:
        """Hours may have passed since the scan."""
        facts = self.catalog.reload(record)
        if self.folder.stamp(record.path) != record.stamp:
            raise ParascribeError(f"{self.path(record)}: was changed or moved meanwhile")
        listing, _, name = self.folder.locate(record.path)
        listing.catch_up(name)
        done = record.done if not self._is_due(record) else ""
        version, sources = record.version, gather(self.folder, record, facts)
        if record.problem:
            raise ParascribeError(record.problem)
        record.done = done if done and version == record.version else record.done
        return facts, sources

    def _write(
        self,
        record: Record,
        facts: Facts,
        sources: Sources,
        targets: Targets,
        renew: bool,
        replaces: Sequence[str] = (),
    ) -> None:
        done, writer = set(record.done.split()), TextWriter(self.folder, record, facts, sources)
        writer.write(targets, renew, replaces)
        if writer.has_written:
            if status := self.folder.status(record.path) if writer.has_embedded else None:
                record.stamp, record.inode = self.folder.stamp(record.path) or "", inode_of(status)
            gather(self.folder, record, facts)
        record.done = " ".join(sorted({*done, *record.done.split(), *targets.names}))
        self.catalog.put(record)

"""Bringing an index up to date with the pictures on disk, and with their text."""

import json
import os
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from parascribe.captioners.folders import (
    BUNDLED,
    SETTINGS,
    author_of,
    fingerprint,
)
from parascribe.collection.paths import absolute
from parascribe.collection.survey import Found, Survey
from parascribe.collection.texts import PERSON, Words
from parascribe.core.errors import ParascribeError
from parascribe.core.files import locked, read_json
from parascribe.core.progress import log, track
from parascribe.core.streams import batched
from parascribe.data.folders import Walk
from parascribe.data.pictures import load_picture
from parascribe.retrieval.absence import losses_among, mount_points
from parascribe.retrieval.labels import Labels
from parascribe.retrieval.origin import about_model, is_outdated, model_of
from parascribe.retrieval.reconciling import reconcile
from parascribe.retrieval.store import DATABASE, Entry, Known, Store

if TYPE_CHECKING:
    from parascribe.retrieval.entries import EntryMaker

COMMIT_EVERY = 32


@dataclass
class Update:
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    forgotten: int = 0
    errors: list[str] = field(default_factory=list)
    moved: int = 0
    missing: int = 0

    def __str__(self) -> str:
        names = ("added", "changed", "unchanged", "moved", "missing", "forgotten")
        counts = [f"{getattr(self, name):,} {name}" for name in names]
        return ", ".join([*counts, f"{len(self.errors):,} failed"])


def index(
    paths: str | Path | Iterable[str | Path],
    output: str | Path,
    model: str | Path | None = None,
    *,
    prune: bool = False,
    exclude: Sequence[str] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Update:
    """Add new pictures under `paths`, follow moved ones, redo changed ones, forget deleted ones.

    A folder that is gone or wholly empty may be an unplugged drive, so its pictures stay unless
    `prune` is set. An index keeps to the model that it was made with.
    """
    named = list(map(absolute, [paths] if isinstance(paths, str | Path) else paths))
    if not Path(output, DATABASE).exists():
        for path in (path for path in named if not Path(path).exists()):
            raise ParascribeError(f"{path}: no such file or folder")
    with indexer(Path(output), model, device, precision) as opened:
        walk = Walk(exclude)
        names = list(walk.pictures(path for path in named if not prune or Path(path).exists()))
        walk.report()
        with Survey(named, names, keeps=True) as survey:
            for found in survey.pictures:
                if found.record and found.record.problem:
                    log.warning("%s", found.record.problem)
            update = opened.update(named, survey, walk, prune)
    update.errors[:0] = walk.errors
    return update


@contextmanager
def indexer(
    output: Path,
    model: str | Path | None = None,
    device: str = "auto",
    precision: str = "auto",
    earlier: "Indexer | None" = None,
) -> Iterator["Indexer"]:
    """Open or make an index, and keep other writers out of it. An `earlier` indexer of the same
    model is used again, with what it has loaded."""
    is_foreign = output.exists() and not (output / DATABASE).exists()
    if is_foreign and (output.is_file() or any(f.name[0] != "." for f in output.iterdir())):
        raise ParascribeError(f"{output}: holds something else; give a new or empty folder")
    about = about_model(model)
    with locked(output / ".lock", output), closing(Store(output, about)) as store:
        folder = model_of(store, model)
        if earlier and earlier.model == folder:
            earlier.store = store
            yield earlier
        else:
            yield Indexer(store, folder, device, precision)


@dataclass
class Indexer:
    store: Store
    model: Path
    device: str = "auto"
    precision: str = "auto"

    @cached_property
    def maker(self) -> "EntryMaker":
        from parascribe.retrieval.embedder import Embedder
        from parascribe.retrieval.entries import EntryMaker

        return EntryMaker(Embedder(self.model, self.device, self.precision))

    def update(
        self,
        named: Sequence[str],
        survey: Survey,
        walk: Walk,
        prune: bool,
        reported: Container[str] = (),
    ) -> Update:
        """`reported` are the errors that the user has been told already."""
        self._update, self._reported, store = Update(), reported, self.store
        pictures = {found.path: found for found in survey.pictures}
        matches, left = reconcile(store, named, pictures)
        displaced = {e.path for e in left if e.path in pictures and pictures[e.path].record}
        drives = set(json.loads(store.about.get("drives", "[]")))
        unseen = [entry for entry in left if entry.path not in pictures]
        losses = losses_among(unseen, named, survey, walk, drives, prune)
        gone, self._update.missing = losses.gone, losses.missing
        for message in losses.errors:
            self._fail(message)
        moved = [entry for found, entry in matches.items() if entry.path != found.path]
        with store.transaction():
            store.forget([*displaced, *gone])
            for found, entry in matches.items():
                entry.path = found.path
            store.restate(moved)
        new = [found for found in pictures.values() if found not in matches]
        if new or moved:
            store.note("drives", json.dumps(sorted(drives | mount_points(pictures))))
        self._update.moved, self._update.unchanged = len(moved), len(matches) - len(moved)
        self._update.forgotten = len(gone) + len(displaced - {found.path for found in new})
        withdrawn = self._retell(matches)
        self._relabel(matches)
        if is_outdated(store):
            self._remake(store.known(), "Renewing the index")
            store.note("author", author_of(self.model, self.model))
            store.note("bundled", fingerprint(BUNDLED))
        self._remake(withdrawn, "Indexing")
        self._add(new, {entry.content: entry.path for entry in matches.values()}, displaced)
        return self._update

    def _retell(self, matches: dict[Found, Known]) -> list[Known]:
        """Store the texts that have changed. Returns the entries whose person's text is gone."""
        withdrawn = []
        changed = ((f, e) for f, e in matches.items() if f.record and f.record.version != e.version)
        for batch in batched(changed, 1000):
            texts = []
            for found, entry in batch:
                assert found.collection and found.record
                if entry.author == PERSON and found.record.is_new and not found.record.kind:
                    # The catalog is a new one, and only the index still has these words.
                    found.collection.take(found.record, Words(self.store.text(entry.row)[1]))
                author, paragraph = _text_of(found)
                if paragraph is not None:
                    texts.append((found.record.version, author, paragraph, entry.row))
                elif entry.author == PERSON:
                    withdrawn.append(replace(entry, version=found.record.version, author=""))
            self.store.retell(texts)
        return withdrawn

    def _relabel(self, matches: dict[Found, Known]) -> None:
        stamps = self.store.labels.stamps(entry.row for entry in matches.values())
        due = ((e.row, f) for f, e in matches.items() if f.record and stamps[e.row] != _stamp(f))
        for batch in batched(due, 1000):
            self.store.labels.put([(row, _labels_of(found)) for row, found in batch])

    def _remake(self, entries: Sequence[Known], label: str) -> None:
        """From their stored regions, so the pictures need not be at hand."""
        store = self.store
        for batch in batched(track(entries, label, len(entries)), COMMIT_EVERY):
            regions = [store.features("regions", e.row, self.maker.embedder.width) for e in batch]
            texts = [store.text(entry.row)[1] if entry.author else None for entry in batch]
            made = zip(batch, self.maker.make(regions, texts), strict=True)
            store.put([Entry(e.path, e.version, e.content, e.author, *parts) for e, parts in made])

    def _add(self, new: Sequence[Found], indexed: dict[str, str], displaced: set[str]) -> None:
        """`indexed` has a path for each picture that is encoded already."""
        fresh, copies = dict[str, Found](), []
        for found in new:
            if found.picture in indexed or found.picture in fresh:
                copies.append(found)
            elif not found.record or not fresh:  # a damaged file must not cost a model's loading
                try:
                    load_picture(found.path, 8)
                    fresh[found.picture or found.path] = found
                except ParascribeError as error:
                    self._fail(str(error))
            else:
                fresh[found.picture] = found
        entries = self._encoded(list(fresh.values()), indexed) if fresh else []
        for source in (entries, self._copied(copies, indexed)):
            for batch in batched(source, COMMIT_EVERY):
                self.store.put(batch)
                self._update.changed += (changed := sum(e.path in displaced for e in batch))
                self._update.added += len(batch) - changed

    def _encoded(self, pictures: Sequence[Found], indexed: dict[str, str]) -> Iterator[Entry]:
        encoded = zip(pictures, self.maker.embedder.regions(f.path for f in pictures), strict=True)
        for batch in batched(track(encoded, "Indexing", len(pictures)), COMMIT_EVERY):
            regions = {}
            for found, seen in batch:
                if isinstance(seen, ParascribeError):
                    self._fail(str(seen))
                elif found.is_unchanged():  # else it is no longer the picture that was identified
                    regions[found], indexed[found.picture] = seen, found.path
            texts = list(map(_text_of, regions))
            made = self.maker.make(list(regions.values()), [text for _, text in texts])
            for found, (author, _), (text, vector, own, codes) in zip(
                regions, texts, made, strict=True
            ):
                ids = found.path, found.version, found.picture
                yield Entry(*ids, author, text, vector, own, codes, _labels_of(found))

    def _copied(self, pictures: Sequence[Found], indexed: dict[str, str]) -> Iterator[Entry]:
        width = read_json(self.model / SETTINGS)["feature_width"] if pictures else 0
        for found in pictures:
            if (row := self.store.row_of(indexed.get(found.picture, ""))) is None:
                self._fail(f"{found.path}: a copy of a picture that cannot be read")
                continue
            author, paragraph = _text_of(found)
            vector, regions, codes = self.store.arrays(row, width)
            if paragraph is None:
                _, paragraph, theirs = self.store.text(row)
                if theirs == PERSON:  # those words are the other file's alone
                    paragraph = self.maker.make([self.store.features("regions", row, width)])[0][0]
            ids = found.path, found.version, found.picture
            yield Entry(*ids, author, paragraph, vector, regions, codes, _labels_of(found))

    def _fail(self, message: str) -> None:
        self._update.errors.append(message)
        if message not in self._reported:
            log.error("%s", message)


def _text_of(found: Found) -> tuple[str, str | None]:
    """Its author and paragraph; None if the index's own model is to write one."""
    text = found.text()
    return (text.author, text.paragraph) if text and text.author else ("", None)


def _labels_of(found: Found) -> Labels:
    """Folders above its collection say nothing about a picture, and are left out of its name."""
    collection, record = found.collection, found.record
    assert collection and record
    name = f"{Path(collection.folder.root).name}/{record.path}"
    return Labels(name, collection.day(record), found.text(), _stamp(found))


def _stamp(found: Found) -> int:
    assert found.collection and found.record
    record, root = found.record, found.collection.folder.root.rpartition(os.sep)[2]
    facts = f"{root}/{record.path} {record.version} {record.stamp} {record.around}"
    return 1 + zlib.crc32(os.fsencode(facts))  # 0 stands for labels that are still to be read

"""Following pictures from one scan to the next: which record each file is.

A file is, in this order: the record at its path, if that has its stamp; a record that is gone and
has its stamp or its content; an earlier state of the picture of that name; a copy; or new.
"""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from parascribe.collection.catalog import MISSING, PRESENT, Catalog, Facts, Record
from parascribe.collection.embedded import read_embedded
from parascribe.collection.folder import Folder, catalog_in
from parascribe.collection.identity import inode_of, picture_id, size_in, stamp_of
from parascribe.collection.orphans import claim_by_marks, claim_sidecars
from parascribe.collection.paths import last_part, pair_up
from parascribe.collection.phash import are_alike, phash
from parascribe.collection.sidecars import split
from parascribe.collection.texts import text_id
from parascribe.core.errors import ParascribeError
from parascribe.core.progress import track
from parascribe.core.streams import batched, in_background


class _File(NamedTuple):
    stamp: str
    inode: int


class Tracker:
    """One scan. `paths` are the files found, in the folders `scopes` or named by themselves."""

    def __init__(self, folder: Folder, paths: Iterable[str], scopes: Sequence[str]) -> None:
        self.folder, self.catalog, self.scopes = folder, folder.catalog, scopes
        self.files: dict[str, _File] = {}
        for path in paths:
            if status := folder.status(path):
                self.files[path] = _File(stamp_of(last_part(path), status), inode_of(status))
        self.found: dict[str, Record] = {}
        self.gone: dict[int, Record] = {}
        self._disturbed: dict[Record, str] = {}  # each with the path that it had

    def run(self, others: Sequence[Catalog] = (), identify: bool = True) -> None:
        """`others` may know the new pictures. Without `identify`, none of them is read."""
        ((before,),) = self.catalog.query("PRAGMA data_version")
        self._keep_unchanged()
        if len(self.found) == len(self.files) and all(r.absence for r in self.gone.values()):
            return
        pictures = dict.fromkeys(self._unknown(), "")
        by_stamp = self._by_stamp()
        if identify:
            pictures = self._hashed([path for path in pictures if path not in by_stamp])
        with self.catalog.writing():
            if self.catalog.query("PRAGMA data_version") != [(before,)]:  # another scan was first
                self._keep_unchanged()
                by_stamp = self._by_stamp()
            self.catalog.put_paths([r for p, r in by_stamp.items() if self._move(r, p, True)])
            pictures = {path: id for path, id in pictures.items() if path not in self.found}
            if identify:
                self._follow_content(pictures)
                self._follow_names(pictures)
            self._add(pictures, others)
            for record in self.gone.values():
                if not record.absence:
                    self._disturbed[record] = record.path
                    record.absence = MISSING
                    self.catalog.put(record)
            claim_sidecars(self.folder, self._disturbed, self.found)
            claim_by_marks(self.folder, [self.found[path] for path in pictures])
            self.catalog.query("DELETE FROM hashed")

    def _unknown(self) -> list[str]:
        return [path for path in self.files if path not in self.found]

    def _keep_unchanged(self) -> None:
        self.found, self.gone = {}, {}
        known = {r.id: r for scope in self.scopes for r in self.catalog.below(scope)}
        prefixes = tuple(f"{scope}/" if scope else "" for scope in self.scopes)
        for path in self.files:
            if not path.startswith(prefixes):
                known |= {record.id: record for record in self.catalog.at(path)}
        for record in known.values():
            file = self.files.get(record.path)
            if file == (record.stamp, record.inode) and not record.absence:
                self.found[record.path] = record
            elif file or self._is_gone(record):
                self.gone[record.id] = record

    def _is_gone(self, record: Record) -> bool:
        """Of one whose path was not found. It may be merely excluded, or out of this scan."""
        listing, _, name = self.folder.locate(record.path)
        if listing.is_empty or record.absence:
            return True
        return listing.pair(name)[0] != name or not self.folder.status(record.path)

    def _by_stamp(self) -> dict[str, Record]:
        """Scans of one size can share a name and a time, so only a unique stamp counts."""
        stamps: dict[str, list[Record]] = {}
        for record in self.gone.values():
            stamps.setdefault(record.stamp, []).append(record)
        unknown, matches = self._unknown(), {}
        counts = Counter(self.files[path].stamp for path in unknown)
        for path in unknown:
            stamp, inode = self.files[path]
            same = stamps.get(stamp, [])
            if len(same) > 1 or counts[stamp] > 1:
                same = [r for r in same if r.inode == inode and inode]
            if len(same) == 1:
                matches[path] = same[0]
                stamps[stamp].remove(same[0])
        return matches

    def _hashed(self, paths: list[str]) -> dict[str, str]:
        """Each file's picture. One that cannot be read is left out, for describing to report."""

        def read(path: str) -> str:
            try:
                return picture_id(self.folder.absolute(path))
            except ParascribeError:
                return ""

        pictures = dict.fromkeys(paths, "")
        for path, stamp, picture in self.catalog.query("SELECT * FROM hashed"):
            if (path := os.fsdecode(path)) in pictures and stamp == str(self.files[path]):
                pictures[path] = picture
        paths = [path for path in paths if not pictures[path]]
        results = zip(paths, in_background(read, paths, 2, 16), strict=True)
        for batch in batched(track(results, "Reading", len(paths)), 500):
            pictures.update(batch)
            if len(batch) == 500:
                rows = [(os.fsencode(p), str(self.files[p]), picture) for p, picture in batch]
                with self.catalog.writing():
                    self.catalog.database.executemany("REPLACE INTO hashed VALUES (?, ?, ?)", rows)
        for path in (path for path in paths if not pictures[path]):
            del pictures[path]
            # It is still there, so its record is not gone.
            self.gone = {id: r for id, r in self.gone.items() if r.path != path}
        return pictures

    def _move(self, record: Record, path: str, is_same_file: bool = False) -> bool:
        """Returns True if nothing but its path and inode is left to store."""
        old, was_absent, (stamp, inode) = record.path, record.absence, self.files[path]
        was_copied = not is_same_file and self._was_copied(record, self.files[path])
        self.gone.pop(record.id, None)
        self.found[path] = record
        record.has_moved = old != path
        record.path, record.stamp, record.inode, record.absence = path, stamp, inode, PRESENT
        if is_same_file and not was_absent and self.folder.locate(old)[0].is_empty:
            listing, _, name = self.folder.locate(path)
            if listing.around(name) == record.around:
                return True  # its folder was renamed
        self._disturbed[record] = path if was_absent else old
        facts = self.catalog.facts(record)
        facts.has_moved |= record.has_moved or bool(was_absent) or was_copied
        record.around = record.around if is_same_file and not facts.has_moved else ""
        self.catalog.put(record, facts)
        return False

    def _was_copied(self, record: Record, file: _File) -> bool:
        """As to another disk, perhaps without its sidecars; and not just touched where it lies."""
        if size_in(file.stamp) != size_in(record.stamp):
            return False
        is_elsewhere = self.catalog.noted("root") not in (None, os.fsencode(self.folder.root))
        return file.inode != record.inode or is_elsewhere

    def _follow_content(self, pictures: dict[str, str]) -> None:
        present, lost = {record.id for record in self.found.values()}, []
        for picture in dict.fromkeys(pictures.values()):
            for record in self.catalog.of_picture(picture):
                if record.id in self.gone or (record.id not in present and self._is_gone(record)):
                    lost.append(self.gone.get(record.id, record))
        touched = {r.path: r for r in reversed(lost) if pictures.get(r.path) == r.picture}
        moved = pair_up(
            [(picture, path, path) for path, picture in pictures.items() if path not in touched],
            [(r.picture, r.path, r) for r in lost if touched.get(r.path) is not r],
        )
        for path, record in [*touched.items(), *moved]:
            self._move(record, path)
            del pictures[path]

    def _follow_names(self, pictures: dict[str, str]) -> None:
        """A picture that was retouched or converted keeps a person's words, but not the draft."""
        stems: dict[str, list[Record]] = {}
        for lost in sorted(self.gone.values(), key=lambda record: (record.absence, -record.id)):
            stems.setdefault(_stem(lost.path), []).append(lost)
        # Of photo.jpg and photo.png, the one that has the old name has the first claim.
        names = {record.path for record in self.gone.values()}
        for path, picture in sorted(pictures.items(), key=lambda pair: pair[0] not in names):
            listing, parent, name = self.folder.locate(path)
            raw = listing.pair(name)[1]
            alone = [r for r in self.catalog.at(parent + raw) if not r.absence] if raw else []
            before = sorted(stems.get(_stem(path), []), key=lambda record: record.path != path)
            # A RAW file's JPEG has only now come.
            half = next((r for r in [*before, *alone] if last_part(r.path) == raw), None)
            if not (record := half or self._retouched(before, path, picture)):
                continue
            facts = self.catalog.facts(record)
            if half and (draft := self.catalog.draft(record.picture, record.draft)):
                self.catalog.add_text(picture, draft, record.maker)
            # An editor may drop the caption inside a picture, and that does not withdraw it.
            beside = {state.text for state in facts.sidecars.values()}
            facts.has_moved |= text_id(facts.words.paragraph) not in beside and bool(facts.words)
            facts.earlier.append(record.picture)
            facts.look, record.picture, record.done = "", picture, ""
            record.draft, record.maker, _ = self.catalog.latest_draft(picture)
            self.catalog.put(record, facts)
            self._move(record, path)
            stems[_stem(path)] = [other for other in before if other is not record]
            del pictures[path]

    def _retouched(self, records: Sequence[Record], path: str, picture: str) -> Record | None:
        """The one that this file is a new state of. In doubt none: its text is then set aside."""
        known = {record: self.catalog.facts(record) for record in records}
        if undone := next((r for r, facts in known.items() if picture in facts.earlier), None):
            return undone
        if not any(facts.look for facts in known.values()) or self.catalog.of_picture(picture):
            return None
        file = self.folder.absolute(path)
        look = phash(file)
        moment = read_embedded(file).taken if look else ""
        for record, facts in known.items():
            # Two frames from a tripod differ in little but their time.
            is_another_shot = moment and facts.moment and moment != facts.moment
            if not is_another_shot and are_alike(facts.look, look):
                return record
        return None

    def _add(self, pictures: dict[str, str], others: Sequence[Catalog]) -> None:
        # Files that arrive together are not each other's copies: each has its own words.
        originals = {p: self.catalog.of_picture(p)[:1] if p else [] for p in pictures.values()}
        nested = self._nested_catalogs(pictures)
        for path, picture in pictures.items():
            facts, known = Facts(), originals[picture]
            if known:
                facts = Facts(source=known[0].id, sidecars=self.catalog.facts(known[0]).sidecars)
            elif picture:
                facts = self._learn(path, picture, [*nested, *others])
            record = self.found[path] = self.catalog.add(path, *self.files[path], picture, facts)
            record.draft, record.maker, _ = self.catalog.latest_draft(picture)
            if record.draft:
                self.catalog.put(record)
        for catalog in nested:
            catalog.close()

    def _nested_catalogs(self, paths: Iterable[str]) -> list[Catalog]:
        """Those of subfolders that were once described by themselves."""
        folders = {path.rpartition("/")[0] for path in paths}
        for folder in list(folders):
            while folder := folder.rpartition("/")[0]:
                folders.add(folder)
        files = (catalog_in(self.folder.absolute(folder)) for folder in sorted(folders - {""}))
        return [Catalog(file) for file in files if os.access(file, os.R_OK)]

    def _learn(self, path: str, picture: str, catalogs: Iterable[Catalog]) -> Facts:
        for catalog in catalogs:
            if known := catalog.of_picture(picture):
                for row in catalog.query("SELECT * FROM texts WHERE picture = ?", picture):
                    self.catalog.query("INSERT OR IGNORE INTO texts VALUES (?,?,?,?,?,?)", *row)
                nearest = max(known, key=lambda record: path.endswith(record.path))
                facts = catalog.facts(nearest)
                facts.has_moved, facts.source = True, None
                return facts
        return Facts()


def _stem(path: str) -> str:
    return path.rpartition("/")[0] + "/" + split(last_part(path))[0]

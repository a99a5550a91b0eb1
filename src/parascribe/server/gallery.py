"""The collection as the page has it: a folder, an index to search, or both."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from parascribe.collection.formats import FORMATS
from parascribe.collection.overview import State
from parascribe.collection.texts import PERSON, Words, combined
from parascribe.core.errors import ParascribeError
from parascribe.server.folder_shelf import FolderShelf
from parascribe.server.live_index import LiveIndex
from parascribe.server.shelves import (
    ExportFormat,
    Filter,
    Item,
    Listing,
    NotFound,
    Revision,
    Row,
    Shelf,
    listed,
    readable,
)

MOST_HITS = 200, 2000  # the second is tried if even the last of the first is a real match
WEAK_HITS = 24
_ELSEWHERE = "@"  # and a path: the id of a hit that is not in the folder
_READ_ONLY = "to edit this text, serve the folder that the picture is in"


class Gallery(Shelf):
    def __init__(self, folder: FolderShelf | None, index: LiveIndex) -> None:
        super().__init__()
        if folder:
            self.is_listed = folder.is_listed
        else:
            self.is_listed.set()
        self._folder, self._index = folder, index
        # One that the user named may also hold pictures from outside the folder.
        self._is_own_index = folder is not None and folder.own_index == index.path

    def rows(self) -> list[Row]:
        return self._folder.rows() if self._folder else []

    def listing(self, wanted: Filter) -> Listing:
        if not wanted.q.strip():
            return super().listing(wanted)
        within = None
        if self._folder and (wanted.folder or self._is_own_index):
            within = self._folder.folder / wanted.folder
        for top in MOST_HITS:
            hits = self._index.search(wanted.q, top, "default", within, wanted.since, wanted.until)
            if not (is_cut := len(hits) == top and not hits[-1].weak):
                break
        rows, weak = [], list[str]()
        for hit in hits:
            row = self._folder.row_at(hit.image) if self._folder else None
            if row is None and not self._is_own_index:
                row = Row(_ELSEWHERE + readable(hit.image), "", _state(hit.image, hit.author))
            if row and not (hit.weak and len(weak) == WEAK_HITS):
                rows.append(row)
                weak += [row.id] * hit.weak
        found = listed(sorted(rows, key=lambda row: row.id in weak), wanted)
        found.weak = [id for id in weak if id in found.ids]
        found.is_cut = is_cut
        return found

    def glance(self, id: str) -> Item:
        return self._hit(id) if id.startswith(_ELSEWHERE) else self._own().glance(id)

    def read(self, id: str) -> Item:
        return self._hit(id) if id.startswith(_ELSEWHERE) else self._own().read(id)

    def picture(self, id: str) -> Path:
        return Path(self._hit(id).path) if id.startswith(_ELSEWHERE) else self._own().picture(id)

    def save(self, id: str, revision: Revision) -> Item:
        return self._own(id).save(id, revision)

    def undo(self, id: str, version: str) -> Item:
        return self._own(id).undo(id, version)

    def export(self, ids: Iterable[str], format: ExportFormat) -> Iterator[str]:
        ids, layout = list(ids), FORMATS[format]()
        own = [id for id in ids if not id.startswith(_ELSEWHERE)]
        entries = self._own().export(own, format) if own else iter([layout.header])
        yield next(entries)
        for id in ids:
            if id.startswith(_ELSEWHERE):
                hit = self._hit(id)
                text = combined(hit.path, None, Words(hit.paragraph))
                yield layout.render(layout.fields(text) | {"author": hit.author})
            else:
                yield next(entries)

    def _own(self, id: str = "") -> FolderShelf:
        if id.startswith(_ELSEWHERE):
            raise ParascribeError(_READ_ONLY)
        if self._folder is None:
            raise NotFound
        return self._folder

    def _hit(self, id: str) -> Item:
        if self._is_own_index or (entry := self._index.entry(id[1:])) is None:
            raise NotFound
        path, paragraph, author = entry
        item = Item(id, Path(path).name, path, _state(path, author), paragraph=paragraph)
        item.alt_text, item.author = combined(path, None, Words(paragraph)).alt_text, author
        item.note, item.is_editable = _READ_ONLY, False
        return item


def _state(path: str, author: str) -> State:
    return "missing" if not Path(path).exists() else "reviewed" if author == PERSON else "draft"

"""A search index that is searched while it is made, and that follows every save."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from parascribe.collection.catalog import Record
from parascribe.collection.collection import Collection
from parascribe.collection.survey import Found, Survey
from parascribe.core.errors import ParascribeError
from parascribe.data.folders import Walk
from parascribe.retrieval.indexing import Indexer, indexer
from parascribe.retrieval.store import DATABASE, Store

if TYPE_CHECKING:
    from parascribe.retrieval.searching import Hit, Index, SearchMethod

SMALLEST_STEP = 8  # pictures; a step's cost also grows with the index, so a large one takes more


class LiveIndex:
    """With a `folder`, it is made if need be, and holds the index's lock for a step at a time."""

    def __init__(
        self, path: Path, folder: Path | None = None, device: str = "auto", precision: str = "auto"
    ) -> None:
        self.path, self._folder, self._hardware = path, folder, (device, precision)
        if not folder or (path / DATABASE).exists():
            Store(path).close()  # refuses what is not an index
        self._lock, self._searcher = threading.Lock(), ThreadPoolExecutor(1)
        self._index: Index | None = None
        self._indexer: Indexer | None = None  # it keeps its models from one step to the next
        # These have each picture's path, and the id of its record.
        self._new: dict[str, int] = {}
        self._retold: dict[str, int] = {}
        self._failed: set[tuple[str, str]] = set()  # a path, and the stamp that it had
        self._size, self._is_flushing = 0, False

    @property
    def left(self) -> int:
        return len(self._new)

    def compare(self, records: Mapping[str, Record]) -> None:
        """Note what the index lacks of a scan's pictures."""
        with self._lock:
            with indexer(self.path, None, *self._hardware) as opened:
                known = {e.path: (e.content, e.version) for e in opened.store.known()}
            self._size, new = len(known), {}
            for path, record in sorted(records.items()):
                content, version = known.get(path, ("", ""))
                if content != record.picture and (path, record.stamp) not in self._failed:
                    new[path] = record.id
                elif content == record.picture and version != record.version:
                    self._retold[path] = record.id
            self._new = new

    def retell(self, path: str, id: int) -> None:
        """A text has changed. The next search will know, even if its picture is not indexed yet."""
        self._retold[path] = id

    def step(self) -> bool:
        """Index a few more pictures. Returns whether there were any."""
        self.flush()
        with self._lock:
            size = max(SMALLEST_STEP, self._size // 2000)
            self._update(part := dict(islice(self._new.items(), size)))
            for path in part:  # only now, so that the page is not told that they can be found
                del self._new[path]
            self._size += len(part)
        return bool(part)

    def flush(self) -> None:
        """Returns once every save so far is in the index, even if another thread is on it."""
        if self._retold or self._is_flushing:
            with self._lock:
                self._is_flushing = True
                # They leave the list first, so that a save meanwhile is not overlooked.
                part = {path: self._retold.pop(path) for path in list(self._retold)}
                try:
                    self._update(part)
                except Exception:
                    self._retold |= part
                    raise
                finally:
                    self._is_flushing = False

    def search(
        self,
        query: str,
        top: int,
        method: "SearchMethod" = "default",
        folder: Path | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> list["Hit"]:
        with suppress(ParascribeError):  # the background work reports it
            self.flush()
        if self._folder and not (self.path / DATABASE).exists():
            return []
        # On one thread, since torch is slower for each that has used it.
        return self._searcher.submit(
            lambda: self._opened().search(
                query, top, method, folder=folder, since=since, until=until
            )
        ).result()

    def warm_up(self) -> None:
        """Load the text encoder, so that the first search need not."""
        self.search("a picture", 1)

    def entry(self, path: str) -> tuple[str, str, str] | None:
        """An indexed picture's path and paragraph, and who wrote that."""
        with suppress(ValueError), closing(Store(self.path)) as store:
            return None if (row := store.row_of(path)) is None else store.text(row)
        return None

    def close(self) -> None:
        self._searcher.shutdown(cancel_futures=True)
        if self._index:
            self._index.store.close()

    def _opened(self) -> "Index":
        from parascribe.retrieval.searching import Index

        self._index = self._index or Index(self.path, None, *self._hardware)
        return self._index

    def _update(self, part: dict[str, int]) -> None:
        if not part or not self._folder:
            return
        with (
            Collection(self._folder) as photos,
            indexer(self.path, None, *self._hardware, self._indexer) as opened,
            Survey([], []) as survey,
        ):
            records = {path: photos.catalog.record(id) for path, id in part.items()}
            survey.pictures = [
                Found(path, path, photos, record)
                for path, record in records.items()
                if photos.folder.absolute(record.path) == path and not record.absence
            ]
            self._indexer = opened
            if opened.update([], survey, Walk(), prune=False).errors:
                absent = (path for path in part if opened.store.row_of(path) is None)
                self._failed |= {(path, records[path].stamp) for path in absent}

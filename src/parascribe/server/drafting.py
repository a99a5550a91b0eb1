"""Which of a folder's pictures the model drafts next, and drafting them."""

import time
from collections.abc import Callable, Iterable
from itertools import dropwhile, islice

from parascribe.core.description import Failure
from parascribe.core.errors import ParascribeError
from parascribe.server.batcher import LARGEST_BATCH, Batcher, InBackground
from parascribe.server.folder_shelf import FolderShelf
from parascribe.server.shelves import NotFound, Row

BATCH_SECONDS = 1.0  # a person waits for at most one batch, or one picture if that takes longer


class Drafting:
    def __init__(self, folder: FolderShelf, batcher: Batcher, maker: Callable[[], str]) -> None:
        """`maker` gives what stands for the model in the catalog."""
        self._folder, self._batcher, self._maker = folder, batcher, maker
        self.seconds_each = 0.0
        self._finished_at: int | None = None  # the revision at which no picture needed a draft

    def awaited(self, most: int) -> list[str]:
        """Of the picture that was opened and those after it, the first that needs a draft."""
        if (opened := self._folder.opened) is None:
            return []
        rows = dropwhile(lambda row: row.id != opened, self._folder.rows())
        ids = self._in_need(islice(rows, most), 1)
        if not ids and self._folder.opened == opened:
            self._folder.opened = None
        return ids

    def next_batch(self) -> list[str]:
        if self._finished_at == (revision := self._folder.revision):
            return []
        size = int(BATCH_SECONDS / (self.seconds_each or BATCH_SECONDS))
        ids = self._in_need(self._folder.rows(), min(max(size, 1), LARGEST_BATCH))
        self._finished_at = None if ids else revision
        return ids

    def _in_need(self, rows: Iterable[Row], most: int) -> list[str]:
        failures = self._folder.failures
        return list(
            islice((r.id for r in rows if r.state == "empty" and r.id not in failures), most)
        )

    def draft(self, ids: list[str]) -> bool:
        folder, was_loading = self._folder, self._batcher.is_loading
        started, work = time.monotonic(), {}
        for id in ids:
            try:
                work[id] = folder.record(id), str(folder.picture(id))
            except NotFound:
                folder.fail(id, "the file is missing")
        results = InBackground(self._batcher).describe_many(path for _, path in work.values())
        for (id, (record, path)), result in zip(work.items(), results, strict=True):
            if isinstance(result, Failure):
                folder.fail(id, result.message.removeprefix(f"{path}: "))
            else:
                try:
                    folder.add_draft(record, result, self._maker())
                except ParascribeError as error:
                    folder.fail(id, str(error).removeprefix(f"{path}: "))
        if work and not was_loading:
            each = (time.monotonic() - started) / len(work)
            self.seconds_each = 0.7 * (self.seconds_each or each) + 0.3 * each
        return True

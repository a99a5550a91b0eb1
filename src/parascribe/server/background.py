"""What the server does while nobody asks: scanning, indexing and drafting, a little at a time."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from parascribe.core.errors import reason
from parascribe.core.progress import log
from parascribe.server.batcher import Batcher, InBackground
from parascribe.server.document_shelf import DocumentShelf
from parascribe.server.drafting import Drafting
from parascribe.server.folder_shelf import FolderShelf
from parascribe.server.live_index import LiveIndex

RESCAN_SECONDS = 10.0  # at least; a large folder is scanned for at most a thirtieth of the time
LOOK_AHEAD = 5  # pictures after the open one that are drafted before all others
RETRY_SECONDS = 30.0
_TICK = 0.1


class Background:
    def __init__(
        self,
        batcher: Batcher,
        folder: FolderShelf | None = None,
        index: LiveIndex | None = None,
        documents: DocumentShelf | None = None,
        maker: Callable[[], str] = str,
    ) -> None:
        """`maker` gives what stands for the model in the catalog."""
        self.batcher, self.folder, self.index, self.documents = batcher, folder, index, documents
        self.is_paused, self.is_scanning = False, folder is not None
        self.last_visit = time.monotonic()  # the folder is watched only while a page is open
        self.problems: dict[str, str] = {}
        self.drafting = folder and Drafting(folder, batcher, maker)
        self._failed_at: dict[str, float] = {}
        self._stopped = threading.Event()
        if folder and index:
            folder.on_save = index.retell

    @contextmanager
    def running(self) -> Iterator[None]:
        jobs = [self._watch, self._work] * bool(self.folder)
        jobs += [self._propose] * bool(self.documents) + [self._warm_up] * bool(self.index)
        threads = [self.batcher.thread, *(threading.Thread(target=j, daemon=True) for j in jobs)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            self.batcher.stop()
            deadline = time.monotonic() + 10  # every write is atomic, so a long step may be cut off
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
            if self.index:
                self._attempt("Indexing", self.index.flush)
                self.index.close()
            if self.folder:
                self.folder.close()

    def _attempt(self, job: str, step: Callable[[], object]) -> bool:
        """Returns whether it did anything. A failure is shown, and tried again later."""
        if time.monotonic() < self._failed_at.get(job, -RETRY_SECONDS) + RETRY_SECONDS:
            return False
        try:
            did = bool(step())
        except CancelledError:
            return False
        except Exception as error:  # the other jobs, and editing, go on
            message = f"{job} has stopped for now: {reason(error)}"
            if message != self.problems.get(job) and not self._stopped.is_set():
                log.error("%s", message)
            self.problems[job], self._failed_at[job] = message, time.monotonic()
            return False
        self.problems.pop(job, None)
        return did

    def _watch(self) -> None:
        assert self.folder
        while not self._stopped.is_set():
            started = time.monotonic()
            self._attempt("Reading the folder", self._scan)
            self.is_scanning, ended = False, time.monotonic()
            took = ended - started
            while not self._stopped.wait(_TICK):
                pause = max(1, 3 * took) if self.folder.is_stale else max(RESCAN_SECONDS, 30 * took)
                if self.last_visit > ended + pause:
                    break

    def _scan(self) -> None:
        assert self.folder
        records, index = self.folder.scan(), self.index
        if index:
            self._attempt("Opening the index", lambda: index.compare(records))

    def _work(self) -> None:
        """What a person has open, then the index, which is many times quicker, then the rest."""
        drafting, index = self.drafting, self.index
        assert drafting and index

        def draft(ids: list[str]) -> bool:
            return bool(ids) and self._attempt("Drafting", lambda: drafting.draft(ids))

        while not self._stopped.is_set():
            is_free = not (self.is_paused or self.batcher.is_wanted)
            self._attempt("Indexing", index.flush)
            did = draft(drafting.awaited(1 + LOOK_AHEAD * is_free))
            if is_free and not did:
                did = self._attempt("Indexing", index.step) or draft(drafting.next_batch())
            if not did:
                self._stopped.wait(_TICK)

    def _propose(self) -> None:
        documents, model = self.documents, InBackground(self.batcher, self._wait_while_paused)
        assert documents
        for step in (documents.scan, lambda: documents.propose(model)):
            self._attempt("Reading the documents", step)
            while "Reading the documents" in self.problems:
                if self._stopped.wait(RETRY_SECONDS):
                    return
                self._attempt("Reading the documents", step)

    def _wait_while_paused(self) -> None:
        while self.is_paused and not self._stopped.wait(_TICK):
            pass

    def _warm_up(self) -> None:
        assert self.index
        while self.batcher.is_loading or self.is_scanning:
            if self._stopped.wait(_TICK):
                return
        with suppress(Exception):  # a person's search will say why
            self.index.warm_up()

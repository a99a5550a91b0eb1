"""The pictures that lack alt text in a site or a document, with what `alt` proposes for them."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from parascribe.captioners.base import Describer
from parascribe.collection.overview import State
from parascribe.core.errors import ParascribeError
from parascribe.core.files import digest, file_digest, reading, write_bytes
from parascribe.documents.alt import Documents
from parascribe.documents.lists import lines
from parascribe.documents.proposals import Proposal, one_line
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

UNDO_BYTES = 200_000_000  # of documents as they were before a save, held in memory
_STATES: dict[str, State] = {"missing": "empty", "review": "doubtful", "edited": "reviewed"}


class DocumentShelf(Shelf):
    def __init__(self, path: Path, root: Path | None = None, exclude: Sequence[str] = ()) -> None:
        super().__init__()
        self.path, self._root, self._exclude = path, root, exclude
        self._lock = threading.Lock()
        self.notes: list[str] = []
        self._proposals: dict[str, Proposal] = {}
        # For each save: the proposal and the document before it, and the document's hash after.
        self._undo: dict[str, tuple[Proposal, bytes, str]] = {}

    def scan(self) -> None:
        """List what is missing, which takes no model."""
        try:
            self._documents = documents = Documents(self.path, self._root, self._exclude)
            self._proposals = {self._id(proposal): proposal for proposal in documents.missing()}
            self.notes = documents.errors[:3] if documents.files else []
        except ParascribeError as error:  # such as a parser that is not installed
            self.notes = [str(error)]
        self.revision += 1
        self.is_listed.set()

    def propose(self, model: Describer) -> None:
        if not self._proposals:
            return
        for proposal in self._documents.propose(model):
            self._offer(proposal)
        for proposal in list(self._proposals.values()):
            self._offer(replace(proposal, status="review", reason="its document could not be read"))

    def _offer(self, proposal: Proposal) -> None:
        with self._lock:
            if self._proposals.get(id := self._id(proposal), proposal).status == "missing":
                self._proposals[id] = proposal
                self.revision += 1

    def rows(self) -> list[Row]:
        items = map(self.glance, list(self._proposals))
        return [Row(item.id, item.name, item.state, item.state == "doubtful") for item in items]

    def glance(self, id: str) -> Item:
        if (proposal := self._proposals.get(id)) is None:
            raise NotFound
        is_written, place = proposal.status == "edited", proposal.place.replace("/", "∕")
        return Item(
            id,
            readable(f"{self._name(proposal)}, {place}"),
            readable(f"{proposal.file}, {proposal.place}: {proposal.image}".removesuffix(": ")),
            _STATES.get(proposal.status, "draft"),
            alt_text=proposal.alt_text,
            decorative=proposal.decorative,
            version=digest(proposal.alt_text, proposal.decorative)[:16] if is_written else "",
            note=proposal.reason,
            is_editable=not is_written,
            can_undo=id in self._undo,
        )

    def read(self, id: str) -> Item:
        return self.glance(id)

    def picture(self, id: str) -> bytes:
        self.glance(id)
        with self._lock:  # Windows cannot replace a file that is being read
            if (content := self._documents.picture(self._proposals[id])) is None:
                raise ParascribeError("it is remote, outside the folder, or unreadable")
        return content

    def save(self, id: str, revision: Revision) -> Item:
        text, decorative = (
            one_line(revision.alt_text) * (not revision.decorative),
            revision.decorative,
        )
        with self._lock:
            item, old = self.glance(id), self._proposals[id]
            if not item.is_editable:
                if (item.alt_text, item.decorative) != (text, decorative):
                    raise Changed(item)
                return item
            new = replace(old, status="edited", alt_text=text, decorative=decorative, reason="")
            if not new.is_decided:
                raise ParascribeError("write alt text, or mark the picture as decorative")
            with reading(file := Path(old.file)):
                before = file.read_bytes()
            applied = self._documents.apply([new])
            if not applied.written:
                taken = f"{old.file}: has been given alt text there meanwhile, which is kept"
                raise ParascribeError(next(iter(applied.errors), taken))
            self._proposals[id], self._undo[id] = new, (old, before, file_digest(file))
            while sum(len(step[1]) for step in self._undo.values()) > UNDO_BYTES:
                del self._undo[next(iter(self._undo))]
            self.revision += 1
        return self.glance(id)

    def undo(self, id: str, version: str) -> Item:
        with self._lock:
            item, step = self.glance(id), self._undo.get(id)
            if item.version != version:
                raise Changed(item)
            if not step or file_digest(Path(step[0].file)) != step[2]:
                raise ParascribeError("the document was changed since; undo any later save first")
            write_bytes(Path(step[0].file), step[1])
            self._proposals[id] = self._undo.pop(id)[0]
            self.revision += 1
        return self.glance(id)

    def export(self, ids: Iterable[str], format: ExportFormat) -> Iterator[str]:
        return lines([self._proposals[self.glance(id).id] for id in ids], format)

    def _name(self, proposal: Proposal) -> str:
        file = Path(proposal.file)
        return file.name if file == self.path else file.relative_to(self.path).as_posix()

    def _id(self, proposal: Proposal) -> str:
        return digest(self._name(proposal), proposal.id)[:16]

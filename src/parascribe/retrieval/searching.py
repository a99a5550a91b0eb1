"""Searching an index."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
import torch

from parascribe.captioners.base import as_picture
from parascribe.captioners.trained import Model
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.streams import batched
from parascribe.data.pictures import Picture
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.data.text import split_sentences
from parascribe.retrieval.embedder import Embedder, Query
from parascribe.retrieval.entries import sentence_codes
from parascribe.retrieval.indexing import is_outdated, model_of
from parascribe.retrieval.ranking import EncodingRanker, TextRanker, rank_by_vectors
from parascribe.retrieval.store import Store

SearchMethod = Literal["default", "text", "encoding"]


@dataclass(frozen=True)
class Hit:
    image: str
    score: float
    paragraph: str
    author: str = ""  # of the paragraph: a model and its version, or "person"
    missing: bool = False  # the file is not there, perhaps since its drive is unplugged


class Index:
    """An index that `parascribe.index` made. It sees later updates, and threads may share it."""

    def __init__(
        self,
        path: str | Path,
        model: str | Path | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.store = Store(Path(path))
        self.embedder = Embedder(model_of(self.store, model), device, precision)
        self._lock = threading.Lock()
        self._version = None
        self._methods: dict[str, tuple[list[int], TextRanker | EncodingRanker]] = {}

    @cached_property
    def model(self) -> Model:
        """The model that made the index. Only the encoding method needs it."""
        model = Model(self.embedder.folder, str(self.embedder.encoder.device))
        model.encoder = self.embedder.encoder  # one copy of its weights serves both
        return model

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def __contains__(self, path: str) -> bool:
        with self._lock:
            return self.store.row_of(path) is not None

    def search(self, query: str, top: int = 10, method: SearchMethod = "default") -> list[Hit]:
        """The pictures that best fit a description: two words, or many paragraphs."""
        check_query(query)
        if method not in get_args(SearchMethod):
            raise UsageError(f"method {method}: choose default, text or encoding")
        if method == "default" and self.embedder.reads_text:
            return self.rank(self.embedder.of_text(query), top)
        with self._view(top):
            rows, ranker = self._paper_method("encoding" if method == "encoding" else "text")
            return [self._hit(rows[i], score) for i, score in ranker.rank(query, top)]

    def search_by_picture(self, picture: Picture, top: int = 10) -> list[Hit]:
        (seen,) = self.embedder.regions([as_picture(picture)])
        if isinstance(seen, ParascribeError):
            raise seen
        return self.rank(self.embedder.of_picture(seen), top)

    def rank(self, query: Query, top: int) -> list[Hit]:
        with self._view(top):
            ranking = rank_by_vectors(
                query,
                self._vectors,
                lambda row: self.store.features("regions", row, self.embedder.width),
                lambda row: self.store.text(row)[0],
                top,
                self._free,
            )
            return [self._hit(*hit) for hit in ranking]

    def _hit(self, row: int, score: float) -> Hit:
        path, paragraph, author = self.store.text(row)
        return Hit(path, score, paragraph, author, not os.path.exists(path))  # noqa: PTH110

    @contextmanager
    def _view(self, top: int) -> Iterator[None]:
        """The index as it is now, unchanging until the block ends."""
        if top < 1:
            raise UsageError("top must be at least 1")
        with self._lock:
            if self.store.reopen_if_changed():
                self._version = None
            with self.store.transaction():
                self._refresh()
                yield

    def _refresh(self) -> None:
        self.store.rows()  # the first read fixes this transaction's view
        if (version := self.store.query("PRAGMA data_version")[0][0]) != self._version:
            self.store.read_about()
            self._vectors = torch.from_numpy(self.store.vectors(self.embedder.width))
            self._free = torch.tensor(
                [row for (row,) in self.store.query("SELECT row FROM free")], dtype=torch.long
            )
            self._version, self._methods = version, {}

    def _paper_method(self, name: str) -> tuple[list[int], TextRanker | EncodingRanker]:
        if name not in self._methods:
            # By path, which is then what breaks ties.
            found = self.store.query("SELECT row, paragraph FROM pictures ORDER BY path")
            ranker = (
                TextRanker([paragraph for _, paragraph in found])
                if name == "text"
                else EncodingRanker(self.model.captioner, self._codes(found))
            )
            self._methods[name] = [row for row, _ in found], ranker
        return self._methods[name]

    def _codes(self, found: Sequence[tuple[int, str]]) -> Iterator[np.ndarray]:
        captioner = self.model.captioner
        if not is_outdated(self.store):
            for row, _ in found:
                yield self.store.features("codes", row, captioner.settings.network.width)
            return
        for part in batched(found, 256):  # the stored codes may be another MEG's
            width = captioner.settings.feature_width
            raw = (self.store.features("regions", row, width) for row, _ in part)
            inputs = [captioner.space.of_pictures([regions]) for regions in raw]
            yield from sentence_codes(captioner, inputs, [paragraph for _, paragraph in part])


def check_query(query: str) -> None:
    if len(query) > MAX_TEXT_CHARACTERS:
        raise UsageError(f"the query is over the limit of {MAX_TEXT_CHARACTERS:,} characters")
    if not split_sentences(query):
        raise UsageError("the query has no words")

"""Searching an index."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
import torch

from parascribe.captioners.base import as_picture
from parascribe.captioners.trained import Model
from parascribe.collection.paths import absolute
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.streams import batched
from parascribe.data.pictures import Picture
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.data.text import split_sentences
from parascribe.retrieval.embedder import Embedder, Query
from parascribe.retrieval.entries import sentence_codes
from parascribe.retrieval.indexing import is_outdated, model_of
from parascribe.retrieval.matching import match_words
from parascribe.retrieval.ranking import (
    EncodingRanker,
    Ranking,
    TextRanker,
    best_of,
    rank_by_vectors,
)
from parascribe.retrieval.relevance import LEADERS, Relevance
from parascribe.retrieval.store import Store

SearchMethod = Literal["default", "text", "encoding"]


@dataclass(frozen=True)
class Hit:
    image: str
    score: float
    paragraph: str
    author: str = ""  # of the paragraph: a model and its version, or "person"
    missing: bool = False  # the file is not there, perhaps since its drive is unplugged
    weak: bool = False  # it is merely among the nearest, and no real match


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

    @cached_property
    def _relevance(self) -> Relevance | None:
        return Relevance() if self.embedder.has_bundled_encoder else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def __contains__(self, path: str) -> bool:
        with self._lock:
            return self.store.row_of(path) is not None

    def search(
        self,
        query: str,
        top: int = 10,
        method: SearchMethod = "default",
        folder: str | Path | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> list[Hit]:
        """The pictures that best fit a name, a few words, or many paragraphs.

        Only those in or below `folder` count, and those taken from `since` to `until` inclusive.
        """
        check_query(query)
        if method not in get_args(SearchMethod):
            raise UsageError(f"method {method}: choose default, text or encoding")
        by_looks = method == "default" and self.embedder.reads_text
        read = self.embedder.of_text(query) if by_looks or self._relevance else None
        with self._view(top):
            allowed = self._allowed(folder, since, until)
            words = match_words(query, self.store.rows_with, len(allowed))
            bonus = words.bonus * (method == "default")
            most = max(top, LEADERS)  # so that `top` does not decide which hits are weak
            if read and by_looks:
                ranking = self._rank(read, most, allowed, bonus)
            else:
                ranking = self._rank_as_published(query, most, method, allowed, bonus)
            rows = [row for row, _ in ranking]
            weak = ~words.is_sure[rows] & self._are_weak(read, rows, int(allowed.sum()))
            return [self._hit(*hit, bool(weak[n])) for n, hit in enumerate(ranking[:top])]

    def search_by_picture(
        self,
        picture: Picture,
        top: int = 10,
        folder: str | Path | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> list[Hit]:
        (seen,) = self.embedder.regions([as_picture(picture)])
        if isinstance(seen, ParascribeError):
            raise seen
        query = self.embedder.of_picture(seen)
        with self._view(top):
            allowed = self._allowed(folder, since, until)
            return [self._hit(*hit) for hit in self._rank(query, top, allowed)]

    def _allowed(
        self, folder: str | Path | None, since: date | None, until: date | None
    ) -> np.ndarray:
        """(rows,) whether each is a picture's, and passes the filters."""
        check_dates(since, until)
        allowed = self._used.copy()
        chosen = [] if folder is None else [self.store.rows_in(absolute(folder))]
        if since or until:
            chosen.append(self.store.rows_between(since or date.min, until or date.max))
        for rows in chosen:
            allowed &= np.bincount(rows, minlength=len(allowed)) > 0
        return allowed

    def _rank(
        self, query: Query, top: int, allowed: np.ndarray, bonus: np.ndarray | float = 0.0
    ) -> Ranking:
        return rank_by_vectors(
            query,
            self._vectors,
            self._regions,
            lambda row: self.store.text(row)[0],
            top,
            np.where(allowed, bonus, -np.inf).astype(np.float32),
        )

    def _rank_as_published(
        self, query: str, top: int, method: SearchMethod, allowed: np.ndarray, bonus: np.ndarray
    ) -> Ranking:
        rows, ranker = self._paper_method("encoding" if method == "encoding" else "text")
        scores, own = ranker.scores(query), bonus[rows]
        scores = np.where(own > 0, scores.clip(0) + own, scores)
        ranking = best_of(np.where(allowed[rows], scores, -np.inf), top)
        return [(rows[place], score) for place, score in ranking]

    def _are_weak(self, query: Query | None, rows: list[int], gallery: int) -> np.ndarray:
        if not (query and rows and self._relevance):
            return np.zeros(len(rows), bool)
        return self._relevance.are_weak(query, np.stack(list(map(self._regions, rows))), gallery)

    def _regions(self, row: int) -> np.ndarray:
        return self.store.features("regions", row, self.embedder.width)

    def _hit(self, row: int, score: float, weak: bool = False) -> Hit:
        path, paragraph, author = self.store.text(row)
        return Hit(path, score, paragraph, author, not os.path.exists(path), weak)  # noqa: PTH110

    @contextmanager
    def _view(self, top: int) -> Iterator[None]:
        """The index as it is now, unchanging until the block ends."""
        if top < 1:
            raise UsageError("top must be at least 1")
        with self._lock:
            if self.store.reopen_if_changed():
                self._version = None
            try:
                with self.store.transaction():
                    self._refresh()
                    yield
            except BaseException:
                self._version = None  # any tables that were lent have been rolled back
                raise

    def _refresh(self) -> None:
        self.store.rows()  # the first read fixes this transaction's view
        if (version := self.store.query("PRAGMA data_version")[0][0]) != self._version:
            self.store.read_about()
            self._vectors = torch.from_numpy(self.store.vectors(self.embedder.width))
            self._used = np.ones(len(self._vectors), bool)
            self._used[[row for (row,) in self.store.query("SELECT row FROM free")]] = False
            self.store.lend_labels()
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


def check_dates(since: date | None, until: date | None) -> None:
    if since and until and since.toordinal() > until.toordinal():
        raise UsageError(f"since {since} is after until {until}")

"""Searching an index."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np

from parascribe.captioners.base import as_picture
from parascribe.captioners.trained import Model
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.streams import batched
from parascribe.data.pictures import Picture
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.data.text import split_sentences
from parascribe.retrieval.embedder import Embedder
from parascribe.retrieval.entries import sentence_codes
from parascribe.retrieval.matching import match_words
from parascribe.retrieval.origin import is_outdated, model_of
from parascribe.retrieval.paper_methods import EncodingRanker, TextRanker
from parascribe.retrieval.ranking import Ranking, best_of, rank_by_vectors
from parascribe.retrieval.relevance import IN_DRAFT, LEADERS, Relevance, are_weak
from parascribe.retrieval.snapshot import Snapshot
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
        self._snapshot: Snapshot | None = None
        # The page asks again for every filter, and as the index grows.
        self._read = lru_cache(32)(self.embedder.of_text)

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
        check_dates(since, until)
        by_looks = method == "default" and self.embedder.reads_text
        read = self._read(query) if by_looks or self._relevance else None
        with self._view(top) as now:
            allowed = now.allowed(folder, since, until)
            words = match_words(query, self.store.labels.rows_with, len(allowed))
            bonus = np.where(allowed, words.bonus * (method == "default"), -np.inf)
            most = max(top, LEADERS)  # so that `top` does not decide which hits are weak
            if read and by_looks:
                ranking = rank_by_vectors(read, now.vectors, now.regions, self._path, most, bonus)
            else:
                ranking = self._rank_as_published(now, query, most, method, bonus)
            hits = [self._hit(*each) for each in ranking]
            if read and hits and self._relevance:
                rows = [row for row, _ in ranking]
                evidence = self._relevance.evidence(read, words.terms, now.regions(rows))
                evidence += [IN_DRAFT * words.are_all_in(hit.paragraph) for hit in hits]
                weak = are_weak(evidence, int(allowed.sum())) & ~words.is_sure[rows]
                hits = [replace(hit, weak=w) for hit, w in zip(hits, weak.tolist(), strict=True)]
        return hits[:top]

    def search_by_picture(
        self,
        picture: Picture,
        top: int = 10,
        folder: str | Path | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> list[Hit]:
        check_dates(since, until)
        (seen,) = self.embedder.regions([as_picture(picture)])
        if isinstance(seen, ParascribeError):
            raise seen
        query = self.embedder.of_picture(seen)
        with self._view(top) as now:
            bonus = np.where(now.allowed(folder, since, until), np.float32(0), -np.inf)
            ranking = rank_by_vectors(query, now.vectors, now.regions, self._path, top, bonus)
            return [self._hit(*hit) for hit in ranking]

    def _path(self, row: int) -> str:
        return self.store.text(row)[0]

    def _hit(self, row: int, score: float) -> Hit:
        path, paragraph, author = self.store.text(row)
        return Hit(path, score, paragraph, author, not os.path.exists(path))  # noqa: PTH110

    @contextmanager
    def _view(self, top: int) -> Iterator[Snapshot]:
        """The index as it is now, unchanging until the block ends."""
        if top < 1:
            raise UsageError("top must be at least 1")
        with self._lock:
            # It is put back only on success: a rollback takes away any tables that were lent.
            now, self._snapshot = self._snapshot, None
            is_reopened = self.store.reopen_if_changed()
            with self.store.transaction():
                version = self.store.data_version()
                if is_reopened or not now or now.version != version:
                    now = Snapshot(self.store, self.embedder.width, version)
                yield now
            self._snapshot = now

    def _rank_as_published(
        self, now: Snapshot, query: str, top: int, method: SearchMethod, bonus: np.ndarray
    ) -> Ranking:
        if (name := "encoding" if method == "encoding" else "text") not in now.rankers:
            found = self.store.paragraphs()
            now.rankers[name] = (
                [row for row, _ in found],
                TextRanker([paragraph for _, paragraph in found])
                if name == "text"
                else EncodingRanker(self.model.captioner, self._codes(found)),
            )
        rows, ranker = now.rankers[name]
        scores, own = ranker.scores(query), bonus[rows]
        ranking = best_of(np.where(own > 0, scores.clip(0), scores) + own, top)
        return [(rows[place], score) for place, score in ranking]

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

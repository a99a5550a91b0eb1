"""Searching an index."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
import torch

from parascribe.captioners.base import Case
from parascribe.captioners.trained import Model
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.streams import batched
from parascribe.data.pictures import Picture
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.data.text import split_sentences
from parascribe.retrieval.entries import sentence_codes
from parascribe.retrieval.indexing import is_outdated, model_of
from parascribe.retrieval.likeness import Likeness, Query
from parascribe.retrieval.paper_methods import EncodingMethod, TextMethod
from parascribe.retrieval.store import Store

Method = Literal["default", "text", "encoding"]
SHORTLIST = 100


@dataclass(frozen=True)
class Hit:
    image: str
    score: float
    paragraph: str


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
        self.model = Model(model_of(self.store, model), device, precision)
        self.likeness = Likeness(self.model)
        self._lock = threading.Lock()
        self._version = None
        self._methods: dict[str, tuple[list[int], TextMethod | EncodingMethod]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def __contains__(self, path: str) -> bool:
        with self._lock:
            return self.store.row_of(path) is not None

    def search(self, query: str, top: int = 10, method: Method = "default") -> list[Hit]:
        """The pictures that best fit a description: two words, or many paragraphs."""
        check_query(query)
        if method not in get_args(Method):
            raise UsageError(f"method {method}: choose default, text or encoding")
        if method == "default" and self.likeness.reads_text:
            return self.rank(self.likeness.of_text(query), top)
        with self._lock, self.store.transaction():
            self._refresh(top)
            rows, ranker = self._paper_method("encoding" if method == "encoding" else "text")
            scores = ranker.scores(query) if rows else np.zeros(0)
            best = np.argsort(-scores, kind="stable")[:top]
            return [
                self._hit(rows[i], scores[i]) for i in best if method == "encoding" or scores[i] > 0
            ]

    def search_by_picture(self, picture: Picture, top: int = 10) -> list[Hit]:
        ((_, seen),) = self.model.look([Case([picture])])
        if isinstance(seen, ParascribeError):
            raise seen
        return self.rank(self.likeness.of_picture(seen[0]), top)

    def rank(self, query: Query, top: int) -> list[Hit]:
        """Scan every vector in half precision, then score the best again in full."""
        with self._lock, self.store.transaction():
            self._refresh(top)
            if not (alive := len(self._vectors) - len(self._free)):
                return []
            rough = torch.mv(self._vectors, torch.from_numpy(query.probe).half()).index_fill_(
                0, self._free, -torch.inf
            )
            rows = rough.topk(min(alive, max(SHORTLIST, top))).indices.tolist()
            scores = self._vectors[rows].float().numpy() @ query.probe
            if query.sentences is not None:
                width = len(query.probe) - 1
                regions = np.stack([self.store.features("regions", row, width) for row in rows])
                scores += query.region_bonus(regions)
            hits = map(self._hit, rows, scores)
            return sorted(hits, key=lambda hit: (-hit.score, hit.image))[:top]

    def _hit(self, row: int, score: float) -> Hit:
        ((path, paragraph),) = self.store.query(
            "SELECT path, paragraph FROM pictures WHERE row = ?", row
        )
        return Hit(os.fsdecode(path), round(float(score), 6), paragraph)

    def _refresh(self, top: int) -> None:
        if top < 1:
            raise UsageError("top must be at least 1")
        self.store.rows()  # the first read fixes this transaction's view
        if (version := self.store.query("PRAGMA data_version")[0][0]) != self._version:
            self._vectors = torch.from_numpy(
                self.store.vectors(self.model.writer.settings.feature_width)
            )
            self._free = torch.tensor(
                [row for (row,) in self.store.query("SELECT row FROM free")], dtype=torch.long
            )
            self._version, self._methods = version, {}

    def _paper_method(self, name: str) -> tuple[list[int], TextMethod | EncodingMethod]:
        if name not in self._methods:
            # By path, which is then what breaks ties.
            found = self.store.query("SELECT row, paragraph FROM pictures ORDER BY path")
            ranker = (
                TextMethod([paragraph for _, paragraph in found])
                if name == "text"
                else EncodingMethod(self.model.writer, self._codes(found))
            )
            self._methods[name] = [row for row, _ in found], ranker
        return self._methods[name]

    def _codes(self, found: Sequence[tuple[int, str]]) -> Iterator[np.ndarray]:
        writer = self.model.writer
        if not is_outdated(self.store):
            for row, _ in found:
                yield self.store.features("codes", row, writer.settings.network.width)
            return
        for part in batched(found, 256):  # the stored codes may be another MEG's
            width = writer.settings.feature_width
            raw = (self.store.features("regions", row, width) for row, _ in part)
            counts = [len(split_sentences(paragraph)) for _, paragraph in part]
            yield from sentence_codes(writer, [writer.space.of_pictures([r]) for r in raw], counts)


def check_query(query: str) -> None:
    if len(query) > MAX_TEXT_CHARACTERS:
        raise UsageError(f"the query is over the limit of {MAX_TEXT_CHARACTERS:,} characters")
    if not split_sentences(query):
        raise UsageError("the query has no words")

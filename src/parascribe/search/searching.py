"""Searching an index."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
import torch

from parascribe.data.pictures import Picture
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.data.text import split_sentences
from parascribe.describer import Case
from parascribe.errors import ParascribeError, UsageError
from parascribe.model import Model
from parascribe.search.indexing import model_of
from parascribe.search.likeness import Likeness, Query
from parascribe.search.paper_methods import EncodingMethod, TextMethod
from parascribe.search.store import Store, unpacked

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
        with self._lock, self.store.guarded():
            return bool(
                self.store.query("SELECT 1 FROM pictures WHERE path = ?", os.fsencode(path))
            )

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
                blobs = (
                    self.store.query("SELECT regions FROM features WHERE row = ?", row)[0][0]
                    for row in rows
                )
                regions = np.stack([unpacked(blob, len(query.probe) - 1) for blob in blobs])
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
            column, writer = "paragraph" if name == "text" else "codes", self.model.writer
            # By path, which is then what breaks ties.
            found = self.store.query(
                f"SELECT row, {column} FROM pictures JOIN features USING (row) ORDER BY path"
            )
            values: Sequence = [value for _, value in found]
            ranker = (
                TextMethod(values)
                if name == "text"
                else EncodingMethod(
                    writer, [unpacked(blob, writer.settings.network.width) for blob in values]
                )
            )
            self._methods[name] = [row for row, _ in found], ranker
        return self._methods[name]


def check_query(query: str) -> None:
    if len(query) > MAX_TEXT_CHARACTERS:
        raise UsageError(f"the query is over the limit of {MAX_TEXT_CHARACTERS:,} characters")
    if not split_sentences(query):
        raise UsageError("the query has no words")

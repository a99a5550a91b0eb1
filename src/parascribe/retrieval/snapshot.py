"""What searches keep in memory of an index, until it next changes."""

from collections.abc import Callable
from datetime import date
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from parascribe.collection.paths import absolute
from parascribe.retrieval.paper_methods import EncodingRanker, TextRanker
from parascribe.retrieval.store import Store


class Snapshot:
    def __init__(self, store: Store, width: int, version: int) -> None:
        """Call it, and its methods, within a transaction that sees this `version` of the store."""
        store.read_about()
        store.lend_labels()
        self.version, self._store, self._width = version, store, width
        self.vectors = torch.from_numpy(store.vectors(width))
        self.rankers: dict[str, tuple[list[int], TextRanker | EncodingRanker]] = {}
        self._used = ~_mask(store.free_rows(), len(self.vectors))
        self._in_folder = self._remembered(store.rows_in)
        self._between = self._remembered(store.labels.rows_between)

    def allowed(
        self, folder: str | Path | None, since: date | None, until: date | None
    ) -> np.ndarray:
        """(rows,) whether each is a picture's, and passes the filters."""
        allowed = self._used
        if folder is not None:
            allowed = allowed & self._in_folder(absolute(folder))
        if since or until:
            allowed = allowed & self._between(since or date.min, until or date.max)
        return allowed

    def regions(self, rows: list[int]) -> np.ndarray:
        """(rows, R, D). torch widens float16 many times quicker than NumPy."""
        return torch.from_numpy(self._store.regions(rows, self._width)).float().numpy()

    def _remembered(self, rows_of: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        """People keep a filter while they try one query after another."""
        size = len(self.vectors)
        return lru_cache(8)(lambda *values: _mask(rows_of(*values), size))


def _mask(rows: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask

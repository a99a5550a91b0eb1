"""Putting a gallery in order. Search and `analyze retrieval` both do it with these."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from parascribe.retrieval.embedder import Query

Ranking = list[tuple[int, float]]  # pictures by number, with their scores, the best first
SHORTLIST = 100


def rank_by_vectors(
    query: Query,
    vectors: Tensor,
    regions_of: Callable[[list[int]], np.ndarray],
    name_of: Callable[[int], str],
    top: int,
    bonus: np.ndarray | None = None,
) -> Ranking:
    """Scan every row of `vectors` in half precision, then score the best again in full. Ties go
    by name. `bonus` is added to each row's score, and -inf there leaves the row out."""
    bonus = np.zeros(len(vectors), np.float32) if bonus is None else bonus
    rough = torch.mv(vectors, torch.from_numpy(query.probe).half()) + torch.from_numpy(bonus)
    rows = rough.topk(min(int(np.isfinite(bonus).sum()), max(SHORTLIST, top))).indices.tolist()
    scores = vectors[rows].float().numpy() @ query.probe + bonus[rows]
    if rows and query.sentences is not None:
        scores += query.region_bonus(regions_of(rows))
    ranking = [(row, round(float(score), 6)) for row, score in zip(rows, scores, strict=True)]
    sharing = Counter(score for _, score in ranking)
    ranking.sort(key=lambda hit: (-hit[1], name_of(hit[0]) if sharing[hit[1]] > 1 else ""))
    return ranking[:top]


def best_of(scores: np.ndarray, top: int) -> Ranking:
    """Ties keep the gallery's order, and -inf is left out."""
    order = np.argsort(-scores, kind="stable")[:top]
    return [(int(i), round(float(scores[i]), 6)) for i in order if scores[i] > -np.inf]

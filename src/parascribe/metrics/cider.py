"""CIDEr-D: the cosine of clipped TF-IDF n-gram vectors, less a penalty for length."""

from typing import NamedTuple

import numpy as np

from parascribe.metrics.hashing import find_all, hash_table
from parascribe.metrics.native import kernel
from parascribe.metrics.ngrams import ORDERS, Ngrams, held, hold, new_slots

SIGMA = 6.0


class Vectors(NamedTuple):
    ngrams: Ngrams
    weights: np.ndarray  # each n-gram's count times its inverse document frequency
    norms: np.ndarray  # of each text's weights of each order


class Frequencies:
    """In how many pictures' references each n-gram occurs."""

    def __init__(self, references: Ngrams, item_starts: np.ndarray) -> None:
        self.table = hash_table(references.keys)
        self._references, self._found = references, find_all(self.table, references.keys)
        counts = np.zeros((len(self.table.keys) + 1, 2), np.int32)
        _count_pictures(self._found, references.starts[ORDERS * item_starts], counts)
        counts[-1] = 1  # for n-grams that no reference has, which count as if one did
        logarithms = np.log(np.arange(len(item_starts)).clip(1))
        self.idf = (logarithms[-1] - logarithms)[counts[:, 0]]

    def weigh(self, ngrams: Ngrams) -> Vectors:
        found = self._found if ngrams is self._references else find_all(self.table, ngrams.keys)
        vectors = Vectors(ngrams, np.empty(len(found)), np.zeros(len(ngrams.starts) - 1))
        _weigh(found, self.idf, vectors)
        return vectors._replace(norms=np.sqrt(vectors.norms))


@kernel
def _count_pictures(found: np.ndarray, bounds: np.ndarray, counts: np.ndarray) -> int:
    """A row of `counts` is an n-gram's number of pictures, and the last of them, from 1."""
    for item in range(1, len(bounds)):
        for index in range(bounds[item - 1], bounds[item]):
            counts[found[index], 0] += counts[found[index], 1] != item
            counts[found[index], 1] = item
    return 0


@kernel
def _weigh(found: np.ndarray, idf: np.ndarray, vectors: Vectors) -> int:
    """Leaves the squares of the norms."""
    for run in range(len(vectors.norms)):
        for index in range(vectors.ngrams.starts[run], vectors.ngrams.starts[run + 1]):
            weight = vectors.weights[index] = vectors.ngrams.counts[index] * idf[found[index]]
            vectors.norms[run] += weight * weight
    return 0


def cider(candidates: Vectors, references: Vectors, spans: np.ndarray) -> np.ndarray:
    scores, longest = np.zeros(len(spans)), references.ngrams.lengths.max()
    gaps = np.arange(max(longest, candidates.ngrams.lengths.max()) + 1)
    penalties = np.exp(-(gaps**2) / (2 * SIGMA**2))
    _add_cosines(candidates, references, spans, penalties, new_slots(candidates.ngrams), scores)
    return scores * 10 / ORDERS / (spans[:, 1] - spans[:, 0])


@kernel
def _add_cosines(
    candidates: Vectors,
    references: Vectors,
    spans: np.ndarray,
    penalties: np.ndarray,
    slots: np.ndarray,
    scores: np.ndarray,
) -> int:
    ours, theirs = candidates.ngrams, references.ngrams
    for item in range(len(spans)):
        hold(slots, ours, item)
        for reference in range(spans[item, 0], spans[item, 1]):
            gap = abs(max(0, ours.lengths[item] - 1) - max(0, theirs.lengths[reference] - 1))
            for order in range(ORDERS):
                run, shared = ORDERS * reference + order, 0.0
                for index in range(theirs.starts[run], theirs.starts[run + 1]):
                    found, weight = (
                        held(slots, ours, item, theirs.keys[index]),
                        references.weights[index],
                    )
                    if found >= 0:
                        shared += min(candidates.weights[found], weight) * weight
                if shared:
                    norms = candidates.norms[ORDERS * item + order] * references.norms[run]
                    scores[item] += penalties[gap] * shared / norms
    return 0

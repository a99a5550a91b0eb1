"""CIDEr-D: the cosine of clipped TF-IDF n-gram vectors, less a penalty for length."""

import math

import numpy as np

from parascribe.metrics.ids import find_all, hash_table, kernel
from parascribe.metrics.ngrams import ORDERS, Ngrams, partners

SIGMA = 6.0


class Frequencies:
    """In how many pictures' references each n-gram occurs."""

    def __init__(self, references: Ngrams, item_starts: np.ndarray) -> None:
        keys = references.keys
        if len(item_starts) - 1 < len(references.lengths):  # count each picture once
            bounds = references.starts[ORDERS * item_starts]
            keys = np.concatenate([np.unique(part) for part in np.split(keys, bounds[1:-1])])
        distinct, counts = np.unique(keys, return_counts=True)
        self.table = hash_table(distinct)
        # The last entry is for n-grams that no reference has, which count as if one did.
        self.idf = math.log(len(item_starts) - 1) - np.log(np.append(counts, 1))

    def weigh(self, ngrams: Ngrams) -> np.ndarray:
        """Each n-gram's count times its inverse document frequency."""
        return ngrams.counts * self.idf[find_all(self.table, ngrams.keys)]


@kernel
def cider(
    candidates: Ngrams,
    weights: np.ndarray,
    references: Ngrams,
    reference_weights: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    scores = np.zeros(len(spans))
    for item in range(len(spans)):
        for reference in range(spans[item, 0], spans[item, 1]):
            gap = max(0, candidates.lengths[item] - 1) - max(0, references.lengths[reference] - 1)
            for order in range(ORDERS):
                run, other = ORDERS * item + order, ORDERS * reference + order
                ours = weights[candidates.starts[run] : candidates.starts[run + 1]]
                theirs = reference_weights[references.starts[other] : references.starts[other + 1]]
                shared = 0.0
                for index, found in enumerate(partners(candidates, run, references, other)):
                    if found >= 0:
                        shared += (
                            min(ours[index], reference_weights[found]) * reference_weights[found]
                        )
                if shared:
                    closeness = math.exp(-(gap**2) / (2 * SIGMA**2))
                    scores[item] += closeness * shared / (_norm(ours) * _norm(theirs))
        scores[item] *= 10 / ORDERS / (spans[item, 1] - spans[item, 0])
    return scores


@kernel
def _norm(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return math.sqrt(total)

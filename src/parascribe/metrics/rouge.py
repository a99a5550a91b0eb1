"""ROUGE-L, with precision and recall each maximised over the references."""

import numpy as np

from parascribe.metrics.ids import Texts
from parascribe.metrics.native import kernel

BETA = 1.2
_BITS = 62  # candidate words at a time; the bit above them takes the carry


def rouge(candidates: Texts, references: Texts, spans: np.ndarray, words: int) -> np.ndarray:
    """`words` is the size of the texts' lexicon."""
    scores = np.zeros(len(spans))
    carries = np.empty(np.diff(references.starts).max(), np.int64)
    _rouge(candidates, references, spans, np.zeros(words, np.int64), carries, scores)
    return scores


@kernel
def _rouge(
    candidates: Texts,
    references: Texts,
    spans: np.ndarray,
    places: np.ndarray,
    carries: np.ndarray,
    scores: np.ndarray,
) -> int:
    for item in range(len(spans)):
        ours = candidates.ids[candidates.starts[item] : candidates.starts[item + 1]]
        precision = recall = 0.0
        for reference in range(spans[item, 0], spans[item, 1]):
            theirs = references.ids[references.starts[reference] : references.starts[reference + 1]]
            common = _longest_common_subsequence(ours, theirs, places, carries)
            if common:
                precision = max(precision, common / len(ours))
                recall = max(recall, common / len(theirs))
        if precision:
            scores[item] = (
                (1 + BETA * BETA) * precision * recall / (recall + BETA * BETA * precision)
            )
    return 0


def _longest_common_subsequence(
    ours: np.ndarray, theirs: np.ndarray, places: np.ndarray, carries: np.ndarray
) -> int:
    """Bit-parallel: a row of the usual table is kept as bits, 0 where its value steps up."""
    length, ones = 0, (1 << _BITS) - 1
    for first in range(0, len(ours), _BITS):
        last, row = min(len(ours), first + _BITS), ones
        for place in range(first, last):
            places[ours[place]] |= 1 << (place - first)
        for place in range(len(theirs)):
            same = places[theirs[place]]
            total = row + (row & same) + (carries[place] if first else 0)
            row, carries[place] = (total | (row & ~same)) & ones, total >> _BITS
        for place in range(first, last):
            places[ours[place]] = 0
            length += 1 - ((row >> (place - first)) & 1)
    return length

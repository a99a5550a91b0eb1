"""BLEU-1 to BLEU-4, with the closest reference length and no smoothing."""

import numpy as np

from parascribe.metrics.native import kernel
from parascribe.metrics.ngrams import ORDERS, Ngrams, held, hold, new_slots


def bleu_statistics(candidates: Ngrams, references: Ngrams, spans: np.ndarray) -> np.ndarray:
    """Per candidate: 4 correct counts, 4 guessed counts, its length, the reference's length.

    Candidate i is compared with references spans[i, 0] to spans[i, 1].
    """
    statistics = np.zeros((len(spans), 2 * ORDERS + 2))
    allowed = np.zeros(len(candidates.keys), np.int32)
    _count_correct(candidates, references, spans, new_slots(candidates), allowed, statistics)
    return statistics


@kernel
def _count_correct(
    candidates: Ngrams,
    references: Ngrams,
    spans: np.ndarray,
    slots: np.ndarray,
    allowed: np.ndarray,
    statistics: np.ndarray,
) -> int:
    for item in range(len(spans)):
        first, last = spans[item, 0], spans[item, 1]
        hold(slots, candidates, item)
        for theirs in range(references.starts[ORDERS * first], references.starts[ORDERS * last]):
            ours = held(slots, candidates, item, references.keys[theirs])
            if ours >= 0:
                allowed[ours] = max(allowed[ours], references.counts[theirs])
        length, closest = candidates.lengths[item], references.lengths[first]
        for order in range(ORDERS):
            run = ORDERS * item + order
            for ours in range(candidates.starts[run], candidates.starts[run + 1]):
                statistics[item, order] += min(allowed[ours], candidates.counts[ours])
            statistics[item, ORDERS + order] = max(0, length - order)
        for reference in range(first, last):
            other = references.lengths[reference]
            if (abs(other - length), other) < (abs(closest - length), closest):
                closest = other
        statistics[item, -2], statistics[item, -1] = length, closest
    return 0


def bleu(statistics: np.ndarray) -> np.ndarray:
    """From statistics (..., 10), one item's or a sum, to the four scores (..., 4)."""
    precisions = (statistics[..., :ORDERS] + 1e-15) / (statistics[..., ORDERS:-2] + 1e-9)
    ratio = (statistics[..., -2:-1] + 1e-15) / (statistics[..., -1:] + 1e-9)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio))
    return precisions.cumprod(-1) ** (1 / np.arange(1, ORDERS + 1)) * brevity

"""BLEU-1 to BLEU-4, with the closest reference length and no smoothing."""

import numpy as np

from parascribe.metrics.ids import kernel
from parascribe.metrics.ngrams import ORDERS, Ngrams, partners


@kernel
def bleu_statistics(candidates: Ngrams, references: Ngrams, spans: np.ndarray) -> np.ndarray:
    """Per candidate: 4 correct counts, 4 guessed counts, its length, the reference's length.

    Candidate i is compared with references spans[i, 0] to spans[i, 1].
    """
    statistics = np.zeros((len(spans), 2 * ORDERS + 2))
    for item in range(len(spans)):
        length = candidates.lengths[item]
        for order in range(ORDERS):
            run = ORDERS * item + order
            first = candidates.starts[run]
            allowed = np.zeros(candidates.starts[run + 1] - first, np.int64)
            for reference in range(spans[item, 0], spans[item, 1]):
                found = partners(candidates, run, references, ORDERS * reference + order)
                for index in range(len(found)):
                    if found[index] >= 0:
                        allowed[index] = max(allowed[index], references.counts[found[index]])
            for index in range(len(allowed)):
                statistics[item, order] += min(allowed[index], candidates.counts[first + index])
            statistics[item, ORDERS + order] = max(0, length - order)
        closest = references.lengths[spans[item, 0]]
        for other in references.lengths[spans[item, 0] : spans[item, 1]]:
            if (abs(other - length), other) < (abs(closest - length), closest):
                closest = other
        statistics[item, -2], statistics[item, -1] = length, closest
    return statistics


def bleu(statistics: np.ndarray) -> np.ndarray:
    """From statistics (..., 10), one item's or a sum, to the four scores (..., 4)."""
    precisions = (statistics[..., :ORDERS] + 1e-15) / (statistics[..., ORDERS:-2] + 1e-9)
    ratio = (statistics[..., -2:-1] + 1e-15) / (statistics[..., -1:] + 1e-9)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio))
    return precisions.cumprod(-1) ** (1 / np.arange(1, ORDERS + 1)) * brevity

"""From alignments to METEOR's 23 statistics, and from those to its score."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from parascribe.metrics.ids import Texts, kernel
from parascribe.metrics.meteor.align import align
from parascribe.metrics.meteor.matches import (
    CANDIDATE_LENGTH,
    CANDIDATE_START,
    LENGTH,
    MATCHER,
    START,
    list_matches,
)
from parascribe.metrics.meteor.paraphrases import Paraphrases, paraphrases
from parascribe.metrics.meteor.words import Words

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# Statistics come in (candidate, reference) pairs: lengths, function words, then for each matcher
# matched content words and matched function words; then chunks alone; then all matched words.
_LENGTHS, _FUNCTION, _MATCHED, _CHUNKS, _TOTALS, _SIZE = 0, 2, 4, 20, 21, 23
_PAIRS_PER_THREAD = 200


def begin_meteor(
    candidates: Texts, references: Texts, spans: np.ndarray, words: Words
) -> Callable[[], np.ndarray]:
    """Start aligning. The result gives each candidate's statistics against its best reference."""
    sizes = spans[:, 1] - spans[:, 0]
    firsts = sizes.cumsum() - sizes
    items = np.repeat(np.arange(len(spans)), sizes)
    pairs = np.stack([items, np.arange(len(items)) + (spans[:, 0] - firsts)[items]], 1)
    table = paraphrases()
    # One long part for each thread, since between parts it would wait for the interpreter.
    threads = max(1, min(os.cpu_count() or 1, len(pairs) // _PAIRS_PER_THREAD))
    parts = np.array_split(pairs, threads)
    pool = ThreadPoolExecutor(threads)
    measured = pool.map(lambda part: _measure(candidates, references, part, words, table), parts)
    pool.shutdown(wait=False)

    def finish() -> np.ndarray:
        statistics = np.concatenate(list(measured))
        best_first = np.lexsort((-meteor(statistics), items))  # stable: the first wins a tie
        return statistics[best_first[firsts]]

    return finish


def meteor(statistics: np.ndarray) -> np.ndarray:
    """The score of statistics (..., 23): one item's, or a sum."""
    lengths, function = statistics[..., :_FUNCTION], statistics[..., _FUNCTION:_MATCHED]
    matched = statistics[..., _MATCHED:_CHUNKS].reshape(*statistics.shape[:-1], 4, 2, 2)
    weights = MATCHER_WEIGHTS[:, None, None] * np.array([DELTA, 1 - DELTA])[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (matched * weights).sum((-3, -2)) / (
            DELTA * (lengths - function) + (1 - DELTA) * function
        )
        precision, recall = shares[..., 0], shares[..., 1]
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = statistics[..., _CHUNKS] / statistics[..., _TOTALS:].mean(-1)
        return np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))


@kernel
def _measure(
    candidates: Texts, references: Texts, pairs: np.ndarray, words: Words, table: Paraphrases
) -> np.ndarray:
    """Numba's cache of this holds its callees too, and is renewed only when this file changes."""
    statistics = np.zeros((len(pairs), _SIZE))
    is_function = words.is_function
    for pair in range(len(pairs)):
        row, item, other = statistics[pair], pairs[pair, 0], pairs[pair, 1]
        ours = candidates.ids[candidates.starts[item] : candidates.starts[item + 1]]
        theirs = references.ids[references.starts[other] : references.starts[other + 1]]
        matches, starts = list_matches(ours, theirs, words, table)
        chosen = align(matches, starts, len(ours))
        for side, text in enumerate((ours, theirs)):
            row[_LENGTHS + side] = len(text)
            for word in text:
                row[_FUNCTION + side] += is_function[word]
            for match in chosen:
                first = matches[match, START if side else CANDIDATE_START]
                for word in text[
                    first : first + matches[match, LENGTH if side else CANDIDATE_LENGTH]
                ]:
                    row[_MATCHED + 4 * matches[match, MATCHER] + 2 * is_function[word] + side] += 1
                    row[_TOTALS + side] += 1
        later = (-1, -1)
        for match in chosen:  # last first
            first, start = matches[match, CANDIDATE_START], matches[match, START]
            row[_CHUNKS] += later != (
                first + matches[match, CANDIDATE_LENGTH],
                start + matches[match, LENGTH],
            )
            later = (first, start)
        if row[_CHUNKS] == 1 and row[_TOTALS] == len(ours) and row[_TOTALS + 1] == len(theirs):
            row[_CHUNKS] = 0  # one chunk that covers both texts is not fragmented
    return statistics

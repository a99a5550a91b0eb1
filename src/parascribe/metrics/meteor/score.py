"""From alignments to METEOR's 23 statistics, and from those to its score."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from parascribe.metrics.ids import Texts
from parascribe.metrics.meteor.align import Beam, align, room_to_align
from parascribe.metrics.meteor.matches import (
    CANDIDATE_LENGTH,
    CANDIDATE_START,
    LENGTH,
    MATCHER,
    START,
    Corpus,
    Matching,
    index_candidate,
    list_matches,
    room_to_match,
    text_of,
)
from parascribe.metrics.meteor.paraphrases import narrowed, with_phrases
from parascribe.metrics.meteor.words import Words
from parascribe.metrics.native import kernel

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# Statistics come in (candidate, reference) pairs: lengths, function words, then for each matcher
# matched content words and matched function words; then chunks alone; then all matched words.
_LENGTHS, _FUNCTION, _MATCHED, _CHUNKS, _TOTALS, _SIZE = 0, 2, 4, 20, 21, 23
_PAIRS_PER_THREAD = 200


def meteor_statistics(
    candidates: Texts, references: Texts, pairs: np.ndarray, words: Words
) -> np.ndarray:
    """(P, 23) for `pairs` (P, 2) of a candidate and a reference; quickest in order of candidate."""
    sides = (with_phrases(texts, words.hashes) for texts in (candidates, references))
    corpus = Corpus(*narrowed(*sides), words)
    longest = [int(np.diff(texts.starts).max()) for texts in (candidates, references)]
    statistics = np.zeros((len(pairs), _SIZE))

    def measure(own: np.ndarray, rows: np.ndarray) -> None:
        _measure(corpus, own, room_to_match(corpus), room_to_align(*longest), rows)

    # One long part for each thread, since between parts it would wait for the interpreter.
    threads = max(1, min(os.cpu_count() or 1, len(pairs) // _PAIRS_PER_THREAD))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(measure, np.array_split(pairs, threads), np.array_split(statistics, threads)))
    return statistics


def best_of(statistics: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Of each run of rows, from starts[i] to starts[i + 1], the first with the highest score."""
    scores = meteor(statistics)
    highest = np.repeat(np.maximum.reduceat(scores, starts[:-1]), np.diff(starts))
    best = np.flatnonzero(scores == highest)
    return statistics[best[best.searchsorted(starts[:-1])]]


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
    corpus: Corpus, pairs: np.ndarray, work: Matching, beam: Beam, statistics: np.ndarray
) -> int:
    for pair in range(len(pairs)):
        item, other = pairs[pair, 0], pairs[pair, 1]
        ours, theirs = text_of(corpus.candidates, item), text_of(corpus.references, other)
        if pair == 0 or pairs[pair - 1, 0] != item:
            index_candidate(corpus, item, work, True)
        matches = work.matches[: list_matches(corpus, item, other, work)]
        chosen = beam.chosen[: align(matches, work.starts[: len(theirs) + 1], len(ours), beam)]
        _count(ours, theirs, matches, chosen, corpus.words.is_function, statistics[pair])
        if pair + 1 < len(pairs) and pairs[pair + 1, 0] != item:
            index_candidate(corpus, item, work, False)
    return 0


def _count(
    ours: np.ndarray,
    theirs: np.ndarray,
    matches: np.ndarray,
    chosen: np.ndarray,
    is_function: np.ndarray,
    row: np.ndarray,
) -> None:
    for side in range(2):
        text = theirs if side else ours
        row[_LENGTHS + side] = len(text)
        for word in text:
            row[_FUNCTION + side] += is_function[word]
        for match in chosen:
            first = matches[match, START if side else CANDIDATE_START]
            length = matches[match, LENGTH if side else CANDIDATE_LENGTH]
            row[_TOTALS + side] += length
            for word in text[first : first + length]:
                row[_MATCHED + 4 * matches[match, MATCHER] + 2 * is_function[word] + side] += 1
    later_first = later_start = -1
    for match in chosen:  # last first
        first, start = matches[match, CANDIDATE_START], matches[match, START]
        ends = first + matches[match, CANDIDATE_LENGTH], start + matches[match, LENGTH]
        row[_CHUNKS] += ends != (later_first, later_start)
        later_first, later_start = first, start
    if row[_CHUNKS] == 1 and row[_TOTALS] == len(ours) and row[_TOTALS + 1] == len(theirs):
        row[_CHUNKS] = 0  # one chunk that covers both texts is not fragmented

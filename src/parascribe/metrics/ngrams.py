"""Counting the 1- to 4-grams of texts, for BLEU and CIDEr."""

from typing import NamedTuple

import numpy as np

from parascribe.metrics.ids import Texts, kernel, mix

ORDERS = 4


class Ngrams(NamedTuple):
    """Text t's distinct n-grams are keys[starts[4t + n - 1] : starts[4t + n]], sorted."""

    keys: np.ndarray
    counts: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray  # words in each text


def count_ngrams(texts: Texts) -> Ngrams:
    keys, counts, starts = _count(texts.ids, texts.starts)
    return Ngrams(keys, counts, starts, np.diff(texts.starts))


@kernel
def _count(ids: np.ndarray, text_starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keys = np.empty(ORDERS * len(ids), np.uint64)
    counts = np.empty(ORDERS * len(ids), np.int32)
    starts = np.zeros(ORDERS * (len(text_starts) - 1) + 1, np.int64)
    size = 0
    for text in range(len(text_starts) - 1):
        words = ids[text_starts[text] : text_starts[text + 1]]
        hashes = np.zeros(len(words), np.uint64)
        for order in range(ORDERS):
            first = size
            for place in range(len(words) - order):
                key = hashes[place] = mix(hashes[place], np.uint64(words[place + order]))
                # An insertion sort: texts are short, and it compiles far faster than np.sort.
                slot = size
                while slot > first and keys[slot - 1] > key:
                    slot -= 1
                if slot > first and keys[slot - 1] == key:
                    counts[slot - 1] += 1
                    continue
                for moved in range(size, slot, -1):
                    keys[moved], counts[moved] = keys[moved - 1], counts[moved - 1]
                keys[slot], counts[slot] = key, 1
                size += 1
            starts[ORDERS * text + order + 1] = size
    return keys[:size], counts[:size], starts


@kernel
def partners(ours: Ngrams, our_run: int, theirs: Ngrams, their_run: int) -> np.ndarray:
    """For each n-gram of one run, its index among the other's, or -1."""
    first, last = ours.starts[our_run], ours.starts[our_run + 1]
    found = np.full(last - first, -1, np.int64)
    other, end = theirs.starts[their_run], theirs.starts[their_run + 1]
    for index in range(first, last):
        while other < end and theirs.keys[other] < ours.keys[index]:
            other += 1
        if other < end and theirs.keys[other] == ours.keys[index]:
            found[index - first] = other
    return found

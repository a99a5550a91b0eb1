"""Counting the 1- to 4-grams of texts, for BLEU and CIDEr."""

from typing import NamedTuple

import numpy as np

from parascribe.metrics.hashing import mix
from parascribe.metrics.ids import Texts
from parascribe.metrics.native import kernel

ORDERS = 4


class Ngrams(NamedTuple):
    """Text t's distinct n-grams are keys[starts[4t + n - 1] : starts[4t + n]]."""

    keys: np.ndarray
    counts: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray  # words in each text


def count_ngrams(texts: Texts) -> Ngrams:
    lengths, most = np.diff(texts.starts), ORDERS * len(texts.ids)
    starts = np.zeros(ORDERS * len(lengths) + 1, np.int64)
    ngrams = Ngrams(np.empty(most, np.uint64), np.empty(most, np.int32), starts, lengths)
    size = _count(texts, ngrams, np.empty(lengths.max(initial=0), np.uint64), new_slots(ngrams))
    return ngrams._replace(keys=ngrams.keys[:size], counts=ngrams.counts[:size])


def new_slots(ngrams: Ngrams) -> np.ndarray:
    """A sparse hash table with room for the n-grams of any one of these texts."""
    return np.full(64 << int(ngrams.lengths.max(initial=0)).bit_length(), -1, np.int32)


def slot_of(slots: np.ndarray, keys: np.ndarray, key: np.uint64, first: int, last: int) -> np.int64:
    """Where `key` is or belongs. Only indices from `first` up to `last` count as being there, so
    the table need not be cleared between texts."""
    slot = np.int64(key) & (len(slots) - 1)
    while first <= slots[slot] < last and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _count(texts: Texts, ngrams: Ngrams, hashes: np.ndarray, slots: np.ndarray) -> int:
    keys, counts, size = ngrams.keys, ngrams.counts, 0
    for text in range(len(ngrams.lengths)):
        start, length = texts.starts[text], ngrams.lengths[text]
        for order in range(ORDERS):
            first = size
            for place in range(length - order):
                sofar = hashes[place] if order else np.uint64(0)
                key = hashes[place] = mix(sofar, np.uint64(texts.ids[start + place + order]))
                slot = slot_of(slots, keys, key, first, size)
                if slots[slot] >= first:
                    counts[slots[slot]] += 1
                else:
                    slots[slot], keys[size], counts[size] = size, key, 1
                    size += 1
            ngrams.starts[ORDERS * text + order + 1] = size
    return size


def hold(slots: np.ndarray, ngrams: Ngrams, text: int) -> None:
    """Put a text's n-grams into `slots`. Each text comes once, so none is there yet."""
    first, last = ngrams.starts[ORDERS * text], ngrams.starts[ORDERS * text + ORDERS]
    for index in range(first, last):
        slots[slot_of(slots, ngrams.keys, ngrams.keys[index], first, last)] = index


def held(slots: np.ndarray, ngrams: Ngrams, text: int, key: np.uint64) -> int:
    """The index of `key` among the n-grams of the text that `slots` holds, or -1."""
    first, last = ngrams.starts[ORDERS * text], ngrams.starts[ORDERS * text + ORDERS]
    index = slots[slot_of(slots, ngrams.keys, key, first, last)]
    return index if index >= first else -1

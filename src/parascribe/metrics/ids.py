"""Texts as arrays of integer ids, which is what the compiled scorers read."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import config, njit

from parascribe.core.files import cache_folder


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled once and kept on disk; without the GIL, so that threads can share the work."""
    with suppress(RuntimeError):  # Numba can write neither beside the source nor in a home folder
        return njit(cache=True, nogil=True)(function)
    settings: Any = config  # its names are made at import
    theirs, settings.CACHE_DIR = settings.CACHE_DIR, str(cache_folder() / "numba")
    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:
        return njit(nogil=True)(function)
    finally:
        settings.CACHE_DIR = theirs


class Texts(NamedTuple):
    ids: np.ndarray  # every text's words, one text after another
    starts: np.ndarray  # (texts + 1,)


class Lexicon(dict[str, int]):
    """Numbers each word as it is first seen."""

    def __missing__(self, word: str) -> int:
        self[word] = len(self)
        return self[word]

    def encode(self, texts: Sequence[Sequence[str]]) -> Texts:
        starts = starts_of(map(len, texts))
        words = map(self.__getitem__, chain.from_iterable(texts))
        return Texts(np.fromiter(words, np.int32, starts[-1]), starts)


def starts_of(sizes: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *sizes], dtype=np.int64)


@kernel
def mix(sofar: np.uint64, value: np.uint64) -> np.uint64:
    """Extend a 64-bit hash of a sequence by one value. Collisions are too rare to matter."""
    mixed = (sofar ^ (value + np.uint64(0x9E3779B97F4A7C15))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(29))


class HashTable(NamedTuple):
    """Sorted hashes. They are evenly spread, so a hash's top bits say nearly where it is."""

    keys: np.ndarray
    bucket_starts: np.ndarray
    shift: int


def hash_table(sorted_keys: np.ndarray) -> HashTable:
    bits = max(1, len(sorted_keys).bit_length() - 1)
    sizes = np.bincount((sorted_keys >> (64 - bits)).astype(np.int64), minlength=2**bits)
    return HashTable(sorted_keys, np.append(0, sizes.cumsum()), 64 - bits)


@kernel
def find(table: HashTable, key: np.uint64) -> int:
    """The key's index, or -1."""
    bucket = np.int64(key >> np.uint64(table.shift))
    for index in range(table.bucket_starts[bucket], table.bucket_starts[bucket + 1]):
        if table.keys[index] == key:
            return index
    return -1


@kernel
def find_all(table: HashTable, keys: np.ndarray) -> np.ndarray:
    found = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        found[index] = find(table, keys[index])
    return found

"""64-bit hashes of words and of runs of words, and a table to find them in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from parascribe.metrics.ids import starts_of
from parascribe.metrics.native import kernel

HASH_START, HASH_STEP = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)  # FNV-1a


def mix(sofar: Any, value: Any) -> Any:
    """Extend a uint64 hash, or an array of them, by a value. Collisions are too rare to matter."""
    mixed = (sofar ^ (value + np.uint64(0x9E3779B97F4A7C15))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(29))


def hash_words(words: Sequence[str]) -> np.ndarray:
    encoded = [word.encode(errors="replace") for word in words]
    hashes = np.full(len(words), HASH_START)
    _hash_words(np.frombuffer(b"".join(encoded), np.uint8), starts_of(map(len, encoded)), hashes)
    return hashes


@kernel
def _hash_words(text: np.ndarray, starts: np.ndarray, hashes: np.ndarray) -> int:
    for word in range(len(hashes)):
        for place in range(starts[word], starts[word + 1]):
            hashes[word] = (hashes[word] ^ np.uint64(text[place])) * HASH_STEP
    return 0


class HashTable(NamedTuple):
    """Sorted hashes. They are evenly spread, so a hash's top bits say nearly where it is."""

    keys: np.ndarray
    bucket_starts: np.ndarray
    shift: int


def distinct(values: np.ndarray) -> np.ndarray:
    """As np.unique, which hashes integers, and takes many times as long as sorting them."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def hash_table(keys: np.ndarray) -> HashTable:
    keys = distinct(keys)
    bits = max(1, len(keys).bit_length() - 1)
    sizes = np.bincount((keys >> (64 - bits)).astype(np.int64), minlength=2**bits)
    return HashTable(keys, np.append(0, sizes.cumsum()), 64 - bits)


def find(table: HashTable, key: np.uint64) -> int:
    """The key's index, or -1."""
    bucket = np.int64(key >> np.uint64(table.shift))
    for index in range(table.bucket_starts[bucket], table.bucket_starts[bucket + 1]):
        if table.keys[index] == key:
            return index
    return -1


def find_all(table: HashTable, keys: np.ndarray) -> np.ndarray:
    found = np.empty(len(keys), np.int32)
    _find_all(table, keys, found)
    return found


@kernel
def _find_all(table: HashTable, keys: np.ndarray, found: np.ndarray) -> int:
    for index in range(len(keys)):
        found[index] = find(table, keys[index])
    return 0

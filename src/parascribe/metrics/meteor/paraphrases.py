"""METEOR's 5.3 million paraphrases, compiled once into arrays that are mapped from the cache."""

import gzip
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from parascribe.core.errors import ParascribeError
from parascribe.core.files import cache_folder, replacing
from parascribe.core.progress import log, progress
from parascribe.metrics.ids import HashTable, find_all, hash_table, kernel, mix
from parascribe.metrics.meteor.words import HASH_START, HASH_STEP, data_file

FORMAT_VERSION = 1
LONGEST_PHRASE = 7
_PARTS = ("keys", "bucket_starts", "starts", "targets")


class Paraphrases(NamedTuple):
    """Phrase p's paraphrases are targets[starts[p] : starts[p + 1]], in the file's order.

    Every beginning of a phrase is a phrase too, so a search can stop at the first miss.
    """

    phrases: HashTable
    starts: np.ndarray
    targets: np.ndarray


@cache
def paraphrases() -> Paraphrases:
    folder = cache_folder() / f"meteor-v{FORMAT_VERSION}"
    try:
        return _load(folder)
    except (OSError, ValueError, EOFError):  # absent or damaged
        parts = _compile(data_file("data/paraphrase-en.gz"))
    try:
        for name, array in zip(_PARTS, parts, strict=True):
            with replacing(folder / f"{name}.npy") as partial, partial.open("wb") as file:
                np.save(file, array)
    except ParascribeError as error:
        log.warning("%s, so the table will be prepared again next time", error)
        return _table(*parts)
    return _load(folder)


def _load(folder: Path) -> Paraphrases:
    return _table(*(np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _PARTS))


def _table(*parts: np.ndarray) -> Paraphrases:
    keys, buckets, starts, targets = parts
    for part in parts:  # as when mapped, or the scorer would be compiled a second time
        part.flags.writeable = False
    return Paraphrases(
        HashTable(keys, buckets, 65 - (len(buckets) - 1).bit_length()), starts, targets
    )


def _compile(path: Path) -> tuple[np.ndarray, ...]:
    log.info("Preparing METEOR's paraphrase table and compiling the scorer (first use only)")
    pairs, phrases = [], []
    for chunk in _whole_entries(path):
        whole, beginnings = _hash_phrases(np.frombuffer(chunk, np.uint8))
        pairs.append(whole)
        phrases.append(_distinct(beginnings))
    table = hash_table(_distinct(np.concatenate(phrases)))
    ids = np.concatenate([find_all(table, part).astype(np.int32) for part in pairs])
    del pairs, phrases
    sources, targets = ids[::2], ids[1::2]
    starts = np.append(0, np.bincount(sources, minlength=len(table.keys)).cumsum())
    order = sources.argsort(kind="stable")
    return table.keys, table.bucket_starts, starts.astype(np.int32), targets[order]


def _distinct(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_counts=True)[0]  # with counts NumPy sorts, which is far faster


def _whole_entries(path: Path) -> Iterator[bytes]:
    """The file in chunks of whole entries. An entry is three lines."""
    with (
        path.open("rb") as packed,
        gzip.open(packed) as file,
        progress("Paraphrases (kB)", path.stat().st_size // 1000) as advance,
    ):
        done = 0
        while chunk := file.read(1 << 23):
            chunk += file.readline()
            chunk += b"".join(file.readline() for _ in range(-chunk.count(b"\n") % 3))
            yield chunk
            advance(packed.tell() // 1000 - done)
            done = packed.tell() // 1000


@kernel
def _hash_phrases(text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hash of each entry's phrase and paraphrase in turn, and of all their beginnings."""
    whole = np.empty(len(text) // 2, np.uint64)
    beginnings = np.empty(len(text) // 2, np.uint64)
    line = phrases = begun = 0
    word, phrase = HASH_START, np.uint64(0)
    for byte in text:
        if line % 3 == 0:  # a probability, which METEOR does not use
            line += byte == 10
        elif byte != 10 and byte != 32:
            word = (word ^ np.uint64(byte)) * HASH_STEP
        else:
            phrase = beginnings[begun] = mix(phrase, word)
            word, begun = HASH_START, begun + 1
            if byte == 10:
                whole[phrases] = phrase
                phrase, phrases, line = np.uint64(0), phrases + 1, line + 1
    return whole[:phrases].copy(), beginnings[:begun]

"""METEOR's 5.3 million paraphrases, and the few of them that some texts can use."""

import gzip
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from parascribe.core.progress import log, progress
from parascribe.metrics.hashing import (
    HASH_START,
    HASH_STEP,
    HashTable,
    distinct,
    find,
    find_all,
    hash_table,
    mix,
)
from parascribe.metrics.ids import Texts
from parascribe.metrics.meteor.data import Lists, cached_lists, data_file, grouped
from parascribe.metrics.native import kernel

LONGEST_PHRASE = 7
PHRASE, FIRST, SIZE = range(3)


class Phrased(NamedTuple):
    """Texts, with the table's phrases that are in them."""

    texts: Texts
    phrases: np.ndarray  # (P, 3): the phrase, its first word and its size; by start, then size
    starts: np.ndarray  # text t's are phrases[starts[t] : starts[t + 1]]


@cache
def paraphrase_table() -> Lists:
    """Every beginning of a phrase is a key too, so a search can stop at the first miss."""
    return cached_lists("", _compile)


def with_phrases(texts: Texts, hashes: np.ndarray) -> Phrased:
    """`hashes` are those of the lexicon's words."""
    room = np.empty((LONGEST_PHRASE * len(texts.ids), 3), np.int32)
    found = Phrased(texts, room, np.zeros_like(texts.starts))
    size = _find_phrases(found, hashes, paraphrase_table()[0])
    return found._replace(phrases=room[:size])


@kernel
def _find_phrases(found: Phrased, hashes: np.ndarray, table: HashTable) -> int:
    size, texts, phrases = 0, found.texts, found.phrases
    for text in range(len(texts.starts) - 1):
        start, end = texts.starts[text], texts.starts[text + 1]
        for first in range(start, end):
            key = np.uint64(0)
            for last in range(first, min(end, first + LONGEST_PHRASE)):
                key = mix(key, hashes[texts.ids[last]])
                phrase = find(table, key)
                if phrase < 0:
                    break
                phrases[size, PHRASE], phrases[size, FIRST] = phrase, first - start
                phrases[size, SIZE] = last - first + 1
                size += 1
        found.starts[text + 1] = size
    return size


def narrowed(ours: Phrased, theirs: Phrased) -> tuple[Phrased, Phrased, Texts, Texts]:
    """Both sides with their phrases renumbered from 0; then, by those numbers, each phrase's
    paraphrases that our side has, and those that theirs has. They keep the file's order."""
    table, starts, targets = paraphrase_table()
    sides = np.zeros(len(table.keys), np.uint8)
    sides[ours.phrases[:, PHRASE]] = 1
    sides[theirs.phrases[:, PHRASE]] |= 2
    present = np.flatnonzero(sides)
    numbers = np.empty(len(sides), np.int32)
    numbers[present] = np.arange(len(present))
    room = int((starts[present + 1] - starts[present]).sum()) + 1

    def renumbered(side: Phrased) -> Phrased:
        phrases = side.phrases.copy()
        phrases[:, PHRASE] = numbers[phrases[:, PHRASE]]
        return side._replace(phrases=phrases)

    def paraphrases(side: int) -> Texts:
        kept = Texts(np.empty(room, np.int32), np.zeros(len(present) + 1, np.int64))
        size = _keep(Texts(targets, starts), present, sides, side, kept)
        return Texts(numbers[kept.ids[:size]], kept.starts)

    return renumbered(ours), renumbered(theirs), paraphrases(1), paraphrases(2)


@kernel
def _keep(table: Texts, present: np.ndarray, sides: np.ndarray, side: int, kept: Texts) -> int:
    size = 0
    for number in range(len(present)):
        phrase = present[number]
        if sides[phrase] != side:  # so the other side has it
            for entry in range(table.starts[phrase], table.starts[phrase + 1]):
                kept.ids[size] = table.ids[entry]
                size += (sides[table.ids[entry]] & side) != 0
        kept.starts[number + 1] = size
    return size


def _compile() -> Lists:
    log.info("Preparing METEOR's paraphrase table and compiling the scorer (first use only)")
    pairs, phrases = [], []
    for chunk in _whole_entries(data_file("data/paraphrase-en.gz")):
        whole = np.empty(2 * chunk.count(b"\n") // 3, np.uint64)
        beginnings = np.empty(len(chunk), np.uint64)
        begun = _hash_phrases(np.frombuffer(chunk, np.uint8), whole, beginnings)
        pairs.append(whole)
        phrases.append(distinct(beginnings[:begun]))
    table = hash_table(np.concatenate(phrases))
    ids = np.concatenate([find_all(table, part) for part in pairs])
    del pairs, phrases
    return grouped(table, ids[::2], ids[1::2])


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
def _hash_phrases(text: np.ndarray, whole: np.ndarray, beginnings: np.ndarray) -> int:
    """The hash of each entry's phrase and paraphrase in turn, and of all their beginnings."""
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
    return begun

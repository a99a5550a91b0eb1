"""What METEOR knows about single words: stem, synonym sets, and whether it is a function word."""

import zipfile
from functools import cache
from typing import NamedTuple

import numpy as np

from parascribe.metrics.hashing import find_all, hash_table, hash_words
from parascribe.metrics.ids import Lexicon, Texts, starts_of
from parascribe.metrics.meteor.data import Lists, cached_lists, data_file, grouped
from parascribe.metrics.meteor.stems import stem

_SUFFIX_CHANGES = [
    change.split(">")
    for change in """
    s> ses>s xes>x zes>z ches>ch shes>sh men>man ies>y es>e es> ed>e ed> ing>e ing> er> est>
    er>e est>e
    """.split()
]
_SUFFIXES = tuple(old for old, _ in _SUFFIX_CHANGES)


class Words(NamedTuple):
    """Facts about each word of a lexicon, by its id."""

    hashes: np.ndarray  # as the paraphrase table hashes words
    stems: np.ndarray
    is_function: np.ndarray
    synsets: Texts


def _lines(name: str) -> list[str]:
    with zipfile.ZipFile(data_file("meteor-1.5.jar")) as jar:
        return jar.read(name).decode().splitlines()


def _read_synsets() -> Lists:
    lines = _lines("synonym/english.synsets")
    synsets, hashes = Lexicon().encode(map(str.split, lines[1::2])), hash_words(lines[::2])
    table = hash_table(hashes)
    return grouped(table, find_all(table, hashes)[synsets.owners()], synsets.ids)


class _WordLists:
    def __init__(self) -> None:
        self.function_words = frozenset(" ".join(_lines("function/english.words")).split())
        self.lemmas, starts, synsets = cached_lists("synonym_", _read_synsets)
        self.synsets = Texts(synsets, starts)
        self.bases: dict[str, list[str]] = {}
        exceptions = _lines("synonym/english.exceptions")
        for base, forms in zip(exceptions[::2], exceptions[1::2], strict=True):
            for form in forms.split():
                self.bases.setdefault(form, []).append(base)

    def synsets_of(self, words: list[str]) -> Texts:
        """A word's own, and those of its listed bases, or else of its first regular base."""
        guesses = [[] if word in self.bases else _regular_bases(word) for word in words]
        known = iter((self._find([base for own in guesses for base in own]) >= 0).tolist())
        forms = [
            [word, *self.bases.get(word, ()), *[base for base in own if next(known)][:1]]
            for word, own in zip(words, guesses, strict=True)
        ]
        lemmas = self._find([form for own in forms for form in own])
        bounds = np.append(0, (lemmas >= 0).cumsum())[starts_of(map(len, forms))]
        return self.synsets.take(lemmas[lemmas >= 0]).joined(bounds)

    def _find(self, words: list[str]) -> np.ndarray:
        return find_all(self.lemmas, hash_words(words))


def _regular_bases(word: str) -> list[str]:
    if len(word) <= 2 or word.endswith("ss") or not word.endswith(_SUFFIXES):
        return []
    return [word.removesuffix(old) + new for old, new in _SUFFIX_CHANGES if word.endswith(old)]


_word_lists = cache(_WordLists)


class WordTable:
    """Keeps the facts up to date as a lexicon grows."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon, self._stem_ids = lexicon, Lexicon()
        none = np.empty(0, np.int32)
        self._words = Words(none.astype(np.uint64), none, none, Texts(none, starts_of([])))

    def current(self) -> Words:
        old = self._words
        if new := self._lexicon.words[len(old.hashes) :]:
            lists = _word_lists()
            stems = np.array([self._stem_ids[stem(word)] for word in new], np.int32)
            self._words = Words(
                np.append(old.hashes, hash_words(new)),
                np.append(old.stems, stems),
                np.append(old.is_function, [word in lists.function_words for word in new]),
                old.synsets.followed_by(lists.synsets_of(new)),
            )
        return self._words

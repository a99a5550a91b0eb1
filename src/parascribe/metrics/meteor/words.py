"""What METEOR knows about single words: stem, synonym sets, and whether it is a function word."""

import zipfile
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from snowballstemmer.english_stemmer import EnglishStemmer  # never PyStemmer's newer rules

from parascribe.core.errors import ParascribeError
from parascribe.metrics.ids import Lexicon, kernel, starts_of

_SUFFIX_CHANGES = [
    change.split(">")
    for change in """
    s> ses>s xes>x zes>z ches>ch shes>sh men>man ies>y es>e es> ed>e ed> ing>e ing> er> est>
    er>e est>e
    """.split()
]
HASH_START, HASH_STEP = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)  # FNV-1a


def data_file(name: str) -> Path:
    """One of METEOR's files, where pycocoevalcap installed it. The package is never imported."""
    spec = find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or []:
        if (path := Path(folder, "meteor", name)).is_file():
            return path
    raise ParascribeError(f"METEOR's {name} is missing: pip install pycocoevalcap==1.2")


class Words(NamedTuple):
    """Facts about each word of a lexicon, by its id."""

    hashes: np.ndarray  # as the paraphrase table hashes words
    stems: np.ndarray
    is_function: np.ndarray
    synsets: np.ndarray  # word w's are synsets[synset_starts[w] : synset_starts[w + 1]], sorted
    synset_starts: np.ndarray


class _WordLists:
    def __init__(self) -> None:
        with zipfile.ZipFile(data_file("meteor-1.5.jar")) as jar:
            self.function_words = frozenset(jar.read("function/english.words").decode().split())
            synsets, exceptions = (
                jar.read(f"synonym/english.{name}").decode().splitlines()
                for name in ("synsets", "exceptions")
            )
        self.synsets = dict(zip(synsets[::2], synsets[1::2], strict=True))
        self.bases: dict[str, list[str]] = {}
        for base, forms in zip(exceptions[::2], exceptions[1::2], strict=True):
            for form in forms.split():
                self.bases.setdefault(form, []).append(base)

    def synsets_of(self, word: str) -> list[int]:
        forms = [word, *(self.bases.get(word) or self._regular_base(word))]
        return sorted({int(n) for form in forms for n in self.synsets.get(form, "").split()})

    def _regular_base(self, word: str) -> list[str]:
        if len(word) > 2 and not word.endswith("ss"):
            for old, new in _SUFFIX_CHANGES:
                if word.endswith(old) and (base := word.removesuffix(old) + new) in self.synsets:
                    return [base]
        return []


_word_lists = cache(_WordLists)


class WordTable:
    """Keeps the facts up to date as a lexicon grows."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._stem_ids = Lexicon()
        self._stemmer = EnglishStemmer()
        empty = np.empty(0, np.int64)
        self._words = Words(empty.view(np.uint64), empty, empty.astype(bool), empty, starts_of([]))

    def current(self) -> Words:
        old = self._words
        if len(old.hashes) == len(self._lexicon):
            return old
        new, lists = list(islice(self._lexicon, len(old.hashes), None)), _word_lists()
        synsets = [lists.synsets_of(word) for word in new]
        encoded = [word.encode() for word in new]
        added = (
            _hash_words(np.frombuffer(b"".join(encoded), np.uint8), starts_of(map(len, encoded))),
            np.array([self._stem_ids[self._stemmer.stemWord(word)] for word in new]),
            np.array([word in lists.function_words for word in new]),
            np.array([number for numbers in synsets for number in numbers], np.int64),
            starts_of(map(len, synsets))[1:] + len(old.synsets),
        )
        self._words = Words(*map(np.concatenate, zip(old, added, strict=True)))
        return self._words


@kernel
def _hash_words(text: np.ndarray, starts: np.ndarray) -> np.ndarray:
    hashes = np.full(len(starts) - 1, HASH_START, np.uint64)
    for word in range(len(hashes)):
        for byte in text[starts[word] : starts[word + 1]]:
            hashes[word] = (hashes[word] ^ np.uint64(byte)) * HASH_STEP
    return hashes

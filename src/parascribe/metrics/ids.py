"""Texts as arrays of integer ids, so that Python handles each distinct word only once."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from parascribe.core.streams import batched
from parascribe.metrics.native import kernel


class Texts(NamedTuple):
    ids: np.ndarray  # every text's words, one text after another
    starts: np.ndarray  # (texts + 1,)

    def owners(self) -> np.ndarray:
        """For each word, the number of its text."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def take(self, chosen: np.ndarray) -> "Texts":
        starts = np.append(0, np.diff(self.starts)[chosen].cumsum())
        taken = Texts(np.empty(starts[-1], self.ids.dtype), starts)
        _copy(self.ids, self.starts[chosen].astype(np.int64, copy=False), taken)
        return taken

    def joined(self, bounds: np.ndarray) -> "Texts":
        """One text for each run of them, from bounds[i] to bounds[i + 1]."""
        return Texts(self.ids, self.starts[bounds])

    def followed_by(self, other: "Texts") -> "Texts":
        starts = np.append(self.starts, other.starts[1:] + len(self.ids))
        return Texts(np.append(self.ids, other.ids), starts)


@kernel
def _copy(ids: np.ndarray, firsts: np.ndarray, taken: Texts) -> int:
    for text in range(len(firsts)):
        for place in range(taken.starts[text + 1] - taken.starts[text]):
            taken.ids[taken.starts[text] + place] = ids[firsts[text] + place]
    return 0


class Lexicon(dict[str, int]):
    """Numbers each word as it is first seen."""

    def __init__(self) -> None:
        self.words: list[str] = []

    def __missing__(self, word: str) -> int:
        self[word] = number = len(self)
        self.words.append(word)
        return number

    def encode(self, texts: Iterable[Sequence[str]]) -> Texts:
        sizes: list[int] = []
        ids = [np.empty(0, np.int32)]
        for batch in batched(texts, 256):
            sizes += map(len, batch)
            ids.append(np.fromiter(map(self.__getitem__, chain.from_iterable(batch)), np.int32))
        return Texts(np.concatenate(ids), starts_of(sizes))

    def encode_by_word(
        self,
        texts: Texts,
        words: Sequence[str],
        alone: Callable[[str], Sequence[str] | None],
        whole: Callable[[int], Sequence[str]] = lambda _: (),
    ) -> Texts:
        """Encode `texts`, whose ids index `words`, with each word rewritten as `alone(word)`.

        That is None where the neighbours matter, and then text i is rewritten as `whole(i)`.
        """
        used = np.bincount(texts.ids) > 0
        rewritten = [alone(words[word]) for word in np.flatnonzero(used).tolist()]
        ids = texts.ids if used.all() else (used.cumsum() - 1)[texts.ids]
        encoded = self.encode(each or () for each in rewritten).take(ids).joined(texts.starts)
        doubts = np.flatnonzero(np.array([each is None for each in rewritten], bool)[ids])
        if not len(doubts):
            return encoded
        again = np.flatnonzero(np.bincount(texts.starts.searchsorted(doubts, "right") - 1))
        order = np.arange(len(texts.starts) - 1)
        order[again] = len(order) + np.arange(len(again))
        return encoded.followed_by(self.encode(map(whole, again.tolist()))).take(order)


def starts_of(sizes: Iterable[int]) -> np.ndarray:
    return np.fromiter(chain([0], sizes), np.int64).cumsum()

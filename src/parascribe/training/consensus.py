"""Choosing a varied few sentences from many, by how much the others agree with them."""

from collections.abc import Sequence

import numpy as np

from parascribe.data.tokenizer import FIRST_WORD, Tokenizer

ORDERS = 3
REPEATED_WORDS = 0.3  # the cost of saying nothing new at all
REPEATED_TRIGRAM = 0.2


class Consensus:
    """A voter is the paragraph that a sentence came from. An n-gram is worth the share of the
    other voters that use it, until a chosen sentence has used it too."""

    def __init__(
        self, sentences: Sequence[Sequence[int]], voters: Sequence[int], tokenizer: Tokenizer
    ) -> None:
        numbers: dict[tuple[int, ...], int] = {}
        rows, columns = [], []
        for row, sentence in enumerate(sentences):
            words = [token for token in sentence if token >= FIRST_WORD]
            # As a single word, "zebras" is "zebra".
            grams = {(tokenizer.forms[word][0] or word,) for word in words}
            for order in range(2, ORDERS + 1):
                grams.update(zip(*(words[start:] for start in range(order)), strict=False))
            rows += [row] * len(grams)
            columns += [numbers.setdefault(gram, len(numbers)) for gram in grams]
        self._rows, self._grams = np.array(rows, np.int64), np.array(columns, np.int64)
        self._sizes = np.array([len(sentence) for sentence in sentences])
        votes = np.zeros((max(voters) + 1, len(numbers)), bool)
        votes[np.array(voters)[self._rows], self._grams] = True
        orders, firsts = (
            np.array([(len(gram), gram[0]) for gram in numbers], np.int64).reshape(-1, 2).T
        )
        self._is_trigram = orders == 3
        self._is_content = (orders == 1) & np.array([tokenizer.is_content[i] for i in firsts], bool)
        self._worth = (votes.sum(0) - 1) / max(1, len(votes) - 1) / ORDERS
        self._contents = self._total(self._is_content).clip(1)
        self._used = np.zeros(len(numbers), bool)

    def gains(self) -> np.ndarray:
        """What each sentence would add to those taken so far."""
        return (
            self._total(self._worth * ~self._used) / self._sizes
            - REPEATED_WORDS * self._total(self._used & self._is_content) / self._contents
            - REPEATED_TRIGRAM * self._total(self._used & self._is_trigram)
        )

    def take(self, sentence: int) -> None:
        self._used[self._grams[self._rows == sentence]] = True

    def _total(self, per_gram: np.ndarray) -> np.ndarray:
        return np.bincount(self._rows, per_gram[self._grams], len(self._sizes))

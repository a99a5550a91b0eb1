"""The baseline that never looks: one paragraph, composed to score well whatever the picture."""

from collections.abc import Sequence

import numpy as np

from parascribe.data.text import join_captions, split_sentences
from parascribe.metrics.bleu import bleu
from parascribe.metrics.hashing import distinct, find_all, hash_table
from parascribe.metrics.ids import Lexicon, Texts, starts_of
from parascribe.metrics.ngrams import ORDERS, Ngrams
from parascribe.metrics.prepared import Prepared

MOST_CHARACTERS = 80_000  # of the texts that it is composed from
MOST_SENTENCES = 40
_MOST_USES = 16  # of one n-gram that still earn anything


class ConstantParagraph:
    """Those sentences of the items' texts that together promise the best mean of BLEU-1 to 4.

    A sentence gets no credit for matching the item that it came from.
    """

    def __init__(self, items: Sequence[Sequence[str]]) -> None:
        step = sum(len(text) for texts in items for text in texts) // MOST_CHARACTERS + 1
        sample = sorted(range(len(items)), key=lambda item: tuple(items[item]))[::step]
        texts = [(item, text) for item in sample for text in items[item]]
        # The first is empty, for a place that is better left so.
        sentences = [(-1, ""), *((item, s) for item, text in texts for s in split_sentences(text))]
        self._sources, self._sentences = (
            np.array([i for i, _ in sentences]),
            [s for _, s in sentences],
        )
        both = Prepared([text for _, text in texts + sentences], Lexicon(), Lexicon(), False).ngrams
        grams = find_all(hash_table(both.keys), both.keys)
        bounds = starts_of(len(items[item]) for item in sample)
        self._matches = _expected_matches(both, grams, bounds)
        self._reference_lengths = _closest_lengths(both.lengths[: len(texts)], bounds)
        self._lengths = both.lengths[len(texts) :]
        runs = Texts(grams, both.starts).owners() - ORDERS * len(texts)
        useful = (runs >= 0) & (self._matches[grams, 1] > 0)
        self._grams, self._counts, self._runs = grams[useful], both.counts[useful], runs[useful]
        self._starts = self._runs.searchsorted(ORDERS * np.arange(len(sentences) + 1))
        self._chosen = self._compose()

    @property
    def text(self) -> str:
        return self._text(self._chosen)

    def stand_ins(self) -> dict[int, str]:
        """For each item that gave a sentence, the paragraph with others' in place of its own."""
        stand_ins = {}
        for item in set(self._sources[self._chosen].tolist()):
            chosen = [index for index in self._chosen if self._sources[index] != item]
            for _ in range(len(self._chosen) - len(chosen)):
                chosen.append(self._best_next(chosen, self._sources != item))
            stand_ins[item] = self._text(chosen)
        return stand_ins

    def _text(self, chosen: list[int]) -> str:
        return join_captions([self._sentences[index] for index in chosen])

    def _compose(self) -> list[int]:
        """The most precise sentences up to the usual length; then each is tried against all."""
        chosen: list[int] = []
        while len(chosen) < min(MOST_SENTENCES, self._lengths.astype(bool).sum()):
            if chosen and (length := self._lengths[chosen].sum()) >= self._reference_length(length):
                break
            chosen.append(self._best_next(chosen, self._lengths > 0, brevity=False))
        for _ in range(2):
            for place in range(len(chosen)):
                chosen[place] = self._best_next(chosen[:place] + chosen[place + 1 :], True)
        return [index for index in chosen if index]

    def _reference_length(self, length: np.ndarray) -> np.ndarray:
        return np.interp(length, *self._reference_lengths)

    def _best_next(
        self, chosen: list[int], allowed: np.ndarray | bool, brevity: bool = True
    ) -> int:
        uses, sofar = np.zeros(len(self._matches), np.int64), np.zeros(ORDERS)

        def gains(part: slice) -> np.ndarray:
            grams = self._grams[part]
            before = uses[grams]
            after = np.minimum(before + self._counts[part], _MOST_USES)
            return self._matches[grams, after] - self._matches[grams, before]

        for index in chosen:
            own = slice(self._starts[index], self._starts[index + 1])
            sofar += np.bincount(self._runs[own] % ORDERS, gains(own), ORDERS)
            uses[self._grams[own]] = np.minimum(
                uses[self._grams[own]] + self._counts[own], _MOST_USES
            )
        added = np.bincount(self._runs, gains(slice(None)), ORDERS * len(self._lengths))
        lengths = (self._lengths + self._lengths[chosen].sum())[:, None]
        guessed = (lengths - np.arange(ORDERS) * brevity).clip(1)
        wanted = self._reference_length(lengths) if brevity else lengths
        scores = bleu(
            np.hstack([sofar + added.reshape(-1, ORDERS), guessed, lengths, wanted])
        ).mean(1)
        scores[[index for index in chosen if index]] = -1
        return int(np.where(allowed, scores, -2).argmax())


def _expected_matches(ngrams: Ngrams, grams: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(n-grams, uses): the matches that an n-gram gets in an item, as often as it is used."""
    owners = Texts(grams, ngrams.starts[ORDERS * bounds]).owners()
    pairs, counts = grams[: len(owners)].astype(np.int64) * len(bounds) + owners, ngrams.counts
    matches = np.zeros((grams.max(initial=0) + 1, _MOST_USES + 1), np.float32)
    for uses in range(1, _MOST_USES + 1):
        having = distinct(pairs[counts[: len(pairs)] >= uses]) // len(bounds)
        others = (np.bincount(having, minlength=len(matches)) - 1).clip(0)
        matches[:, uses] = matches[:, uses - 1] + others / max(1, len(bounds) - 2)
    return matches


def _closest_lengths(lengths: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some lengths of a paragraph, and for each the mean length of the items' closest texts."""
    tried = distinct(np.linspace(0, lengths.max(), 64).astype(np.int64))
    scale = lengths.max() + 1
    ranks = np.minimum.reduceat(abs(lengths - tried[:, None]) * scale + lengths, bounds[:-1], 1)
    return tried, (ranks % scale).mean(1)

"""Rules that adjust the next word's log-probabilities in place, each row by its own text."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from parascribe.data.vocabulary import BOS, EOS, FIRST_WORD, PAD, UNK, Vocabulary
from parascribe.decoding.options import DecodingOptions

NEVER_WRITTEN = [PAD, BOS, UNK]
# Finite, so that a row on which every word is ruled out still picks the least bad one.
RULED_OUT = -1e4


@dataclass
class Written:
    """Each row's text so far."""

    pictures: Tensor  # (rows,) which picture of the batch the row is about
    earlier: Tensor  # (rows, sentences, N) finished sentences, with at least one <pad> each
    current: Tensor  # (rows, t)

    def select(self, rows: Tensor) -> "Written":
        return Written(self.pictures[rows], self.earlier[rows], self.current[rows])

    def then(self, tokens: Tensor) -> "Written":
        return Written(self.pictures, self.earlier, torch.cat([self.current, tokens[:, None]], 1))


class Rule(Protocol):
    def __call__(self, scores: Tensor, written: Written) -> None: ...


class RealWords:
    """No special token is ever written, and a sentence begins with a word."""

    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        self.not_words = ~torch.tensor(vocabulary.counts_as_word, device=device)

    def __call__(self, scores: Tensor, written: Written) -> None:
        scores[:, NEVER_WRITTEN] = -torch.inf
        if written.current.shape[1] == 0:
            scores.masked_fill_(self.not_words, -torch.inf)


class TrigramPenalty:
    """Completing a trigram costs beta ln 2 for each time that the paragraph already has it."""

    def __init__(self, beta: float) -> None:
        self.cost = beta * math.log(2)

    def __call__(self, scores: Tensor, written: Written) -> None:
        if written.current.shape[1] < 2:
            return
        text = torch.cat([written.earlier.flatten(1), written.current], 1)
        follows = text[:, 2:]
        seen = (text[:, :-2] == text[:, -2:-1]) & (text[:, 1:-1] == text[:, -1:])
        scores.scatter_add_(1, follows, (seen & (follows >= FIRST_WORD)) * -self.cost)


class CleanEnding:
    """A sentence cannot stop on a word that the training text does not stop on."""

    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        self.cost = torch.tensor(vocabulary.dangles, device=device) * RULED_OUT

    def __call__(self, scores: Tensor, written: Written) -> None:
        if written.current.shape[1]:
            scores[:, EOS] += self.cost[written.current[:, -1]]


class NoEcho:
    """No content word comes twice in one sentence, in the singular or the plural."""

    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        keys = vocabulary.content_keys
        forms: dict[str | None, list[int]] = {}
        for index, key in enumerate(keys):
            forms.setdefault(key, []).append(index)
        forms[None] = [PAD]
        self.forms = torch.tensor([[forms[key][0], forms[key][-1]] for key in keys], device=device)

    def __call__(self, scores: Tensor, written: Written) -> None:
        used = self.forms[written.current].flatten(1)
        scores.scatter_add_(1, used, torch.full_like(used, RULED_OUT, dtype=scores.dtype))


class NoThirdTime:
    """A model stuck on one sentence may not end it again, so a paragraph can always grow."""

    def __call__(self, scores: Tensor, written: Written) -> None:
        length = written.current.shape[1]
        if written.earlier.shape[1] >= 2:
            same = (written.earlier[:, :, :length] == written.current[:, None]).all(-1)
            times = (same & (written.earlier[:, :, length] == EOS)).sum(1)
            scores[:, EOS] += (times >= 2) * RULED_OUT


def rules_for(options: DecodingOptions, vocabulary: Vocabulary, device: torch.device) -> list[Rule]:
    rules: list[Rule] = [RealWords(vocabulary, device)]
    if options.trigram_penalty:
        rules.append(TrigramPenalty(options.trigram_penalty))
    if options.clean_endings:
        rules.append(CleanEnding(vocabulary, device))
    if options.no_echo:
        rules.append(NoEcho(vocabulary, device))
    if options.distinct_sentences and (options.words or options.sentences):
        rules.append(NoThirdTime())
    return rules

"""Rules that adjust the next token's log-probabilities in place, each row by its own text."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.data.tokenizer import BOS, EOS, FIRST_WORD, PAD, UNK, Tokenizer
from parascribe.generation.options import DecodingOptions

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
    """No special token is ever written, and a sentence begins with a word. Where the network
    `may_end` its paragraph, <eos> can take the place of any sentence but the first."""

    def __init__(self, tokenizer: Tokenizer, device: torch.device, may_end: bool = False) -> None:
        self.never = torch.tensor([*NEVER_WRITTEN, *tokenizer.never_written], device=device)
        self.not_words = ~torch.tensor(tokenizer.begins_word, device=device)
        self.not_openers = self.not_words.clone()
        self.not_words[EOS] = not may_end

    def __call__(self, scores: Tensor, written: Written) -> None:
        scores[:, self.never] = -torch.inf
        if written.current.shape[1] == 0:
            is_first = not written.earlier.shape[1]
            scores.masked_fill_(self.not_openers if is_first else self.not_words, -torch.inf)


class MinP:
    """Sampling never takes a token whose odds against the likeliest are below `odds`."""

    def __init__(self, odds: float) -> None:
        self.margin = -math.log(odds)

    def __call__(self, scores: Tensor, written: Written) -> None:
        scores.masked_fill_(scores < scores.amax(-1, keepdim=True) - self.margin, -torch.inf)


class TrigramPenalty:
    """Completing a word trigram costs beta ln 2 for each time that the paragraph already has it."""

    def __init__(self, beta: float, tokenizer: Tokenizer, device: torch.device) -> None:
        self.begins = ~torch.tensor(tokenizer.continues_word, device=device)
        self.cost = self.begins * -beta * math.log(2)
        self.cost[:FIRST_WORD] = 0

    def __call__(self, scores: Tensor, written: Written) -> None:
        if written.current.shape[1] < 2:
            return
        text = torch.cat([written.earlier.flatten(1), written.current], 1)
        begun = self.begins[written.current].flip(1).cumsum(1)  # words, counted from the end
        spans = (begun < 2).sum(1, keepdim=True) + 1  # the tokens of the last two words
        seen = (begun[:, -1:] >= 2).repeat(1, text.shape[1])
        for back in range(1, min(int(spans.max()), begun.shape[1]) + 1):
            before = F.pad(text[:, :-back], (back, 0), value=PAD)
            seen &= (before == text[:, -back, None]) | (back > spans)
        scores.scatter_add_(1, text, seen * self.cost[text])


class CleanEnding:
    """A sentence cannot stop on a word that the training text does not stop on."""

    def __init__(self, tokenizer: Tokenizer, device: torch.device) -> None:
        self.cost = torch.tensor(tokenizer.dangles, device=device) * RULED_OUT
        self.ends = torch.tensor(tokenizer.ends_sentence, device=device).nonzero()[:, 0]

    def __call__(self, scores: Tensor, written: Written) -> None:
        if written.current.shape[1]:
            scores[:, self.ends] += self.cost[written.current[:, -1:]]


class NoEcho:
    """No content word comes twice in one sentence, in the singular or the plural."""

    def __init__(self, tokenizer: Tokenizer, device: torch.device) -> None:
        self.forms = torch.tensor(tokenizer.forms, device=device)

    def __call__(self, scores: Tensor, written: Written) -> None:
        used = self.forms[written.current].flatten(1)
        scores.scatter_add_(1, used, torch.full_like(used, RULED_OUT, dtype=scores.dtype))


class Forbidden:
    """The last token of a forbidden phrase cannot follow the rest of it."""

    def __init__(
        self, phrases: list[list[str]], tokenizer: Tokenizer, device: torch.device
    ) -> None:
        spelt = set().union(*map(tokenizer.spellings, phrases))
        self.words = [ids[0] for ids in spelt if len(ids) == 1]
        self.phrases = [torch.tensor(ids, device=device) for ids in spelt if len(ids) > 1]

    def __call__(self, scores: Tensor, written: Written) -> None:
        scores[:, self.words] += 10 * RULED_OUT
        for phrase in self.phrases:
            if written.current.shape[1] >= len(phrase) - 1:
                begun = (written.current[:, 1 - len(phrase) :] == phrase[:-1]).all(1)
                scores[:, phrase[-1]] += begun * 10 * RULED_OUT


class Opening:
    """The first sentence begins with the given tokens, whatever the other rules say."""

    def __init__(self, tokens: list[int]) -> None:
        self.tokens = tokens

    def __call__(self, scores: Tensor, written: Written) -> None:
        if not written.earlier.shape[1] and (place := written.current.shape[1]) < len(self.tokens):
            scores.fill_(-torch.inf)[:, self.tokens[place]] = 0


class Bias:
    """Each picture's own preference among the words: (pictures, C)."""

    def __init__(self, bias: Tensor) -> None:
        self.bias = bias

    def __call__(self, scores: Tensor, written: Written) -> None:
        scores += self.bias.index_select(0, written.pictures)


class NoThirdTime:
    """A model stuck on one sentence may not end it again, so a paragraph can always grow."""

    def __call__(self, scores: Tensor, written: Written) -> None:
        length = written.current.shape[1]
        if written.earlier.shape[1] >= 2:
            same = (written.earlier[:, :, :length] == written.current[:, None]).all(-1)
            times = (same & (written.earlier[:, :, length] == EOS)).sum(1)
            scores[:, EOS] += (times >= 2) * RULED_OUT


def rules_for(
    options: DecodingOptions, tokenizer: Tokenizer, device: torch.device, may_end: bool = False
) -> list[Rule]:
    rules: list[Rule] = [RealWords(tokenizer, device, may_end)]
    if options.trigram_penalty:
        rules.append(TrigramPenalty(options.trigram_penalty, tokenizer, device))
    if options.clean_endings:
        rules.append(CleanEnding(tokenizer, device))
    if options.no_echo:
        rules.append(NoEcho(tokenizer, device))
    if options.distinct_sentences and options.has_length:
        rules.append(NoThirdTime())
    if options.forbid:
        rules.append(Forbidden(options.forbidden, tokenizer, device))
    return rules

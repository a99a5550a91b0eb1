"""Drafting: many sentences about each picture, as text, for a verifier and a selector."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from parascribe.data.tokenizer import EOS, PAD, Tokenizer, Tokens
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.generation.rules import Rule
from parascribe.generation.sentences import Paths
from parascribe.models.batch import Regions, TextBatch


class Trace(NamedTuple):
    """How a sentence was drawn, which spares the model that drew it a second reading."""

    tokenizer: Tokenizer
    tokens: Tokens
    log_probabilities: list[float]  # of its tokens, in its likeliest draw


@dataclass
class Candidate:
    """A sentence that might go into a paragraph. Anyone's text can be one."""

    text: str
    place: int = 0  # where in a draft it came most often, from 0
    share: float = 1.0  # how often it was drawn, for each draft
    confidence: float = 0.0  # the chance that it is true, once a verifier has set it
    trace: Trace | None = field(default=None, repr=False, compare=False)

    def trace_in(self, tokenizer: Tokenizer) -> Trace | None:
        return self.trace if self.trace and self.trace.tokenizer is tokenizer else None

    def tokens(self, tokenizer: Tokenizer) -> Tokens:
        trace = self.trace_in(tokenizer)
        return trace.tokens if trace else (*tokenizer.encode(self.text), EOS)


def draft(
    sampler: Decoder,
    regions: Regions,
    seeds: Sequence[int],
    places: int,
    rules: Sequence[Rule] = (),
) -> list[list[Candidate]]:
    """Each picture's distinct, finished sentences, from `options.drafts` samples at each place."""
    options = sampler.options
    drawn: list[dict[Tokens, tuple[list[float], list[int]]]] = [{} for _ in seeds]

    def take(place: int, rows: list[int], paths: Paths) -> list[Tokens | None]:
        filled = paths.counts.nonzero()[:, 0]
        parts = filled, paths.tokens[filled], paths.log_probabilities[filled], paths.counts[filled]
        for sample, ids, logs, count in zip(*(part.tolist() for part in parts), strict=True):
            size, own = ids.index(PAD), drawn[sample // options.drafts]
            if ids[size - 1] == EOS:
                best, counts = own.setdefault(tuple(ids[:size]), (logs[:size], [0] * places))
                best[:], counts[place] = max(best, logs[:size], key=sum), count
        return [own[0] if place + 1 < places else None for own in paths.sentences(len(rows))]

    def candidate(tokens: Tokens, logs: list[float], counts: list[int]) -> Candidate:
        text, trace = sampler.text(tokens, counts[0] > 0), Trace(sampler.tokenizer, tokens, logs)
        return Candidate(text, counts.index(max(counts)), sum(counts) / options.drafts, trace=trace)

    def is_allowed(one: Candidate) -> bool:
        """Subwords can spell a forbidden word in ways that no rule foresaw."""
        return bool(options.opening and not one.place) or not options.forbids(one.text)

    sampler.run(regions, seeds, take, samples=options.drafts, rules=rules)
    found = [[candidate(tokens, *draws) for tokens, draws in own.items()] for own in drawn]
    return [list(filter(is_allowed, own)) for own in found] if options.forbid else found


@torch.no_grad()
def draft_once(decoder: Decoder, picture: Regions, length: Length, seed: int) -> list[Candidate]:
    """The distinct sentences of the one paragraph that `decoder` writes about one picture."""
    (sentences,) = decoder.write(picture, [length], [seed])
    text = TextBatch.of([sentences], picture.values.device)
    logs = decoder.network(picture, text).log_probabilities(text.targets)
    distinct = dict(zip(sentences, logs.split(text.words.sizes.tolist()), strict=True))
    return [
        Candidate(decoder.text(ids, not n), n, trace=Trace(decoder.tokenizer, ids, own.tolist()))
        for n, (ids, own) in enumerate(distinct.items())
    ]

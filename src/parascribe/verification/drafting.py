"""Verified decoding: draw many sentences from supported words, and keep a varied, likely few."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from parascribe.core.description import Sentence
from parascribe.data.text import count_words
from parascribe.data.vocabulary import EOS, PAD
from parascribe.generation.paragraphs import Decoder, Length, Tokens
from parascribe.generation.rules import RULED_OUT, Bias
from parascribe.models.batch import Regions, TextBatch
from parascribe.verification.checker import Checker
from parascribe.verification.selector import Candidates, Selector

TEMPERATURE = 0.7
SENTENCES_PER_DRAFT = 8
LONGEST_SENTENCE = 16
# The weight of a word's support, and the least with which it may be written.
GROUNDED, UNGROUNDED = (1.0, 0.2), (2.5, 0.45)  # a grounded network steers itself already
SCORED_TOGETHER = 2  # pictures, whose sentences then stay in a CPU's cache
EVEN_ODDS = 0.5  # at a length that was asked for, a less likely sentence is marked


@dataclass
class _Drawn:
    """One sentence, however often it was drawn."""

    log_probabilities: list[float]  # of its tokens, in its likeliest draw
    counts: list[int] = field(default_factory=lambda: [0] * SENTENCES_PER_DRAFT)  # at each place


class VerifiedDecoder:
    def __init__(self, plain: Decoder, checker: Checker) -> None:
        self.plain, self.checker, self.options = plain, checker, plain.options
        drawing = {
            "method": "sample",
            "temperature": TEMPERATURE,
            "trigram_penalty": 0,
            "words": 0,
            "sentences": 0,
            "distinct_sentences": False,
            "clean_endings": True,
            "max_sentence_tokens": LONGEST_SENTENCE + len(plain.opening),
        }
        options = self.options.model_copy(update=drawing)
        self.sampler = Decoder(plain.network, plain.vocabulary, options)
        is_colour = checker.verifier.is_colour.cpu().numpy()
        self.selector = Selector(plain.vocabulary, checker.discourse, is_colour)

    @torch.no_grad()
    def write(
        self, regions: Regions, lengths: Sequence[Length], seeds: Sequence[int]
    ) -> list[tuple[Sentence, ...]]:
        logits = self.checker.detector(regions)
        drawn = self._draw(regions, logits, seeds)
        unfamiliar = self.checker.verifier.is_unfamiliar(regions).tolist()
        paragraphs = []
        size = SCORED_TOGETHER if logits.is_cpu else len(drawn)
        for rows in torch.arange(len(drawn)).split(size):
            scored = self._candidates(regions[rows], logits[rows], [drawn[row] for row in rows])
            for row, found in zip(rows.tolist(), scored, strict=True):
                found.confidence *= not unfamiliar[row]
                paragraphs.append(self._paragraph(found, lengths[row]))
        for row, (paragraph, length) in enumerate(zip(paragraphs, lengths, strict=True)):
            if self.options.has_length and not _is_long_enough(paragraph, length):
                own, more = torch.tensor([row]), self._plainly(regions, row, length, seeds[row])
                (extra,) = self._candidates(regions[own], logits[own], [more])
                self._make_up(paragraph, extra, length)
        return list(map(tuple, paragraphs))

    def _draw(
        self, regions: Regions, logits: Tensor, seeds: Sequence[int]
    ) -> list[dict[Tokens, _Drawn]]:
        support, copies = self.checker.verifier.support(logits.sigmoid()), self.options.drafts
        weight, least = GROUNDED if self.checker.verifier.detector is None else UNGROUNDED
        bias = Bias(weight * support + RULED_OUT * (support < math.log(least)))
        drawn: list[dict[Tokens, _Drawn]] = [{} for _ in seeds]
        places = self.sampler.alternatives(regions, seeds, SENTENCES_PER_DRAFT, copies, bias)
        for place, paths in enumerate(places):
            rows = paths.counts.nonzero()[:, 0]
            parts = paths.tokens[rows], paths.log_probabilities[rows], paths.counts[rows]
            for row, ids, logs, count in zip(*(x.tolist() for x in (rows, *parts)), strict=True):
                size, own = ids.index(PAD), drawn[row // copies]
                if ids[size - 1] == EOS:
                    one = own.setdefault(tuple(ids[:size]), _Drawn(logs[:size]))
                    one.log_probabilities = max(one.log_probabilities, logs[:size], key=sum)
                    one.counts[place] = count
        for row, own in enumerate(drawn):
            if not own:  # a model that never ended a sentence
                own |= self._plainly(regions, row, Length(1, "sentences"), seeds[row])
        return drawn

    def _plainly(
        self, regions: Regions, row: int, length: Length, seed: int
    ) -> dict[Tokens, _Drawn]:
        own = regions[torch.tensor([row])]
        (sentences,) = self.plain.write(own, [length], [seed])
        text = TextBatch.of([sentences], own.values.device)
        logs = self.plain.network(own, text).log_probabilities(text.targets)
        parts = logs.split(text.words.sizes.tolist())
        return {s: _Drawn(part.tolist(), [1]) for s, part in zip(sentences, parts, strict=True)}

    def _candidates(
        self, regions: Regions, logits: Tensor, drawn: Sequence[dict[Tokens, _Drawn]]
    ) -> list[Candidates]:
        text = TextBatch.of(list(map(list, drawn)), logits.device)
        logs = [value for own in drawn for one in own.values() for value in one.log_probabilities]
        confidence, vectors = self.checker.confidence(
            regions, logits, text, logits.new_tensor(logs)
        )
        ends = np.cumsum(list(map(len, drawn)))[:-1]
        return [
            Candidates(
                list(own),
                np.array([one.counts.index(max(one.counts)) for one in own.values()]),
                np.array([sum(one.counts) for one in own.values()]) / self.options.drafts,
                np.array(list(map(self.plain.vocabulary.count_words, own))),
                *parts,
            )
            for own, *parts in zip(
                drawn,
                np.split(confidence.cpu().numpy(), ends),
                np.split(vectors.cpu().numpy(), ends),
                logits.sigmoid().cpu().numpy(),
                strict=True,
            )
        ]

    def _paragraph(self, found: Candidates, length: Length) -> list[Sentence]:
        least, asked = self.options.min_confidence, self.options.has_length
        drops = bool(least) and not asked
        # A lone, fairly likely opening, marked as doubtful, is more use than nothing.
        if drops and found.confidence.max() <= least / 3 * (not self.plain.opening):
            return []
        rows = self.selector.choose(found, length, least, drops)
        texts = self.sampler.texts([found.tokens[row] for row in rows])
        bar = max(least, EVEN_ODDS) if asked else least
        return [
            Sentence(text, round(value, 3), value < bar)
            for text, value in zip(texts, found.confidence[rows].tolist(), strict=True)
        ]

    def _make_up(self, paragraph: list[Sentence], found: Candidates, length: Length) -> None:
        """More was asked for than was drawn: the rest comes from plain decoding, marked."""
        said = {sentence.text for sentence in paragraph}
        texts = self.plain.texts(found.tokens)
        for text, value in zip(texts, found.confidence.tolist(), strict=True):
            if text not in said and not _is_long_enough(paragraph, length):
                paragraph.append(Sentence(text, round(value, 3), doubtful=True))


def _is_long_enough(sentences: Sequence[Sentence], length: Length) -> bool:
    return length.is_reached(len(sentences), sum(count_words(s.text) for s in sentences))

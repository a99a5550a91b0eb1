"""Verified decoding: draw many sentences from supported words, and keep a varied, likely few."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from parascribe.data.text import count_words
from parascribe.decoding.choosing import Candidates, Chooser
from parascribe.decoding.paragraphs import Decoder, Draft, Length, Tokens
from parascribe.decoding.rules import RULED_OUT, Bias
from parascribe.description import Sentence
from parascribe.models.batch import Regions, Text
from parascribe.models.checker import Checker

TEMPERATURE = 0.7
SENTENCES_PER_DRAFT = 8
LONGEST_SENTENCE = 16
LEAST_SUPPORT = 0.2  # a word with less is never written
SUPPORT_WEIGHT = 1.0
EVEN_ODDS = 0.5  # at a length that was asked for, a less likely sentence is marked


@dataclass
class _Drawn:
    """One sentence, however often it was drawn."""

    log_probabilities: Sequence[float]  # of its tokens, in its likeliest draw
    places: list[int]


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
        self.chooser = Chooser(plain.vocabulary, checker.habits, is_colour)

    @torch.no_grad()
    def write(
        self, regions: Regions, lengths: Sequence[Length], seeds: Sequence[int]
    ) -> list[tuple[Sentence, ...]]:
        logits, copies = self.checker.detector(regions), self.options.drafts
        support = self.checker.verifier.support(logits.sigmoid())
        bias = SUPPORT_WEIGHT * support + RULED_OUT * (support < math.log(LEAST_SUPPORT))
        full = [Length(SENTENCES_PER_DRAFT, "sentences")] * len(regions)
        drafts = self.sampler.draft(regions, full, seeds, copies, [Bias(bias)])
        groups = [drafts[start : start + copies] for start in range(0, len(drafts), copies)]
        unfamiliar = self.checker.verifier.is_unfamiliar(regions).tolist()
        paragraphs = []
        for row, found in enumerate(self._candidates(regions, logits, groups)):
            found.confidence *= not unfamiliar[row]
            paragraph = self._paragraph(found, lengths[row])
            if self.options.has_length and not _is_long_enough(paragraph, lengths[row]):
                own = torch.tensor([row])
                self._make_up(paragraph, regions[own], logits[own], lengths[row], seeds[row])
            paragraphs.append(tuple(paragraph))
        return paragraphs

    def _candidates(
        self, regions: Regions, logits: Tensor, groups: Sequence[Sequence[Draft]]
    ) -> list[Candidates]:
        drawn = list(map(_distinct, groups))
        text = Text.of(list(map(list, drawn)), logits.device)
        logs = [value for own in drawn for one in own.values() for value in one.log_probabilities]
        confidence, vectors = self.checker.judge(regions, logits, text, logits.new_tensor(logs))
        ends = np.cumsum(list(map(len, drawn)))[:-1]
        return [
            Candidates(
                list(own),
                np.array([np.mean(one.places) * bool(min(one.places)) for one in own.values()]),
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
        rows = self.chooser.choose(found, length, least, drops)
        texts = self.sampler.texts([found.tokens[row] for row in rows])
        bar = max(least, EVEN_ODDS) if asked else least
        return [
            Sentence(text, round(value, 3), value < bar)
            for text, value in zip(texts, found.confidence[rows].tolist(), strict=True)
        ]

    def _make_up(
        self, paragraph: list[Sentence], regions: Regions, logits: Tensor, length: Length, seed: int
    ) -> None:
        """More was asked for than was drawn: the rest comes from plain decoding, marked."""
        (draft,) = self.plain.draft(regions, [length], [seed])
        (found,) = self._candidates(regions, logits, [[draft]])
        said = {sentence.text for sentence in paragraph}
        texts = self.plain.texts(found.tokens)
        for text, value in zip(texts, found.confidence.tolist(), strict=True):
            if text not in said and not _is_long_enough(paragraph, length):
                paragraph.append(Sentence(text, round(value, 3), doubtful=True))


def _distinct(drafts: Sequence[Draft]) -> dict[Tokens, _Drawn]:
    drawn: dict[Tokens, _Drawn] = {}
    for draft in drafts:
        for place, (tokens, logs) in enumerate(
            zip(draft.kept, draft.log_probabilities, strict=True)
        ):
            one = drawn.setdefault(tokens, _Drawn(logs, []))
            one.log_probabilities = max(one.log_probabilities, logs, key=sum)
            one.places.append(place)
    return drawn


def _is_long_enough(sentences: Sequence[Sentence], length: Length) -> bool:
    return length.is_reached(len(sentences), sum(count_words(s.text) for s in sentences))

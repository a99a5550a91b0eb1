"""Verified decoding in three steps that pass text: draft many sentences, verify, and choose."""

import math
from collections.abc import Sequence

import torch

from parascribe.core.description import Sentence
from parascribe.data.text import count_words
from parascribe.generation.drafting import Candidate, draft, draft_once
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.generation.rules import RULED_OUT, Bias
from parascribe.models.detector import Detected
from parascribe.verification.checker import SENTENCES_PER_DRAFT, Checker, Verified
from parascribe.verification.selector import Selector

TEMPERATURE = 0.7
LONGEST_SENTENCE = 16
# The weight of a word's support, and the least with which it may be written.
GROUNDED, UNGROUNDED = (1.0, 0.2), (2.5, 0.45)  # a grounded network steers itself already


class VerifiedDecoder:
    def __init__(self, plain: Decoder, checker: Checker, selector: Selector) -> None:
        self.plain, self.checker, self.selector = plain, checker, selector
        self.options = plain.options
        drawing = {
            "method": "sample",
            "temperature": TEMPERATURE,
            "trigram_penalty": 0,
            "distinct_sentences": False,
            "clean_endings": True,
            "max_sentence_tokens": LONGEST_SENTENCE + len(plain.opening),
        }
        options = self.options.model_copy(update=drawing)
        self.sampler = Decoder(plain.network, plain.tokenizer, options)

    def write(
        self, seen: Detected, lengths: Sequence[Length], seeds: Sequence[int]
    ) -> list[tuple[Sentence, ...]]:
        paragraphs, unfamiliar = [], self.checker.verifier.is_unfamiliar(seen).tolist()
        for row, found in enumerate(self.checker.verify(seen, self.draft(seen, seeds))):
            for candidate in found.candidates if unfamiliar[row] else ():
                candidate.confidence = 0.0
            paragraph = self.choose(found, lengths[row])
            if self.options.has_length:
                self._make_up(paragraph, seen[torch.tensor([row])], lengths[row], seeds[row])
            paragraphs.append(tuple(paragraph))
        return paragraphs

    def draft(self, seen: Detected, seeds: Sequence[int]) -> list[list[Candidate]]:
        """Sentences made of the words that each picture supports."""
        weight, least = GROUNDED if self.checker.verifier.detector is None else UNGROUNDED
        bias = Bias(weight * seen.support + RULED_OUT * (seen.support < math.log(least)))
        drafts = draft(self.sampler, seen, seeds, SENTENCES_PER_DRAFT, [bias])
        one = Length(1, "sentences")  # for a model that never ended a sentence
        return [
            own or draft_once(self.plain, seen[torch.tensor([row])], one, seeds[row])
            for row, own in enumerate(drafts)
        ]

    def choose(self, found: Verified, length: Length) -> list[Sentence]:
        least, asked = self.options.min_confidence, self.options.has_length
        drops, best = bool(least) and not asked, max(c.confidence for c in found.candidates)
        # A lone, fairly likely opening, marked as doubtful, is more use than nothing.
        if drops and best <= least / 3 * (not self.plain.opening):
            return []
        return [
            Sentence(c.text, round(c.confidence, 3), c.confidence < least)
            for c in self.selector.choose(found, length, least, drops)
        ]

    def _make_up(
        self, paragraph: list[Sentence], seen: Detected, length: Length, seed: int
    ) -> None:
        """If more was asked for than was drawn, the rest comes from plain decoding, marked."""
        if _is_long_enough(paragraph, length):
            return
        (more,) = self.checker.verify(seen, [draft_once(self.plain, seen, length, seed)])
        said = {sentence.text for sentence in paragraph}
        for one in more.candidates:
            if one.text not in said and not _is_long_enough(paragraph, length):
                paragraph.append(Sentence(one.text, round(one.confidence, 3), doubtful=True))


def _is_long_enough(sentences: Sequence[Sentence], length: Length) -> bool:
    return length.is_reached(len(sentences), sum(count_words(s.text) for s in sentences))

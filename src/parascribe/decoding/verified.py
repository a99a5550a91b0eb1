"""Verified decoding: draw many sentences from supported words, and keep a varied, likely few."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from parascribe.data.text import count_words
from parascribe.decoding.consensus import Consensus
from parascribe.decoding.paragraphs import Decoder, Draft, Length, Tokens
from parascribe.decoding.rules import RULED_OUT, Alternatives, Bias, Rule
from parascribe.description import Sentence
from parascribe.models.batch import Regions, Text
from parascribe.models.verifier import Verifier

# Drawing.
TEMPERATURE = 0.7
SENTENCES_PER_DRAFT = 6
LONGEST_SENTENCE = 18
LEAST_SUPPORT = 0.45  # a word with less is never written
LEAST_COLOUR_CHANCE = 0.8  # most paragraphs say "white" of something, which is no evidence
SUPPORT_WEIGHT = 2.0
CHANCE_WEIGHT = 1.5
CLEAR_FAVOURITE = 0.5  # the share that one colour needs among all colours

# Choosing: what each is worth beside a sentence's agreement with the other drafts.
CONFIDENCE = 1.0
WORD_CHANCE = 0.7
PARAPHRASE = 3.0  # for each unit of cosine to a chosen sentence, past NEAR
NEAR = 0.7
OVERSHOOT = 0.02  # for each word past the length
WORTH_SAYING = -0.35
EVEN_ODDS = 0.5  # at a length that was asked for, a less likely sentence is marked


@dataclass
class _Candidates:
    """One picture's drawn sentences."""

    drafts: Sequence[Draft]
    tokens: list[Tokens]
    confidence: np.ndarray
    vectors: np.ndarray
    chances: np.ndarray  # (C,)
    unfamiliar: bool


class VerifiedDecoder:
    def __init__(self, plain: Decoder, verifier: Verifier, detector: nn.Module) -> None:
        self.detector = detector
        self.plain, self.verifier, self.options = plain, verifier, plain.options
        self.vocabulary = plain.vocabulary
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
        self.sampler = Decoder(
            plain.network, plain.vocabulary, self.options.model_copy(update=drawing)
        )
        self.asked = bool(self.options.words or self.options.sentences)

    @torch.no_grad()
    def write(
        self, regions: Regions, lengths: Sequence[Length], seeds: Sequence[int]
    ) -> list[tuple[Sentence, ...]]:
        paragraphs = list(map(self._choose, self._draw(regions, seeds), lengths))
        for row, (paragraph, length) in enumerate(zip(paragraphs, lengths, strict=True)):
            if self.asked and not _is_long_enough(paragraph, length):
                paragraph += self._make_up(
                    regions[torch.tensor([row])], paragraph, length, seeds[row]
                )
        return list(map(tuple, paragraphs))

    def _draw(self, regions: Regions, seeds: Sequence[int]) -> list[_Candidates]:
        verifier, copies = self.verifier, self.options.drafts
        chances = self.detector(regions).sigmoid()
        support = verifier.support(chances)
        bias = (
            SUPPORT_WEIGHT * support
            + CHANCE_WEIGHT * chances
            + RULED_OUT * (support < math.log(LEAST_SUPPORT))
            + RULED_OUT * ((verifier.alternatives == 1) & (chances < LEAST_COLOUR_CHANCE))
        )
        rules: list[Rule] = [Bias(bias), Alternatives(verifier.alternatives, CLEAR_FAVOURITE)]
        lengths = [Length(SENTENCES_PER_DRAFT, "sentences")] * len(regions)
        drafts = self.sampler.draft(regions, lengths, seeds, copies, rules)
        groups = [drafts[start : start + copies] for start in range(0, len(drafts), copies)]
        tokens = [[sentence for draft in group for sentence in draft.kept] for group in groups]

        confidence, vectors = self._judge(regions, support, groups)

        def by_picture(values: Tensor) -> list[np.ndarray]:
            return [part.cpu().numpy() for part in values.split(list(map(len, tokens)))]

        parts = (
            by_picture(confidence),
            by_picture(vectors),
            chances.cpu().numpy(),
        )
        return list(
            map(_Candidates, groups, tokens, *parts, verifier.is_unfamiliar(regions).tolist())
        )

    def _judge(
        self, regions: Regions, support: Tensor, groups: Sequence[Sequence[Draft]]
    ) -> tuple[Tensor, Tensor]:
        tokens = [[sentence for draft in group for sentence in draft.kept] for group in groups]
        logs = [value for group in groups for draft in group for value in draft.log_probabilities]
        return self.verifier.judge(
            regions, support, Text.of(tokens, support.device), support.new_tensor(logs)
        )

    def _choose(self, found: _Candidates, length: Length) -> list[Sentence]:
        least = self.options.min_confidence
        drops = bool(least) and not self.asked
        if found.unfamiliar and drops:
            return []
        voters = [voter for voter, draft in enumerate(found.drafts) for _ in draft.kept]
        opens = np.array([place == 0 for draft in found.drafts for place in range(len(draft.kept))])
        texts = np.array(
            [text for draft in found.drafts for text in self.sampler.texts(draft.kept)]
        )
        words = np.array([count_words(text) for text in texts])
        confidence = found.confidence * (not found.unfamiliar)
        consensus = Consensus(found.tokens, voters, self.vocabulary, WORD_CHANCE * found.chances)
        merit = CONFIDENCE * found.confidence - 10 * (
            confidence < least
        )  # the doubtful come last, if at all
        nearest, chosen = np.zeros(len(texts)), list[Sentence]()
        while np.isfinite(merit).any() and not _is_long_enough(
            chosen, length, slack=0 if self.asked else 3
        ):
            gains = consensus.gains() + merit - PARAPHRASE * np.maximum(0, nearest - NEAR)
            if length.unit == "words":
                room = length.amount + 2 - sum(count_words(sentence.text) for sentence in chosen)
                gains -= OVERSHOOT * np.maximum(0, words - room)
            if not chosen:  # the main subject comes first
                gains += 100 * opens * (bool(self.plain.opening) | (confidence >= least / 2))
            elif self.plain.opening:
                gains -= 100 * opens
            best = int(gains.argmax())
            doubtful = bool(confidence[best] < (max(least, EVEN_ODDS) if self.asked else least))
            if drops and chosen and (doubtful or gains[best] < WORTH_SAYING):
                break
            # A lone, fairly likely sentence, marked as doubtful, is more use than none.
            if drops and confidence.max() < least / 3 and not self.plain.opening:
                break
            chosen.append(Sentence(str(texts[best]), round(float(confidence[best]), 3), doubtful))
            consensus.take(best)
            merit[texts == texts[best]] = -np.inf
            nearest = np.maximum(nearest, found.vectors @ found.vectors[best])
        return chosen

    def _make_up(
        self, regions: Regions, paragraph: list[Sentence], length: Length, seed: int
    ) -> list[Sentence]:
        """More was asked for than was drawn: the rest comes from plain decoding, marked."""
        (draft,) = self.plain.draft(regions, [length], [seed])
        support = self.verifier.support(self.detector(regions).sigmoid())
        confidence, _ = self._judge(regions, support, [[draft]])
        said, more = {sentence.text for sentence in paragraph}, list[Sentence]()
        for sentence, value in zip(self.plain.texts(draft.kept), confidence.tolist(), strict=True):
            if sentence not in said and not _is_long_enough(paragraph + more, length):
                more.append(Sentence(sentence, round(value, 3), doubtful=True))
        return more


def _is_long_enough(sentences: Sequence[Sentence], length: Length, slack: int = 0) -> bool:
    if length.unit == "sentences":
        return len(sentences) >= length.amount
    return bool(sentences) and sum(count_words(s.text) for s in sentences) >= length.amount - slack

"""Verified decoding: draw many sentences from supported words, and keep a varied, likely few."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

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
LEAST_SUPPORT = 0.4  # a word with less is never written
SUPPORT_WEIGHT = 1.2
CHANCE_WEIGHT = 1.0
CLEAR_FAVOURITE = 0.6  # the share that one colour needs among all colours

# Choosing: what each is worth beside a sentence's agreement with the other drafts.
WORD_CHANCE = 0.5
CONFIDENCE = 0.2
FLUENCY = 0.15
WEAKEST_WORD = 0.1
UNHEARD = (0.15, 0.05, 0.15, 0.05)  # for each new phrase, by kind
GUESS = 0.1  # for each colour, number and the like
PARAPHRASE = 1.0  # for each unit of cosine to a chosen sentence, past NEAR
NEAR = 0.6
OVERSHOOT = 0.02  # for each word past the length
WORTH_SAYING = -0.3


@dataclass
class _Candidates:
    """One picture's drawn sentences."""

    drafts: Sequence[Draft]
    tokens: list[Tokens]
    confidence: np.ndarray
    merit: np.ndarray
    vectors: np.ndarray
    chances: np.ndarray  # (C,)
    unfamiliar: bool


class VerifiedDecoder:
    def __init__(self, plain: Decoder, verifier: Verifier) -> None:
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
        chances = verifier.mentions(regions).sigmoid()
        support = verifier.support(chances)
        bias = (
            SUPPORT_WEIGHT * support
            + CHANCE_WEIGHT * chances
            + RULED_OUT * (support < math.log(LEAST_SUPPORT))
        )
        rules: list[Rule] = [Bias(bias), Alternatives(verifier.alternatives, CLEAR_FAVOURITE)]
        lengths = [Length(SENTENCES_PER_DRAFT, "sentences")] * len(regions)
        drafts = self.sampler.draft(regions, lengths, seeds, copies, rules)
        groups = [drafts[start : start + copies] for start in range(0, len(drafts), copies)]
        tokens = [[sentence for draft in group for sentence in draft.kept] for group in groups]

        text = Text.of(tokens, regions.values.device)
        vectors = verifier.reader(text)
        clues = verifier.clues(regions, support, text, vectors)
        confidence = verifier.confidence(clues)
        merit = (
            CONFIDENCE * confidence
            + FLUENCY
            * confidence.new_tensor([value for draft in drafts for value in draft.fluency])
            + WEAKEST_WORD * clues[:, 2]
            - verifier.phrases.unheard(text) @ confidence.new_tensor(UNHEARD)
            - GUESS * text.words.sum((verifier.alternatives[text.targets] > 0).float())
        )

        def by_picture(values: Tensor) -> list[np.ndarray]:
            return [part.cpu().numpy() for part in values.split(list(map(len, tokens)))]

        parts = (
            by_picture(confidence),
            by_picture(merit),
            by_picture(vectors),
            chances.cpu().numpy(),
        )
        return list(
            map(_Candidates, groups, tokens, *parts, verifier.is_unfamiliar(regions).tolist())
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
        merit = found.merit - 10 * (confidence < least)  # the doubtful come last, if at all
        nearest, chosen = np.zeros(len(texts)), list[Sentence]()
        while np.isfinite(merit).any() and not _is_long_enough(
            chosen, length, slack=0 if self.asked else 3
        ):
            gains = consensus.gains() + merit - PARAPHRASE * np.maximum(0, nearest - NEAR)
            if length.unit == "words":
                room = length.amount + 2 - sum(count_words(sentence.text) for sentence in chosen)
                gains -= OVERSHOOT * np.maximum(0, words - room)
            if not chosen:  # the main subject comes first
                gains += opens * (100 if self.plain.opening else 1)
            elif self.plain.opening:
                gains -= 100 * opens
            best = int(gains.argmax())
            doubtful = bool(least) and bool(
                confidence[best] < least or (chosen and gains[best] < WORTH_SAYING)
            )
            if doubtful and drops and (chosen or not self.plain.opening):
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
        (tokens,) = self.plain.write(regions, [length], [seed])
        support = self.verifier.support(self.verifier.mentions(regions).sigmoid())
        text = Text.of([tokens], regions.values.device)
        confidence = self.verifier.confidence(
            self.verifier.clues(regions, support, text, self.verifier.reader(text))
        )
        said, more = {sentence.text for sentence in paragraph}, list[Sentence]()
        for sentence, value in zip(self.plain.texts(tokens), confidence.tolist(), strict=True):
            if sentence not in said and not _is_long_enough(paragraph + more, length):
                more.append(Sentence(sentence, round(value, 3), doubtful=True))
        return more


def _is_long_enough(sentences: Sequence[Sentence], length: Length, slack: int = 0) -> bool:
    if length.unit == "sentences":
        return len(sentences) >= length.amount
    return bool(sentences) and sum(count_words(s.text) for s in sentences) >= length.amount - slack

"""Writing paragraphs: sentence after sentence, until each is as long as it should be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from parascribe.core.errors import UsageError
from parascribe.data.text import detokenize, is_finished, split_sentences
from parascribe.data.vocabulary import EOS, PAD, Vocabulary
from parascribe.generation.options import DecodingOptions
from parascribe.generation.rules import Opening, Rule, Written, rules_for
from parascribe.generation.sentences import Paths, SentenceSearch
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.interface import ParagraphModel, select
from parascribe.models.length import Unit

Tokens = tuple[int, ...]  # a sentence, ending in <eos> unless it was cut off

MOST_FRUITLESS_TRIES = 12  # dropped sentences in a row, after which a paragraph stays short


@dataclass(frozen=True)
class Length:
    amount: int
    unit: Unit

    def is_reached(self, sentences: int, words: int) -> bool:
        return (words if self.unit == "words" else sentences) >= self.amount


@dataclass
class Draft:
    """One paragraph while it is written."""

    length: Length
    vocabulary: Vocabulary
    options: DecodingOptions
    kept: list[Tokens] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    last_tried: Tokens = ()
    words: int = 0
    fruitless: int = 0

    def offer(self, sentence: Tokens) -> None:
        self.last_tried = sentence
        self.fruitless += 1
        if self.options.clean_endings and sentence[-1] != EOS:
            return
        if self.options.distinct_sentences:
            if (text := self.vocabulary.decode(sentence)) in self.texts:
                return
            self.texts.add(text)
        self.kept.append(sentence)
        self.words += self.vocabulary.count_words(sentence)
        self.fruitless = 0

    def finish(self) -> None:
        """For a model that never ended a sentence: its last try, less any dangling words."""
        if not self.kept:
            sentence = self.last_tried
            while len(sentence) > 1 and self.vocabulary.dangles[sentence[-1]]:
                sentence = sentence[:-1]
            self.kept = [sentence]

    @property
    def done(self) -> bool:
        tries = MOST_FRUITLESS_TRIES * (4 if self.options.has_length else 1)
        return self.length.is_reached(len(self.kept), self.words) or self.fruitless >= tries


class Decoder:
    def __init__(
        self, network: ParagraphModel, vocabulary: Vocabulary, options: DecodingOptions
    ) -> None:
        self.network, self.vocabulary, self.options = network, vocabulary, options
        self.rules = rules_for(options, vocabulary, next(network.parameters()).device)
        # The model reads the last sentence of the opening; `texts` puts back the user's own words.
        self.opening = vocabulary.encode("".join(split_sentences(options.opening)[-1:]))
        if len(self.opening) >= options.max_sentence_tokens - 2:
            raise UsageError(
                f"the opening is too long: at most {options.max_sentence_tokens - 3} words"
            )
        if self.opening and is_finished(options.opening.strip()):
            self.opening.append(EOS)

    def texts(self, paragraph: Sequence[Tokens]) -> list[str]:
        texts = [self.vocabulary.decode(sentence) for sentence in paragraph]
        if self.opening and texts and list(paragraph[0][: len(self.opening)]) == self.opening:
            given = " ".join(self.options.opening.split())
            if self.opening[-1] != EOS:
                rest = [
                    self.vocabulary.tokens[i] for i in paragraph[0][len(self.opening) :] if i != EOS
                ]
                given = detokenize([given, *rest], self.vocabulary.full_stop)
            texts[0] = given
        return texts

    @torch.no_grad()
    def write(
        self, regions: Regions, lengths: Sequence[Length], seeds: Sequence[int], copies: int = 1
    ) -> list[list[Tokens]]:
        """`copies` paragraphs for each picture in turn. Each draws from its own seed alone."""
        device, cap = regions.values.device, self.options.max_sentence_tokens
        pictures = torch.arange(len(regions), device=device).repeat_interleave(copies)
        drafts = [Draft(lengths[i], self.vocabulary, self.options) for i in pictures.tolist()]
        search = SentenceSearch(self.network, [*self.rules, Opening(self.opening)], self.options)
        randoms = self._randoms(seeds)
        rows = torch.arange(len(drafts), device=device)
        earlier = pictures.new_zeros(len(rows), 0, cap + 1)
        with parametrize.cached():  # normalise ParaCNN's weights once, not at every word
            paragraph = select(self.network.start(regions), pictures)
            while len(rows):
                previous = TextBatch.of_padded(earlier[:, -1]) if earlier.shape[1] else None
                paragraph, sentence = self.network.next_sentence(paragraph, previous)
                written = Written(pictures[rows], earlier, rows.new_zeros(len(rows), 0))
                tokens = search.write(sentence, written, self._draws(randoms, copies, rows))
                going = []
                for place, (row, ids) in enumerate(
                    zip(rows.tolist(), tokens.tolist(), strict=True)
                ):
                    drafts[row].offer(tuple(ids[: ids.index(PAD)]))
                    if not drafts[row].done:
                        going.append(place)
                left = rows.new_tensor(going)
                rows, paragraph = rows[left], select(paragraph, left)
                earlier = torch.cat([earlier, tokens[:, None]], 1)[left]
        for draft in drafts:
            draft.finish()
        return [draft.kept for draft in drafts]

    @torch.no_grad()
    def alternatives(
        self, regions: Regions, seeds: Sequence[int], sentences: int, copies: int, rule: Rule
    ) -> Iterator[Paths]:
        """For each place in a paragraph, `copies` samples for each picture in turn. The commonest
        is what the next place follows."""
        rules = [*self.rules, rule, Opening(self.opening)]
        search, randoms = SentenceSearch(self.network, rules, self.options), self._randoms(seeds)
        rows = torch.arange(len(regions), device=regions.values.device)
        earlier = rows.new_zeros(len(rows), 0, self.options.max_sentence_tokens + 1)
        paragraph = self.network.start(regions)
        for place in range(sentences):
            previous = TextBatch.of_padded(earlier[:, -1]) if place else None
            paragraph, sentence = self.network.next_sentence(paragraph, previous)
            written = Written(rows, earlier, rows.new_zeros(len(rows), 0))
            yield (paths := search.paths(sentence, written, self._draws(randoms, 1, rows), copies))
            commonest = rows * copies + paths.counts.view(-1, copies).argmax(1)
            earlier = torch.cat([earlier, paths.tokens[commonest, None]], 1)

    def _randoms(self, seeds: Sequence[int]) -> list[np.random.Generator]:
        return [np.random.default_rng([self.options.seed, seed]) for seed in seeds]

    def _draws(
        self, randoms: list[np.random.Generator], copies: int, rows: Tensor
    ) -> Tensor | None:
        if self.options.method != "sample":
            return None
        shape = (copies, self.options.max_sentence_tokens)
        draws = np.concatenate([1 - random.random(shape, np.float32) for random in randoms])
        return torch.from_numpy(draws).to(rows.device)[rows]  # in (0, 1]

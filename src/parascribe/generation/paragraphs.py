"""Writing paragraphs: sentence after sentence, until each is as long as it should be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from parascribe.core.errors import UsageError
from parascribe.data.text import is_finished, split_sentences
from parascribe.data.tokenizer import EOS, PAD, Tokenizer, Tokens
from parascribe.generation.options import DecodingOptions
from parascribe.generation.rules import Opening, Rule, Written, rules_for
from parascribe.generation.sentences import Paths, SentenceSearch
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.interface import ParagraphModel, select
from parascribe.models.length import Unit

MOST_FRUITLESS_TRIES = 12  # dropped sentences in a row, after which a paragraph stays short


@dataclass(frozen=True)
class Length:
    amount: int
    unit: Unit

    def is_reached(self, sentences: int, words: int) -> bool:
        return (words if self.unit == "words" else sentences) >= self.amount


@dataclass
class _Paragraph:
    """One paragraph while it is written."""

    length: Length
    tokenizer: Tokenizer
    options: DecodingOptions
    kept: list[Tokens] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    last_tried: Tokens = ()
    words: int = 0
    fruitless: int = 0

    def offer(self, sentence: Tokens) -> Tokens | None:
        """Returns the sentence again, kept or not, unless the paragraph is now done."""
        if sentence == (EOS,):  # the network's own end
            return None
        self._keep(sentence)
        return None if self.done else sentence

    def _keep(self, sentence: Tokens) -> None:
        self.last_tried = sentence
        self.fruitless += 1
        if self.options.clean_endings and sentence[-1] != EOS:
            return
        if self.options.distinct_sentences:
            if (text := self.tokenizer.decode(sentence)) in self.texts:
                return
            self.texts.add(text)
        checked = self.options.forbid and (self.kept or not self.options.opening)
        if checked and self.options.forbids(self.tokenizer.decode(sentence)):
            return  # subwords can spell a word in ways that no rule foresaw
        self.kept.append(sentence)
        self.words += self.tokenizer.count_words(sentence)
        self.fruitless = 0

    def finished(self) -> list[Tokens]:
        """For a model that never ended a sentence: its last try, less any dangling words."""
        sentence = self.last_tried
        while len(sentence) > 1 and self.tokenizer.dangles[sentence[-1]]:
            sentence = sentence[:-1]
        return self.kept or [sentence]

    @property
    def done(self) -> bool:
        tries = MOST_FRUITLESS_TRIES * (4 if self.options.has_length else 1)
        return self.length.is_reached(len(self.kept), self.words) or self.fruitless >= tries


class Decoder:
    def __init__(
        self, network: ParagraphModel, tokenizer: Tokenizer, options: DecodingOptions
    ) -> None:
        self.network, self.tokenizer, self.options = network, tokenizer, options
        device = next(network.parameters()).device
        may_end = network.ends_paragraphs and not options.has_length
        self.rules = rules_for(options, tokenizer, device, may_end)
        # The model reads the last sentence of the opening; `text` puts back the user's own words.
        self.opening = [
            i for s in split_sentences(options.opening)[-1:] for i in tokenizer.encode(s)
        ]
        if len(self.opening) >= options.max_sentence_tokens - 2:
            raise UsageError(
                f"the opening is too long: at most {options.max_sentence_tokens - 3} words"
            )
        if self.opening and is_finished(options.opening.strip()):
            self.opening.append(EOS)

    def text(self, sentence: Tokens, opens: bool) -> str:
        if not (opens and self.opening and list(sentence[: len(self.opening)]) == self.opening):
            return self.tokenizer.decode(sentence)
        given, rest = " ".join(self.options.opening.split()), sentence[len(self.opening) :]
        return given if self.opening[-1] == EOS else self.tokenizer.decode(rest, given)

    def write(
        self, regions: Regions, lengths: Sequence[Length], seeds: Sequence[int], copies: int = 1
    ) -> list[list[Tokens]]:
        """`copies` paragraphs for each picture in turn. Each draws from its own seed alone."""
        growing = [
            _Paragraph(n, self.tokenizer, self.options) for n in lengths for _ in range(copies)
        ]

        def take(place: int, rows: list[int], paths: Paths) -> list[Tokens | None]:
            sentences = [own[0] for own in paths.sentences(len(rows))]
            return [growing[row].offer(ids) for row, ids in zip(rows, sentences, strict=True)]

        self.run(regions, seeds, take, copies)
        return [paragraph.finished() for paragraph in growing]

    @torch.no_grad()
    def run(
        self,
        regions: Regions,
        seeds: Sequence[int],
        take: Callable[[int, list[int], Paths], list[Tokens | None]],
        copies: int = 1,
        samples: int = 1,
        rules: Sequence[Rule] = (),
        greedy_alone: bool = False,
    ) -> None:
        """The sentence loop, over `copies` rows for each picture. At each place in the paragraph
        `take` gets the rows still going and `samples` sentences for each, and gives the
        sentence that each row goes on from, or None where it ends."""
        rules = [*self.rules, *rules, Opening(self.opening)]
        search = SentenceSearch(self.network, rules, self.options, greedy_alone)
        randoms = [np.random.default_rng([self.options.seed, seed]) for seed in seeds]
        rows = torch.arange(len(regions) * copies, device=regions.values.device)
        width = self.options.max_sentence_tokens + 1
        earlier = rows.new_zeros(len(rows), 0, width)
        with parametrize.cached():  # normalise ParaCNN's weights once, not at every word
            paragraph = self.network.start(regions)
            paragraph = select(paragraph, rows // copies) if copies > 1 else paragraph
            while len(rows):
                place = earlier.shape[1]
                previous = TextBatch.of_padded(earlier[:, -1]) if place else None
                paragraph, sentence = self.network.next_sentence(paragraph, previous)
                written = Written(rows // copies, earlier, rows.new_zeros(len(rows), 0))
                paths = search.write(sentence, written, self._draws(randoms, copies, rows), samples)
                follow = take(place, rows.tolist(), paths)
                padded = [[*(ids or ()), *[PAD] * width][:width] for ids in follow]
                earlier = torch.cat([earlier, rows.new_tensor(padded)[:, None]], 1)
                if None in follow:
                    left = rows.new_tensor([i for i, ids in enumerate(follow) if ids is not None])
                    rows, earlier, paragraph = rows[left], earlier[left], select(paragraph, left)

    def _draws(
        self, randoms: list[np.random.Generator], copies: int, rows: Tensor
    ) -> Tensor | None:
        if self.options.method != "sample":
            return None
        shape = (copies, self.options.max_sentence_tokens)
        draws = np.concatenate([1 - random.random(shape, np.float32) for random in randoms])
        return torch.from_numpy(draws).to(rows.device)[rows]  # in (0, 1]

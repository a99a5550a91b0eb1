"""Verifier-guided decoding: at each place, draft a few sentences and go on from the best one.

A mistake is then not built upon. Sentences that lost stay in the pool for later places.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from parascribe.core.description import Sentence
from parascribe.data.english import HUES, noun_phrases, with_right_articles, words_of
from parascribe.data.tokenizer import EOS, Tokens
from parascribe.generation.drafting import Candidate
from parascribe.generation.options import DecodingOptions
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.generation.rules import MinP
from parascribe.generation.sentences import Paths
from parascribe.models.batch import Regions
from parascribe.models.length import Unit
from parascribe.models.llama import Node
from parascribe.models.pretrained import PretrainedDecoder
from parascribe.verification import edits
from parascribe.verification.paragraph import Paragraph
from parascribe.verification.quotes import with_read_quotes
from parascribe.verification.steering import Steering
from parascribe.verification.token_verifier import LEAST_LOG, Claim, TokenVerifier, Verdict
from parascribe.vision.ocr import TextBlock

TEMPERATURE, LEAST_ODDS = 1.0, 0.1  # a token is drawn only at these odds against the likeliest
USUAL_WORDS, USUAL_SENTENCES = 40, 5  # with no length asked for, either ends a paragraph
PLACES = 4  # at which sentences are drafted, with no length asked for
PATIENCE = 2  # places in a row with nothing worth saying
ALT_TEXT_CHARACTERS = 150
# A sentence's worth: a point for each new fact, against these.
ERROR, OPENING_ERROR = 8.0, 16.0  # times the chance that it is false
MOST_NEWS = 5
PRIOR = 0.3  # times the logarithm of its odds against the decoder's first choices
# Made to go on past its end, the decoder talks about the file, and about what is not there.
PADDING = frozenset("no not photo photograph picture image caption question answer".split())


class Context(NamedTuple):
    """What is known of a picture besides its regions."""

    print: Sequence[TextBlock] = ()
    is_grey: bool = False


@dataclass
class _Row:
    context: Context
    root: Node
    paragraph: Paragraph = field(default_factory=Paragraph)
    read: list[int] = field(default_factory=list)  # the tokens that the decoder has gone on from
    pool: dict[str, Candidate] = field(default_factory=dict)
    unsaid: set[str] = field(default_factory=set)  # things in sentences that were only read
    fruitless: int = 0


class GuidedDecoder:
    def __init__(
        self, network: PretrainedDecoder, verifier: TokenVerifier, options: DecodingOptions
    ) -> None:
        self.network, self.verifier, self.options = network, verifier, options
        self.tokenizer = network.tokenizer
        drawing = {"method": "sample", "temperature": TEMPERATURE}
        self.sampler = Decoder(network, self.tokenizer, options.model_copy(update=drawing))
        self.drops = bool(options.min_confidence) and not options.has_length
        self.lengths = [Length(USUAL_WORDS, "words"), Length(USUAL_SENTENCES, "sentences")]
        if options.has_length:
            unit: Unit = "words" if options.words else "sentences"
            self.lengths = [Length(options.words or options.sentences, unit)]

    @torch.no_grad()
    def write(
        self, regions: Regions, seeds: Sequence[int], contexts: Sequence[Context]
    ) -> list[tuple[Sentence, ...]]:
        prefixed = self.network.prefixed(regions)
        rows = list(map(_Row, contexts, prefixed.roots))

        def take(place: int, going: list[int], paths: Paths) -> list[Tokens | None]:
            own = [rows[row] for row in going]
            # A sentence without <eos> was cut off.
            drawn = [[ids for ids in some if EOS in ids] for some in paths.sentences(len(own))]
            self._verify(own, drawn)
            return [self._choose(row, some, place) for row, some in zip(own, drawn, strict=True)]

        is_grey = regions.mask.new_tensor([context.is_grey for context in contexts])
        steering = Steering(self.tokenizer, is_grey)
        samples, rules = self.options.drafts, (steering, MinP(LEAST_ODDS))
        self.sampler.run(prefixed, seeds, take, samples=samples, rules=rules, greedy_alone=True)
        return [tuple(map(self._sentence, row.paragraph.sentences)) for row in rows]

    def _sentence(self, one: Candidate) -> Sentence:
        confidence = round(one.confidence, 3)
        return Sentence(one.text, confidence, confidence < self.options.min_confidence)

    def _verify(self, rows: list[_Row], drawn: list[list[Tokens]]) -> None:
        """Add each row's new sentences to its pool, each with its shorter forms."""
        claims = [
            [Claim(row.root, row.read, ids) for ids in own]
            for row, own in zip(rows, drawn, strict=True)
        ]
        verdicts = self.verifier.verdicts(self.network, claims)
        for row, sentences, own in zip(rows, drawn, verdicts, strict=True):
            for ids, verdict in zip(sentences, own, strict=True):
                self._pool(row, ids, verdict)

    def _pool(self, row: _Row, ids: Tokens, verdict: Verdict) -> None:
        place = len(row.paragraph.sentences)
        # How far each token's log-probability is below that of the decoder's first choice.
        regrets = [
            max(forecast.likeliest.values()) - forecast.likeliest.get(token, LEAST_LOG)
            for token, forecast in zip(ids, verdict.forecasts, strict=True)
        ]
        forms = [list(range(len(ids)))]
        if place or not self.options.opening:
            forms = edits.forms(self.tokenizer, ids, verdict, opens=not place)
        for kept in forms:
            text = self._text(row, tuple(ids[i] for i in kept), opens=not place)
            if text and text not in row.pool and len(kept) > 1:
                confidence = self.verifier.confidence([verdict.risks[i] for i in kept])
                share = max(math.exp(-sum(regrets[: kept[-2] + 1])), 1e-9)
                row.pool[text] = Candidate(text, place, share, confidence)

    def _text(self, row: _Row, ids: Tokens, opens: bool) -> str | None:
        """None if it may not be said at all."""
        text = self.sampler.text(ids, opens)
        given = len(" ".join(self.options.opening.split())) if opens else 0
        if self.options.forbids(own := with_right_articles(text[given:])):
            return None
        if row.context.is_grey and HUES & set(re.split(r"\W", " ".join(words_of(own)))):
            return None
        return with_read_quotes(text[:given] + own, row.context.print, text[:given])

    def _choose(self, row: _Row, drawn: list[Tokens], place: int) -> Tokens | None:
        """Keep the pool's best sentence, if any will do. Returns what the decoder reads next."""
        opens = not row.paragraph.sentences
        if best := self._keep_best(row):
            row.fruitless, follow = 0, (*self.tokenizer.encode(best.text), EOS)
            row.pool = {} if opens else row.pool
        else:  # reading a sentence that lost moves the decoder on to something else
            row.fruitless, follow = row.fruitless + 1, drawn[0] if drawn and not opens else ()
            row.unsaid |= {p.head for p in noun_phrases(self.tokenizer.decode(follow))}
        row.read += (follow := follow[-self.options.max_sentence_tokens :])
        patience = PATIENCE * (10 if self.options.has_length else 1 + opens)
        is_last = place + 1 >= PLACES and not self.options.has_length and not opens
        if not (is_last or row.fruitless >= patience or self._is_long(row)):
            return follow
        while best and not self._is_long(row):  # what was drafted already costs nothing more
            best = self._keep_best(row)
        return None

    def _keep_best(self, row: _Row) -> Candidate | None:
        is_needed = not (row.paragraph.sentences and self.drops)
        worths = {one.text: self._worth(row, one) for one in row.pool.values()}
        for text in sorted(worths, key=worths.__getitem__, reverse=True):
            if (is_needed or worths[text] > 0) and self._allows(row, best := row.pool[text]):
                row.paragraph.add(best)
                return best
        return None

    def _is_long(self, row: _Row) -> bool:
        said = len(row.paragraph.sentences), row.paragraph.words
        return any(length.is_reached(*said) for length in self.lengths)

    def _allows(self, row: _Row, one: Candidate) -> bool:
        paragraph, text = row.paragraph, one.text
        if not paragraph.sentences:
            return bool(self.options.opening) or row.fruitless > 0 or paragraph.admits(text)
        if self.drops and one.confidence < self.options.min_confidence:
            return False
        if self.options.has_length and not PADDING.isdisjoint(words_of(text)):
            return False
        is_next = one.place == len(paragraph.sentences) and not row.fruitless
        if paragraph.dangles(text, row.unsaid, is_next) or paragraph.contradicts(text):
            return False
        if row.fruitless > 2 * PATIENCE:  # more was asked for than there is to say well
            return paragraph.news(text) >= 1 and not paragraph.echoes(text)
        return not paragraph.repeats(text)

    def _worth(self, row: _Row, one: Candidate) -> float:
        paragraph = row.paragraph
        news = min(paragraph.news(one.text), MOST_NEWS) + PRIOR * math.log(one.share)
        if not paragraph.sentences:
            is_doubtful = one.confidence < self.options.min_confidence
            too_long = len(one.text) > ALT_TEXT_CHARACTERS
            return news - OPENING_ERROR * (1 - one.confidence + too_long) - is_doubtful
        # Asking for less confidence also makes a risk more worth taking.
        error = ERROR * min(1, 2 * self.options.min_confidence or 1)
        return news - error * (1 - one.confidence)

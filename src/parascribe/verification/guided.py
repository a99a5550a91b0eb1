"""Verifier-guided decoding: at each place, draft a few sentences and go on from the best one.

A mistake is then not built upon. Sentences that lost stay in the pool for later places.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from parascribe.core.description import Sentence
from parascribe.data.english import noun_phrases, with_right_articles, words_of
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
from parascribe.verification.token_verifier import (
    Claim,
    SecondOpinion,
    TokenVerifier,
    read_ahead,
    read_claims,
)
from parascribe.vision.ocr import TextBlock

TEMPERATURE, LEAST_ODDS = 1.0, 0.1  # a token is drawn only at these odds against the likeliest
USUAL_WORDS, USUAL_SENTENCES = 40, 5  # with no length asked for, either ends a paragraph
PATIENCE = 2  # places in a row with nothing worth saying
ALT_TEXT_CHARACTERS = 150
LEAST_STOP = 0.01  # the decoder's chance of a full stop, where a sentence may be cut short
# A sentence's worth: a point for each new fact, against these.
ERROR, OPENING_ERROR = 11.0, 22.0  # times the chance that it is false
MOST_NEWS = 5
PRIOR = 0.3  # times the logarithm of its odds against the decoder's first choices
# Made to go on past its end, the decoder talks about the file, and about what is not there.
PADDING = frozenset("no not photo photograph picture image caption question answer".split())


@dataclass
class Context:
    """What is known of a picture besides its regions."""

    opinion: SecondOpinion = field(default_factory=SecondOpinion)
    print: Sequence[TextBlock] = ()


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
            # A lone <eos> is the end of the paragraph, and a sentence without one was cut off.
            samples = paths.sentences(len(own))
            drawn = [[ids for ids in some if EOS in ids[1:]] for some in samples]
            self._verify(own, drawn)
            return list(map(self._choose, own, drawn))

        samples, rules = self.options.drafts, [MinP(LEAST_ODDS)]
        self.sampler.run(prefixed, seeds, take, samples=samples, rules=rules, greedy_alone=True)
        return [tuple(map(self._sentence, row.paragraph.sentences)) for row in rows]

    def _sentence(self, one: Candidate) -> Sentence:
        confidence = round(one.confidence, 3)
        return Sentence(one.text, confidence, confidence < self.options.min_confidence)

    def _verify(self, rows: list[_Row], drawn: list[list[Tokens]]) -> None:
        """Add each row's new sentences to its pool, each with its shorter forms."""
        claims = [
            [Claim(row.root, row.read, ids, row.context.opinion) for ids in own]
            for row, own in zip(rows, drawn, strict=True)
        ]
        read_ahead(self.network, [claim for own in claims for claim in own])
        for row, own_claims in zip(rows, claims, strict=True):
            if own_claims:  # a picture at a time, so that its result does not depend on the others
                self._pool(row, own_claims)

    def _pool(self, row: _Row, claims: list[Claim]) -> None:
        reading, stops = read_claims(self.network, claims)
        sizes, place = [len(claim.tokens) for claim in claims], len(row.paragraph.sentences)
        parts = (part.split(sizes) for part in (self.verifier(reading), stops, reading.regrets))
        for claim, risks, own_stops, regrets in zip(claims, *parts, strict=True):
            for kept in self._forms(claim, own_stops.tolist(), opens=not place):
                text = self._text(row, tuple(claim.tokens[i] for i in kept), opens=not place)
                if text and text not in row.pool and len(kept) > 1:
                    confidence = self.verifier.confidence(risks[list(kept)])
                    share = float((-regrets[: kept[-2] + 1].sum()).exp())
                    row.pool[text] = Candidate(text, place, max(share, 1e-9), confidence)

    def _forms(self, claim: Claim, stops: list[float], opens: bool) -> list[Sequence[int]]:
        """Which tokens to keep: all, those before a place where the decoder might have stopped,
        and either of these without a colour."""
        ids = claim.tokens
        forms: list[Sequence[int]] = [range(len(ids))]
        if opens and self.options.opening:
            return forms
        for place in edits.cuts(self.tokenizer, ids):
            is_quote = self.tokenizer.words[ids[place]] in edits.QUOTING
            could_stop = stops[place] >= LEAST_STOP or is_quote
            if could_stop and (opens or edits.has_verb(self.tokenizer.decode(ids[:place]))):
                forms.append([*range(place), len(ids) - 1])
        colours = [list(run) for run in edits.colours(self.tokenizer, ids)]
        drops = [*colours, [i for run in colours for i in run]] if colours else []
        return forms + [[i for i in form if i not in drop] for form in forms for drop in drops]

    def _text(self, row: _Row, ids: Tokens, opens: bool) -> str | None:
        """None if it may not be said at all."""
        text = self.sampler.text(ids, opens)
        given = len(" ".join(self.options.opening.split())) if opens else 0
        if self.options.forbids(own := with_right_articles(text[given:])):
            return None
        return with_read_quotes(text[:given] + own, row.context.print, text[:given])

    def _choose(self, row: _Row, drawn: list[Tokens]) -> Tokens | None:
        """Keep the pool's best sentence, if any will do. Returns what the decoder reads next."""
        paragraph, opens = row.paragraph, not row.paragraph.sentences
        allowed = [one for one in row.pool.values() if self._allows(row, one)]
        best = max(allowed, key=lambda one: self._worth(row, one), default=None)
        if best and (opens or not self.drops or self._worth(row, best) > 0):
            paragraph.add(best)
            row.fruitless, follow = 0, (*self.tokenizer.encode(best.text), EOS)
            row.pool = {} if opens else row.pool
        else:  # reading a sentence that lost moves the decoder on to something else
            row.fruitless, follow = row.fruitless + 1, drawn[0] if drawn and not opens else ()
            row.fruitless += PATIENCE * (not drawn and not opens)  # the decoder has finished
            row.unsaid |= {p.head for p in noun_phrases(self.tokenizer.decode(follow))}
        row.read += follow[-self.options.max_sentence_tokens :]
        patience = PATIENCE * (10 if self.options.has_length else 1 + opens)
        is_long = any(n.is_reached(len(paragraph.sentences), paragraph.words) for n in self.lengths)
        is_done = is_long or row.fruitless >= patience
        return None if is_done else follow[-self.options.max_sentence_tokens :]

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

"""A paragraph that grows a sentence at a time, and never repeats or contradicts itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from parascribe.data.english import (
    COLOURS,
    COUNTS,
    QUOTE,
    VAGUE,
    colours_in,
    content_words,
    noun_phrases,
    stem,
    words_of,
)
from parascribe.data.text import count_words
from parascribe.generation.drafting import Candidate
from parascribe.verification.people import PEOPLE, sexes_in

_INTRODUCING = COUNTS | {"", "a", "an", "several", "some", "many"}
_LEANING = frozenset("it its they their one another both each some other others".split())
_CLOTHES = [  # nobody wears two of a kind
    frozenset("shirt t-shirt top blouse jersey sweater".split()),
    frozenset("trouser pant jean skirt".split()),
    frozenset("hat cap helmet".split()),
    frozenset("jacket coat suit".split()),
]
_POSTURES = frozenset("stand sit lie walk run kneel crouch fly".split())
Claim = tuple[tuple[str, str], frozenset[str]]  # a thing and an aspect of it, and the value


@dataclass
class Paragraph:
    sentences: list[Candidate] = field(default_factory=list)
    words: int = 0
    said: set[str] = field(default_factory=set)  # content words and quotes
    things: set[str] = field(default_factory=set)
    trigrams: set[tuple[str, ...]] = field(default_factory=set)
    claims: dict[tuple[str, str], frozenset[str]] = field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        return [sentence.text for sentence in self.sentences]

    def add(self, sentence: Candidate) -> None:
        text = sentence.text
        self.sentences.append(sentence)
        self.words += count_words(text)
        self.said |= _content(text)
        self.things |= {phrase.head for phrase in noun_phrases(text) if phrase.is_thing}
        self.trigrams |= _trigrams(text)
        self.claims |= dict(_claims(text))

    def news(self, text: str) -> float:
        """About how many facts it adds: things, their aspects and quotes, and less for the rest."""
        things = {phrase.head for phrase in noun_phrases(text) if phrase.is_thing} - self.said
        aspects = [key[1] for key, _ in _claims(text) if key not in self.claims]
        # That a tree stands somewhere is no news, as the main subject's posture is.
        claims = sum(aspect != "posture" or not self.sentences for aspect in aspects)
        others = content_words(text) - self.said - things - COLOURS - VAGUE - _POSTURES
        return len(things) + claims + 2 * bool(_quotes(text) - self.said) + len(others) / 2

    def admits(self, text: str) -> bool:
        return not (self.repeats(text) or self.contradicts(text))

    def repeats(self, text: str) -> bool:
        things = [phrase for phrase in noun_phrases(text) if phrase.is_thing]
        heads = [phrase.head for phrase in things if phrase.head not in PEOPLE]
        is_known = words_of(text)[:1] in (["the"], ["he"], ["she"], ["they"])  # dressed twice?
        known = _content(text) & self.said - VAGUE
        return (
            len(set(heads)) < len(heads)
            or any(p.head in self.things and p.determiner in _INTRODUCING for p in things)
            or self.echoes(text)
            or (is_known and any(kind & self.said and kind & _content(text) for kind in _CLOTHES))
            or " ".join([*self.texts[-1:], text]).lower().count("behind") > 1
            or (bool(self.sentences) and self.news(text) < max(1.5, len(known) / 2))
            or any(words_of(text)[:2] == words_of(last)[:2] for last in self.texts[-1:])
            or any(words_of(text)[-2:] == words_of(said)[-2:] for said in self.texts)
        )

    def echoes(self, text: str) -> bool:
        """Whether it has some of the same wording."""
        return bool(self.said & _quotes(text) or self.trigrams & _trigrams(text))

    def dangles(self, text: str, unsaid: set[str], is_next: bool) -> bool:
        """Whether it leans on a sentence that is not there. It may have been drafted after ones
        that name the `unsaid` things, or, unless it `is_next`, to follow another."""
        named = {p.head for p in noun_phrases(text) if p.determiner in ("the", "another", "other")}
        leans = not is_next and words_of(text)[0] in _LEANING
        return leans or bool(named & (unsaid | PEOPLE) - self.said - self._people())

    def _people(self) -> set[str]:
        """What "the ..." can call someone who has been named."""
        return {"person", "child"} if self.said & PEOPLE else set()

    def contradicts(self, text: str) -> bool:
        if any(self.claims.get(key, value) != value for key, value in _claims(text)):
            return True
        words = set(words_of(text))
        # "She" needs a woman or a girl, in this sentence or an earlier one.
        known = sexes_in(" ".join((words | self.said) & PEOPLE))
        return bool(sexes_in(" ".join(words - PEOPLE)) - known)


def _quotes(text: str) -> set[str]:
    return {f'"{word}' for quote in QUOTE.findall(text.lower()) for word in quote.split()}


def _content(text: str) -> set[str]:
    return content_words(text) | _quotes(text)


def _trigrams(text: str) -> set[tuple[str, ...]]:
    words = words_of(text)
    found = zip(words, words[1:], words[2:], strict=False)
    # One that begins or ends on "a", or names nothing, may come again.
    whole = (gram for gram in found if "a" not in gram[::2])
    return {gram for gram in whole if content_words(" ".join(gram)) - {"large", "small"}}


def _claims(text: str) -> Iterator[Claim]:
    """What a second sentence cannot say differently: a thing's colour, count or posture."""
    phrases, words = list(noun_phrases(text)), words_of(text)
    for phrase in phrases:
        if phrase.colours:
            yield (phrase.head, "colour"), phrase.colours
        if phrase.determiner in COUNTS:
            yield (phrase.head, "count"), frozenset([phrase.determiner])
    if not phrases or phrases[0].determiner in ("another", "other", "one", "some"):
        return
    is_pronoun = words[0] in ("he", "she")
    subject = {"he": "man", "she": "woman"}[words[0]] if is_pronoun else phrases[0].head
    rest = words[1 if is_pronoun else words.index(phrases[0].words[-1]) + 1 :]
    if rest[:1] in (["is"], ["are"]) and set(rest[1:]) <= COLOURS | {"and", ",", "dark", "light"}:
        yield (subject, "colour"), colours_in(" ".join(rest))
    if posture := next((word for word in map(stem, rest) if word in _POSTURES), None):
        yield (subject, "posture"), frozenset([posture])

"""Shorter forms of a verified sentence, which leave out its risky parts."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from parascribe.data.english import (
    COLOURS,
    COUNTS,
    POSTURES,
    VAGUE,
    content_words,
    noun_phrases,
    stem,
    verb_of,
    words_of,
)
from parascribe.data.tokenizer import EOS, Tokenizer, Tokens
from parascribe.verification.token_verifier import Verdict

LEAST_STOP = math.log(0.01)  # the decoder's chance of a full stop, where a sentence may be cut
_QUOTING = frozenset("reading titled labelled labeled headed saying".split())
_PLACES = frozenset(
    """near beside behind under beneath above on in at against along among by next inside outside
    around over across""".split()
)
_PHRASE_OPENERS = _PLACES | set(", and with while as holding wearing that from through".split())
_SHADES = frozenset("dark light pale bright".split())
_QUALITIES = frozenset(
    """tall large small long short low old young bare calm wooden metal stone brick glass concrete
    leather plastic grassy sandy snowy rocky paved tiled round square striped""".split()
)
_MODIFIERS = COLOURS | _SHADES | _QUALITIES
_NEED_A_MODIFIER = VAGUE | frozenset(  # "she wears a shirt" says nothing
    """sky hair eye fur leave leaves lettering clothe clothing outfit shirt t-shirt pant trouser
    floor ground logo facade""".split()
)
_HAS_VERB = re.compile(r"\b(is|are|has|have)\b")


class _Word(NamedTuple):
    text: str  # in lower case, or "" within a quote
    start: int  # the place of its first token


def forms(tokenizer: Tokenizer, tokens: Tokens, verdict: Verdict, opens: bool) -> list[list[int]]:
    """Which tokens to keep: all, or those before a place where the decoder might have stopped,
    and either of these without its riskiest detail, its two riskiest, and so on."""
    words = _words(tokenizer, tokens)
    ends = [len(tokens) - 1]
    for word in words:
        could_stop = verdict.forecasts[word.start].likeliest.get(EOS, -math.inf) >= LEAST_STOP
        may_go = word.text in _QUOTING or (could_stop and word.text in _PHRASE_OPENERS)
        if word.start >= 4 and may_go:
            text = "".join(tokenizer.pieces[token] for token in tokens[: word.start])
            if _can_end(text) and (opens or has_verb(text)):
                ends.append(word.start)
    optional = _details([word.text for word in words], opens)
    spans = [range(words[run.start].start, words[run.stop].start) for run in optional]
    spans.sort(key=lambda span: -sum(math.exp(verdict.risks[place]) for place in span))
    found = []
    for end in ends:
        kept = [*range(end), len(tokens) - 1]
        found.append(kept)
        # A verb goes only if the place after it stays.
        for span in (span for span in spans if span.stop < end):
            found.append(kept := [place for place in kept if place not in span])
    return found


def _details(words: Sequence[str], opens: bool) -> Iterator[range]:
    """The runs of words that a sentence can do without: "red and white" or "wooden" before a noun,
    a count, and in an opening the verb of "A cup stands on a table"."""
    start, padded = 0, [*words, "", ""]
    while start < len(words):
        word, lead, end = padded[start], padded[start - 1], start + 1
        if word in COLOURS | _SHADES:
            while padded[end] in COLOURS | _SHADES or (
                padded[end] == "and" and padded[end + 1] in COLOURS
            ):
                end += 1
        if word in _MODIFIERS:
            in_a_run = lead == "," or (lead == "and" and padded[start - 2] in _MODIFIERS)
            # As in "a light shines" and "a man in red holds a flag".
            is_noun = padded[end - 1] == "light" or (lead == "in" and verb_of(padded[end]))
            # "It is red" and "it has a long neck" say nothing without.
            is_bound = (
                in_a_run or is_noun or lead in ("is", "are") or {"has", "have"} & {*padded[:start]}
            )
            if not is_bound and _names_a_thing(padded[start:], end - start):
                yield range(start, end)
        elif word in COUNTS and lead != "the" and _names_a_thing(padded[start:], 1):
            yield range(start, end)
        elif opens and start and verb_of(word) in POSTURES and padded[end] in _PLACES:
            start -= lead in ("is", "are")
            subject = words[:start]
            is_only_verb = not any(map(has_verb, (" ".join(subject), " ".join(words[end:]))))
            # "A woman in a dress in a park" is worse than the risk.
            if is_only_verb and _ends_on_thing(" ".join(subject)) and padded[end] not in subject:
                yield range(start, end)
        start = end


def has_verb(sentence: str) -> bool:
    """Whether any content word lies outside its noun phrases, other than a participle."""
    named = content_words(" ".join(w for p in noun_phrases(sentence) for w in p.words))
    finite = " ".join(word for word in words_of(sentence) if not word.endswith(("ing", "ed")))
    return bool(_HAS_VERB.search(sentence) or content_words(finite) - named)


def _words(tokenizer: Tokenizer, tokens: Tokens) -> list[_Word]:
    """With <eos> as the last."""
    pieces = [tokenizer.pieces[token] for token in tokens[:-1]]
    starts = [place for place, piece in enumerate(pieces) if piece.startswith((" ", ","))]
    words, is_quoted = [], False
    for start, end in pairwise([*starts, len(pieces)]):
        text = "".join(pieces[start:end]).strip().lower()
        words.append(_Word("" if is_quoted or '"' in text else text, start))
        is_quoted ^= bool(text.count('"') % 2)
    return [*words, _Word("", len(pieces))]


def _names_a_thing(words: Sequence[str], modifiers: int) -> bool:
    """Whether the words begin with a noun phrase that can spare its first few."""
    phrase = next(noun_phrases(" ".join(word or "," for word in words)), None)
    if phrase is None or words[modifiers] not in phrase.words or words[modifiers] in COLOURS:
        return False
    return phrase.is_thing and _NEED_A_MODIFIER.isdisjoint(map(stem, phrase.words[-1:]))


def _can_end(text: str) -> bool:
    return not text.count('"') % 2 and (text.endswith('"') or _ends_on_thing(text))


def _ends_on_thing(text: str) -> bool:
    """On a noun, not on "stands" or "red"."""
    phrases = list(noun_phrases(text))
    if not phrases or (last := words_of(text)[-1]).removesuffix("s") in ("stand", "sit", "hang"):
        return False
    return phrases[-1].words[-1] == last and phrases[-1].is_thing

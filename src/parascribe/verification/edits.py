"""Shorter forms of a verified sentence, which leave out its risky parts."""

import re
from collections.abc import Iterator, Sequence

from parascribe.data.english import COLOURS, content_words, noun_phrases, words_of
from parascribe.data.tokenizer import Tokenizer

QUOTING = frozenset("reads read says reading titled labelled labeled headed saying".split())
_PHRASE_OPENERS = QUOTING | frozenset(
    """with and while as near beside behind under beneath above on in at against along among by
    next inside outside around holding wearing that from over across through""".split()
)
_NEED_A_COLOUR = frozenset(  # "she wears a shirt" says nothing
    """background backdrop surface sky hair eyes fur leaves letters lettering clothes clothing
    outfit top shirt t pants trousers""".split()
)
_HAS_VERB = re.compile(r"\b(is|are|has|have)\b")


def cuts(tokenizer: Tokenizer, tokens: Sequence[int]) -> list[int]:
    """The places where a trailing phrase or clause might begin."""
    pieces = [tokenizer.pieces[token] for token in tokens]
    return [
        place
        for place in range(4, len(tokens) - 1)
        if (pieces[place] == "," or tokenizer.words[tokens[place]] in _PHRASE_OPENERS)
        and pieces[place - 1] != ","
        and not "".join(pieces[:place]).count('"') % 2
        and _can_end("".join(pieces[:place]))
    ]


def _can_end(text: str) -> bool:
    """On a noun or a quote, not on "stands" or "red"."""
    words, phrases = words_of(text), list(noun_phrases(text))
    ends_on_noun = phrases and phrases[-1].words[-1] == words[-1] and phrases[-1].is_thing
    return text.endswith('"') or bool(ends_on_noun)


def has_verb(sentence: str) -> bool:
    """Whether any content word lies outside its noun phrases, other than a participle."""
    named = content_words(" ".join(w for p in noun_phrases(sentence) for w in p.words))
    finite = " ".join(word for word in words_of(sentence) if not word.endswith(("ing", "ed")))
    return bool(_HAS_VERB.search(sentence) or content_words(finite) - named)


def colours(tokenizer: Tokenizer, tokens: Sequence[int]) -> Iterator[range]:
    """The tokens of each run of colours that stands before a noun: "red and white"."""
    words = [tokenizer.words[token] for token in tokens]
    quoted = [False]
    for token in tokens:
        quoted.append(quoted[-1] ^ ('"' in tokenizer.pieces[token]))
    start = 1
    while start < len(words):
        end = start
        while end < len(words) and (
            words[end] in COLOURS | {"dark", "light", "pale", "bright"}
            or (end > start and words[end] == "and" and words[end + 1] in COLOURS)
        ):
            end += 1
        # In "a light shines", it is the noun.
        fits = (
            end > start
            and words[end - 1] != "light"
            and not quoted[start]
            and tokenizer.is_content[tokens[end]]
        )
        lead = words[start - 1]
        if fits and lead not in ("", "is", "are") and words[end] not in _PHRASE_OPENERS:
            is_bare = words[end + 1 : end + 2] == ["background"] or words[end] in _NEED_A_COLOUR
            if not is_bare:
                yield range(start, end)
        start = end + 1

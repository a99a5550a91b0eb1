"""Words as the index keeps them and as a query asks for them: in one case, without accents.

Only letters and digits survive, so nothing in a query can reach FTS5 as syntax.
"""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex

from parascribe.data.text import UNSPACED

_WORD = regex.compile(
    rf"((?:[[{UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*)+)|\p{{N}}+"
    rf"|(?:[\p{{L}}--[{UNSPACED}]]\p{{M}}*)+",
    regex.V1,
)
# Accents, the optional vowel points of Hebrew and Arabic, and invisible marks. In other scripts a
# mark is a part of the spelling.
_MARKS = regex.compile(
    r"[[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]&&\p{M}]|[\xad\u0640\u200c\u200d\ufe0f]",
    regex.V1,
)
# Unicode does not take these apart.
_PLAIN = str.maketrans(
    dict(zip("ø ł đ ð ħ \u0131 æ œ þ".split(), "o l d d h i ae oe th".split(), strict=True))
)
_ENDINGS = ("", "s"), ("y", "ies"), *((end, f"{end}es") for end in ("s", "x", "ch", "sh"))


class Word(NamedTuple):
    text: str
    may_be_name: bool  # it has a capital, or has no case


def words_of(text: str, singly: bool = True) -> Iterator[Word]:
    """A script without spaces gives each pair of characters, and with `singly` each character."""
    if not text.isascii():
        text = _MARKS.sub("", unicodedata.normalize("NFKD", text))
    for match in _WORD.finditer(text):
        if match[1]:
            characters = regex.findall(r"\X", match[1])
            pairs = list(map("".join, pairwise(characters)))
            yield from (Word(part, False) for part in pairs + characters * (singly or not pairs))
        else:
            yield _word(match[0])


@lru_cache(maxsize=4096)
def _word(word: str) -> Word:
    return Word(word.casefold().translate(_PLAIN), not word.islower())


def forms_of(term: str) -> list[str]:
    """With and without an English plural's ending."""
    if len(term) < 3 or not (term.isascii() and term.isalpha()):
        return [term]
    forms = [term, f"{term}s"]
    for singular, plural in _ENDINGS:
        if singular and term.endswith(singular):
            forms.append(term.removesuffix(singular) + plural)
        if term.endswith(plural) and len(stem := term.removesuffix(plural) + singular) > 2:
            forms.append(stem)
    return forms

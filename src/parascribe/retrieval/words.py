"""Words as the index keeps them and as a query asks for them: in one case, without accents.

Only letters and digits survive, so nothing in a query can reach FTS5 as syntax.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import regex

from parascribe.collection.texts import Edited

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = regex.compile(
    rf"((?:[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*)+)|\p{{N}}+"
    rf"|(?:[\p{{L}}--[{_UNSPACED}]]\p{{M}}*)+",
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
_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})")


class Word(NamedTuple):
    text: str
    may_be_name: bool  # it has a capital, or has no case


class Columns(NamedTuple):
    """A picture's row in the word index."""

    capitals: str  # those of a person's words that may be names
    person: str  # a person's caption, alt text and keywords
    found: str  # the names of its file and folders, and print in the picture
    guessed: str  # a model's keywords


@dataclass(frozen=True)
class Labels:
    """What a picture is found by, besides its looks."""

    name: str  # its path from its collection's own folder down, with forward slashes
    day: date | None = None
    text: Edited | None = None
    stamp: int = 0  # changes when any of these may have

    def columns(self) -> Columns:
        text = self.text or Edited("", ())
        own = list(
            words_of(" ".join([text.words.paragraph, text.words.alt_text, *text.words.keywords]))
        )
        name = self.name.removesuffix(PurePosixPath(self.name).suffix)
        return Columns(
            " ".join(word.text for word in own if word.may_be_name),
            " ".join(word.text for word in own),
            _folded(f"{name} {_HUMP.sub(' ', name)} {text.text}"),
            _folded(" ".join(text.keywords)),
        )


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


def _folded(text: str) -> str:
    return " ".join(dict.fromkeys(word.text for word in words_of(text)))

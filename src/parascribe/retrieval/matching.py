"""What the words of a query add to each picture's score.

Likeness is below 1, and with SigLIP below 0.3. A name or a year, and all of the query's words, each
add more than that, so those pictures come first, and likeness orders them among themselves.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from parascribe.data.text import GRAMMAR_WORDS, split_sentences
from parascribe.retrieval.words import forms_of, words_of

NAME = 3.0  # half of it for any name, and the other half shared by the pictures that have it
ALL_WORDS = 1.0
SOME_WORDS = 0.03  # times the square of their share, in which rare words count for more
NAME_IN_PARAGRAPH = 0.03  # there a name is one detail among many
FEW_WORDS = 8  # so few are no paragraph, whatever stops are among them
_FILLERS = GRAMMAR_WORDS | {"s", "photo", "photos", "picture", "pictures", "my", "our"}

Lookup = Callable[[str, list[str]], np.ndarray]  # the rows that have any word in these columns


@dataclass(frozen=True)
class Matches:
    bonus: np.ndarray  # (rows,)
    is_sure: np.ndarray  # (rows,) the words alone make it a real match
    terms: list[str]  # the query's words, but for fillers

    def are_all_in(self, paragraph: str) -> bool:
        """For a model's paragraph, which is not in the word index."""
        lower = paragraph.lower()
        return all(_pattern(term).search(lower) for term in self.terms)


def match_words(query: str, rows_with: Lookup, rows: int) -> Matches:
    sentences = [list(words_of(sentence, singly=False)) for sentence in split_sentences(query)]
    every = dict.fromkeys(word.text for sentence in sentences for word in sentence)
    terms = [term for term in every if term not in _FILLERS] or list(every)
    # Neither a sentence's first capital nor shouting marks a name.
    marked = {
        word.text
        for sentence in sentences * (query.lower() != query != query.upper())
        for word in sentence[1:]
        if word.may_be_name
    }
    count, share, named = np.zeros((3, rows), np.float32)
    total = 0.0
    for term in terms:
        having = rows_with("person found", forms_of(term))
        count[having] += 1
        guessed = rows_with("guessed", forms_of(term))
        rarity = np.log1p(rows / max(1, len(having), len(guessed)))
        before = share[having]
        share[guessed] += rarity
        share[having] = before + rarity  # once, if it is in both
        total += rarity
        if len(having) and (column := _column_as_name(term, term in marked)):
            bearers = rows_with(column, [term])
            named[bearers] += (1 + 1 / max(1, len(bearers))) / 2

    has_all = count >= max(1, len(terms))
    bonus = SOME_WORDS * (share / (total or 1)) ** 2 + ALL_WORDS * has_all
    if len(sentences) > 1 and len(terms) > FEW_WORDS:
        return Matches(bonus + NAME_IN_PARAGRAPH * np.minimum(named, 1), has_all, terms)
    return Matches(bonus + NAME * named, has_all | (named > 0), terms)


def _column_as_name(term: str, is_marked: bool) -> str | None:
    """Where in a person's text the term counts as a name or a year. None if nowhere."""
    if term.isdigit():
        return "person" if len(term) > 2 else None
    if not _common_words().isdisjoint(forms_of(term)):
        return "capitals" if is_marked else None  # Mr Brown
    return "person" if is_marked else "capitals"


@lru_cache(256)
def _pattern(term: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, forms_of(term)))})\b")


@cache
def _common_words() -> frozenset[str]:
    """Everyday English: the words that the training text in data/ writes in lower case."""
    return frozenset(Path(__file__).with_name("common_words.txt").read_text("utf-8").split())

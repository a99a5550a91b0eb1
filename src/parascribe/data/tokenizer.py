"""What training, decoding and the rules need of a tokeniser, whether of words or of subwords."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from parascribe.data.text import (
    DANGLING_WORDS,
    content_key,
    detokenize,
    is_finished,
    is_word,
    split_sentences,
)

PAD, BOS, EOS, UNK = range(4)  # <eos> ends a sentence, not a paragraph
FIRST_WORD = 4
Tokens = tuple[int, ...]  # a sentence, ending in <eos> unless it was cut off


class Tokenizer(ABC):
    """A subclass gives `pieces`, `encode` and `decode`. The tables, one row an id, follow."""

    @property
    @abstractmethod
    def pieces(self) -> Sequence[str]:
        """Each id's text: " dog" begins a word, and "s" or "." goes on from the last piece."""

    @abstractmethod
    def encode(self, sentence: str) -> list[int]:
        """Without <eos>. The first word is spelt as any other is, as if after a space."""

    @abstractmethod
    def decode(self, ids: Sequence[int], after: str = "") -> str:
        """The finished sentence that begins with the text `after`. Special ids are left out."""

    def __len__(self) -> int:
        return len(self.pieces)

    def encode_paragraph(self, text: str) -> list[list[int]]:
        return [[*self.encode(sentence), EOS] for sentence in split_sentences(text)]

    def count_words(self, ids: Iterable[int]) -> int:
        return sum(map(self.begins_word.__getitem__, ids))

    def spellings(self, words: Sequence[str]) -> set[Tokens]:
        """The id sequences that write these lower-case words, in any usual letter case."""
        text = detokenize(words, "")
        found = {tuple(self.encode(t)) for t in (text, text.lower(), text.title(), text.upper())}
        if len(words) == 1:  # "dog" is in "dog-shaped" too
            found |= {(index,) for index in self._compounds.get(words[0], ())}
        return {ids for ids in found if ids and UNK not in ids}

    @cached_property
    def never_written(self) -> list[int]:
        """Ids, beyond the special four, that belong in no sentence."""
        return []

    @cached_property
    def words(self) -> list[str]:
        """What each id that begins a word spells by itself, in lower case; for any other, ""."""
        own = (piece[1:].lower() * piece.startswith(" ") for piece in self.pieces[FIRST_WORD:])
        return [*[""] * FIRST_WORD, *own]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words) if word}

    @cached_property
    def begins_word(self) -> list[bool]:
        return [index == UNK or is_word(word) for index, word in enumerate(self.words)]

    @cached_property
    def continues_word(self) -> list[bool]:
        return [
            i >= FIRST_WORD and not piece.startswith(" ") for i, piece in enumerate(self.pieces)
        ]

    @cached_property
    def ends_sentence(self) -> list[bool]:
        """<eos>, and a piece such as "." that is nothing but an end mark."""
        return [i == EOS or (is_finished(p) and not is_word(p)) for i, p in enumerate(self.pieces)]

    @cached_property
    def dangles(self) -> list[bool]:
        """Whether a sentence that stops on it was cut short."""
        return [word in DANGLING_WORDS for word in self.words]

    @cached_property
    def content_keys(self) -> list[str | None]:
        return list(map(content_key, self.words))

    @cached_property
    def is_content(self) -> list[bool]:
        return [bool(key) for key in self.content_keys]

    @cached_property
    def forms(self) -> list[tuple[int, int]]:
        """For each content word its singular's and plural's ids, as far as known; else <pad>."""
        ids: dict[str | None, list[int]] = {}
        for index, key in enumerate(self.content_keys):
            ids.setdefault(key, []).append(index if key else PAD)
        return [(ids[key][0], ids[key][-1]) for key in self.content_keys]

    @cached_property
    def _compounds(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, word in enumerate(self.words):
            for part in {word, *re.split("[-/]", word)}:
                found.setdefault(part, []).append(index)
        return found

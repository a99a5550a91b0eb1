"""The word tokeniser, which remembers how the training text spells and ends them."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from pydantic import BaseModel, ConfigDict

from parascribe.data.text import FULL_STOPS, detokenize, split_sentences, tokenize
from parascribe.data.tokenizer import FIRST_WORD, UNK, Tokenizer

SPECIALS = ("<pad>", "<bos>", "<eos>", "<unk>")


class WordCounts:
    """What one pass over the training text tells about each word."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.total: Counter[str] = Counter()
        self.last: Counter[str] = Counter()
        self.spellings: Counter[str] = Counter()
        self.full_stops: Counter[str] = Counter()
        for text in texts:
            for sentence in split_sentences(text):
                tokens = tokenize(sentence)
                self.total.update(token.lower() for token in tokens)
                self.last.update(token.lower() for token in tokens[-1:])
                if not sentence.isupper():  # a first word's capital says nothing, "MRI" does
                    self.spellings.update(tokens[1:] + [t for t in tokens[:1] if not t.istitle()])
                self.full_stops.update(mark for mark in sentence[-1:] if mark in FULL_STOPS)


class Vocabulary(BaseModel, Tokenizer):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tokens: list[str]  # in id order, each in its commonest spelling
    never_last: list[str] = []  # common words that the training text does not end a sentence on
    full_stop: str = "."

    @classmethod
    def build(
        cls, counts: WordCounts, size: int, min_count: int, allowed: Container[str] | None = None
    ) -> "Vocabulary":
        ranked = sorted(counts.total, key=lambda word: (-counts.total[word], word))
        if sum(counts.total[word] >= min_count for word in ranked) < 200:
            min_count = 1  # a handful of texts needs every word that it has
        kept = [w for w in ranked if counts.total[w] >= min_count]
        kept = [w for w in kept if allowed is None or w in allowed][:size]
        spelling = {form.lower(): form for form, _ in reversed(counts.spellings.most_common())}
        return cls(
            tokens=[*SPECIALS, *(spelling.get(word, word) for word in kept)],
            never_last=[
                w for w in kept if counts.total[w] >= 30 and counts.last[w] * 200 < counts.total[w]
            ],
            full_stop=max(counts.full_stops, key=counts.full_stops.__getitem__, default="."),
        )

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """These ids, then the other's new words. The other wins where both know a word."""
        ours = [
            other.tokens[other.ids[w.lower()]] if w.lower() in other.ids else w for w in self.tokens
        ]
        return Vocabulary(
            tokens=ours + [word for word in other.tokens if word.lower() not in self.ids],
            never_last=[w for w in self.never_last if w not in other.ids] + other.never_last,
            full_stop=other.full_stop,
        )

    @cached_property
    def pieces(self) -> list[str]:
        return [f" {token}" for token in self.tokens]

    @cached_property
    def dangles(self) -> list[bool]:
        never_last = set(self.never_last)
        return [d or w in never_last for d, w in zip(super().dangles, self.words, strict=True)]

    def encode(self, sentence: str) -> list[int]:
        return [self.ids.get(token.lower(), UNK) for token in tokenize(sentence)]

    def decode(self, ids: Sequence[int], after: str = "") -> str:
        words = [self.tokens[i] for i in ids if i >= FIRST_WORD]
        return detokenize([after, *words] if after else words, self.full_stop)

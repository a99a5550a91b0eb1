"""Texts in the form that each scorer reads, made when first needed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count

import numpy as np

from parascribe.metrics import ptb
from parascribe.metrics.chair import named_objects
from parascribe.metrics.ids import Lexicon, Texts
from parascribe.metrics.meteor.normalise import normalise, normalise_alone
from parascribe.metrics.ngrams import Ngrams, count_ngrams


class Prepared:
    """Each distinct text is worked on once. Texts that are compared share both lexicons."""

    def __init__(
        self, texts: Sequence[str], lexicon: Lexicon, meteor_lexicon: Lexicon, tokenized: bool
    ) -> None:
        self._lexicon, self._meteor_lexicon, self._tokenized = lexicon, meteor_lexicon, tokenized
        self._texts, self._chunk_lexicon = list(dict.fromkeys(texts)), Lexicon()
        numbers = dict(zip(self._texts, count()))
        self.numbers = np.fromiter(map(numbers.__getitem__, texts), np.int64, len(texts))

    @cached_property
    def _chunks(self) -> Texts:
        return self._chunk_lexicon.encode(map(str.split, self._texts))

    def _tokens_of(self, text: int) -> str:
        return self._texts[text] if self._tokenized else ptb.tokenize(self._texts[text])

    @cached_property
    def _tokens(self) -> Texts:
        """Split on plain spaces alone, as ROUGE-L does, which keeps "2 1/2" whole."""

        def whole(text: int) -> list[str]:
            return tokens.split(" ") if (tokens := self._tokens_of(text)) else []

        if self._tokenized:
            return self._lexicon.encode(map(whole, range(len(self._texts))))
        chunks = self._chunk_lexicon.words
        return self._lexicon.encode_by_word(self._chunks, chunks, ptb.tokenize_alone, whole)

    def _each(self, distinct: Texts) -> Texts:
        return distinct.take(self.numbers) if len(self._texts) < len(self.numbers) else distinct

    @cached_property
    def for_rouge(self) -> Texts:
        return self._each(self._tokens)

    @cached_property
    def ngrams(self) -> Ngrams:
        words, spellings = self.for_rouge, self._lexicon.words
        if " ".join(spellings).split() != spellings:
            words = self._lexicon.encode_by_word(words, spellings, str.split)
        return count_ngrams(words)

    @cached_property
    def for_meteor(self) -> Texts:
        """The distinct texts: text i is number `numbers[i]`."""
        return self._meteor_lexicon.encode_by_word(
            self._tokens,
            self._lexicon.words,
            normalise_alone,
            lambda text: normalise(self._tokens_of(text)),
        )

    @cached_property
    def objects(self) -> Texts:
        return self._each(named_objects(self._chunks, self._chunk_lexicon.words))

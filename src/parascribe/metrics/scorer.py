"""All the COCO scores against references that are prepared once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parascribe.core.errors import UsageError, some_of
from parascribe.metrics import ptb
from parascribe.metrics.bleu import bleu, bleu_statistics
from parascribe.metrics.cider import Frequencies, cider
from parascribe.metrics.ids import Lexicon, Texts, starts_of
from parascribe.metrics.meteor.normalise import normalise
from parascribe.metrics.meteor.score import begin_meteor, meteor
from parascribe.metrics.meteor.words import WordTable
from parascribe.metrics.names import BLEU, METRICS
from parascribe.metrics.ngrams import Ngrams, count_ngrams
from parascribe.metrics.rouge import rouge


@dataclass(frozen=True)
class Scores:
    """Per-item statistics that add up, so that any resampling of items can be scored cheaply."""

    statistics: dict[str, np.ndarray]  # each (items, k)

    def per_item(self) -> dict[str, np.ndarray]:
        return _scores(self.statistics, 1)

    def corpus(self) -> dict[str, float]:
        everything = self.resampled(np.ones((1, len(self))))
        return {name: float(values[0]) for name, values in everything.items()}

    def resampled(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Corpus scores of each row of `counts` (samples, items): how often it draws each item."""
        sums = {name: counts @ values for name, values in self.statistics.items()}
        return _scores(sums, counts.sum(1))

    def __len__(self) -> int:
        return len(next(iter(self.statistics.values())))


def _scores(sums: dict[str, np.ndarray], items: np.ndarray | int) -> dict[str, np.ndarray]:
    scores: dict[str, np.ndarray] = {}
    for name, values in sums.items():
        if name == "Bleu":
            scores.update(zip(BLEU, bleu(values).T, strict=True))
        else:
            scores[name] = meteor(values) if name == "METEOR" else values[:, 0] / items
    return {name: scores[name] for name in METRICS if name in scores}


class _Prepared:
    """Texts in the form that each scorer reads, made when first needed."""

    def __init__(self, tokens: list[str], lexicon: Lexicon) -> None:
        self.tokens, self.lexicon = tokens, lexicon

    @cached_property
    def words(self) -> Texts:
        return self.lexicon.encode([text.split() for text in self.tokens])

    @cached_property
    def ngrams(self) -> Ngrams:
        return count_ngrams(self.words)

    @cached_property
    def for_rouge(self) -> Texts:
        # ROUGE-L splits on plain spaces alone, so it keeps "2 1/2" whole.
        if not any("\xa0" in text for text in self.tokens):
            return self.words
        return self.lexicon.encode([text.split(" ") if text else [] for text in self.tokens])

    @cached_property
    def for_meteor(self) -> Texts:
        return self.lexicon.encode([normalise(text) for text in self.tokens])


class Scorer:
    """Scores candidates against `references`, which has one or more texts for each item.

    CIDEr's frequencies come from these references, or from `frequencies_from` if given.
    With `tokenized`, all texts are taken to be tokens joined by spaces.
    """

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        frequencies_from: Sequence[Sequence[str]] | None = None,
        tokenized: bool = False,
    ) -> None:
        for texts in (references, frequencies_from or references):
            if not len(texts) or any(isinstance(item, str) or not len(item) for item in texts):
                raise UsageError("references must be a list with a list of texts for each item")
        self._tokenized = tokenized
        self._lexicon = Lexicon()
        self._word_table = WordTable(self._lexicon)
        self._references = self._prepare([text for item in references for text in item])
        self._starts = starts_of(map(len, references))
        self._frequencies_from = frequencies_from

    def score(
        self,
        candidates: Sequence[str],
        items: Sequence[int] | None = None,
        metrics: Collection[str] = METRICS,
    ) -> Scores:
        """Score one candidate for each item in order, or for the `items` that are named."""
        return self.begin(candidates, items, metrics)()

    def begin(
        self,
        candidates: Sequence[str],
        items: Sequence[int] | None = None,
        metrics: Collection[str] = METRICS,
    ) -> Callable[[], Scores]:
        """Like `score`, but METEOR goes on in the background until the result is asked for."""
        count = len(self._starts) - 1
        chosen = np.arange(count) if items is None else np.array(items, np.int64)
        if len(chosen) != len(candidates) or not len(chosen):
            raise UsageError(f"got {len(candidates)} candidates for {len(chosen)} items")
        if chosen.min() < 0 or chosen.max() >= count:
            raise UsageError(f"items must be between 0 and {count - 1}")
        if not metrics or set(metrics) - set(METRICS):
            raise UsageError(f"choose metrics from {some_of(METRICS, 7)}")
        spans = np.stack([self._starts[chosen], self._starts[chosen + 1]], 1)
        ours, theirs = self._prepare(candidates), self._references
        statistics, aligning = {}, None
        if "METEOR" in metrics:
            texts = ours.for_meteor, theirs.for_meteor  # these add words, so they come first
            aligning = begin_meteor(*texts, spans, self._word_table.current())
        if set(BLEU) & set(metrics):
            statistics["Bleu"] = bleu_statistics(ours.ngrams, theirs.ngrams, spans)
        if "ROUGE_L" in metrics:
            statistics["ROUGE_L"] = rouge(ours.for_rouge, theirs.for_rouge, spans)[:, None]
        if "CIDEr" in metrics:
            frequencies, weights = self._cider_weights
            values = cider(
                ours.ngrams, frequencies.weigh(ours.ngrams), theirs.ngrams, weights, spans
            )
            statistics["CIDEr"] = values[:, None]
        return lambda: Scores(statistics | ({"METEOR": aligning()} if aligning else {}))

    def _prepare(self, texts: Sequence[str]) -> _Prepared:
        distinct = {text: text if self._tokenized else ptb.tokenize(text) for text in set(texts)}
        return _Prepared([distinct[text] for text in texts], self._lexicon)

    @cached_property
    def _cider_weights(self) -> tuple[Frequencies, np.ndarray]:
        source, starts = self._references, self._starts
        if self._frequencies_from:
            source = self._prepare([text for item in self._frequencies_from for text in item])
            starts = starts_of(map(len, self._frequencies_from))
        frequencies = Frequencies(source.ngrams, starts)
        return frequencies, frequencies.weigh(self._references.ngrams)

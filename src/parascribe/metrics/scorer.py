"""All the COCO scores, and CHAIR, against references that are prepared once."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parascribe.core.errors import UsageError, some_of
from parascribe.metrics import chair
from parascribe.metrics.bleu import bleu, bleu_statistics
from parascribe.metrics.cider import Frequencies, Vectors, cider
from parascribe.metrics.hashing import distinct
from parascribe.metrics.ids import Lexicon, Texts, starts_of
from parascribe.metrics.meteor.paraphrases import paraphrase_table
from parascribe.metrics.meteor.score import best_of, meteor, meteor_statistics
from parascribe.metrics.meteor.words import WordTable
from parascribe.metrics.names import BLEU, CHAIR, METRICS, VERIFIED
from parascribe.metrics.prepared import Prepared
from parascribe.metrics.rouge import rouge


@dataclass(frozen=True)
class Scores:
    """Per-item statistics that add up, so that any resampling of items can be scored cheaply."""

    statistics: dict[str, np.ndarray]  # each (items, k); a mean or a share is a pair to divide
    invented: Texts | None = None  # CHAIR's finds

    def per_item(self) -> dict[str, np.ndarray]:
        return _scores(self.statistics)

    def corpus(self) -> dict[str, float]:
        sums = {name: values.sum(0, keepdims=True) for name, values in self.statistics.items()}
        return {name: float(values[0]) for name, values in _scores(sums).items()}

    def part(self, first: int, last: int) -> "Scores":
        statistics = {name: values[first:last] for name, values in self.statistics.items()}
        return Scores(statistics, self.invented and self.invented.take(np.arange(first, last)))

    def __len__(self) -> int:
        return len(next(iter(self.statistics.values())))


def _scores(sums: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    scores: dict[str, np.ndarray] = {}
    for name, values in sums.items():
        if name == "Bleu":
            scores.update(zip(BLEU, bleu(values).T, strict=True))
        else:
            scores[name] = (
                meteor(values) if name == "METEOR" else values[:, 0] / values[:, 1].clip(1)
            )
    return {name: scores[name] for name in (*METRICS, *CHAIR, *VERIFIED) if name in scores}


def _mean(values: np.ndarray) -> np.ndarray:
    return np.stack([values, np.ones(len(values))], 1)


class Scorer:
    """Scores candidates against `references`, which has one or more texts for each item.

    CIDEr's frequencies come from these references, or from `frequencies_from` if given.
    With `tokenized`, all texts are taken to be tokens joined by spaces.
    For CHAIR, `objects` has the COCO objects that each item has besides those in its references.
    """

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        frequencies_from: Sequence[Sequence[str]] | None = None,
        tokenized: bool = False,
        objects: Sequence[Collection[str]] | None = None,
    ) -> None:
        for texts in (references, frequencies_from or references):
            if not len(texts) or any(isinstance(item, str) or not len(item) for item in texts):
                raise UsageError("references must be a list with a list of texts for each item")
        if objects is not None and len(objects) != len(references):
            raise UsageError(f"got objects for {len(objects)} of {len(references)} items")
        if unknown := set().union(*objects or ()) - chair.OBJECT_OF.keys():
            raise UsageError(f"not among COCO's objects: {some_of(sorted(unknown))}")
        self._tokenized, self._objects = tokenized, objects or ()
        self._lexicon, self._meteor_lexicon = Lexicon(), Lexicon()
        self._word_table = WordTable(self._meteor_lexicon)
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
        if not metrics or set(metrics) - {*METRICS, *CHAIR}:
            raise UsageError(f"choose metrics from {some_of((*METRICS, *CHAIR), 9)}")
        spans = np.stack([self._starts[chosen], self._starts[chosen + 1]], 1)
        ours, theirs = self._prepare(candidates), self._references
        aligning = self._begin_meteor(ours, chosen) if "METEOR" in metrics else None
        statistics, invented = {}, None
        if set(BLEU) & set(metrics):
            statistics["Bleu"] = bleu_statistics(ours.ngrams, theirs.ngrams, spans)
        if "ROUGE_L" in metrics:
            values = rouge(ours.for_rouge, theirs.for_rouge, spans, len(self._lexicon))
            statistics["ROUGE_L"] = _mean(values)
        if "CIDEr" in metrics:
            frequencies, vectors = self._cider_vectors
            statistics["CIDEr"] = _mean(cider(frequencies.weigh(ours.ngrams), vectors, spans))
        if set(CHAIR) & set(metrics):
            invented = chair.invented_objects(ours.objects, self._present[chosen])
            wrong, named = np.diff(invented.starts), np.diff(ours.objects.starts)
            statistics |= {"CHAIRs": _mean(wrong > 0), "CHAIRi": np.stack([wrong, named], 1)}
        return lambda: Scores(statistics | ({"METEOR": aligning()} if aligning else {}), invented)

    def _prepare(self, texts: Sequence[str]) -> Prepared:
        return Prepared(texts, self._lexicon, self._meteor_lexicon, self._tokenized)

    def _begin_meteor(self, ours: Prepared, chosen: np.ndarray) -> Callable[[], np.ndarray]:
        # Only the references that these items have, since a reward scores few of many.
        own = Texts(self._references.numbers, self._starts).take(chosen)
        used = distinct(own.ids)
        texts = ours.for_meteor, self._references.for_meteor.take(used)  # these add words
        pairs = np.stack([ours.numbers[own.owners()], used.searchsorted(own.ids)], 1)
        words, pool = self._word_table.current(), ThreadPoolExecutor(1)
        paraphrase_table()  # its first use is long, and Ctrl-C reaches only this thread
        job = pool.submit(lambda: best_of(meteor_statistics(*texts, pairs, words), own.starts))
        pool.shutdown(wait=False)
        return job.result

    @cached_property
    def _cider_vectors(self) -> tuple[Frequencies, Vectors]:
        source, starts = self._references, self._starts
        if self._frequencies_from:
            source = self._prepare([text for item in self._frequencies_from for text in item])
            starts = starts_of(map(len, self._frequencies_from))
        frequencies = Frequencies(source.ngrams, starts)
        return frequencies, frequencies.weigh(self._references.ngrams)

    @cached_property
    def _present(self) -> np.ndarray:
        present = chair.as_table(self._references.objects.joined(self._starts))
        for row, names in zip(present, self._objects, strict=False):
            row[[chair.OBJECT_OF[name] for name in names]] = True
        return present

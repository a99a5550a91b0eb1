"""SCST's reward: a weighted sum of scores on their native scales, and of faults in the text."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from parascribe.data.text import GRAMMAR_WORDS, detokenize, is_word, split_sentences, tokenize
from parascribe.data.tokenizer import EOS, Tokenizer, Tokens
from parascribe.data.vocabulary import WordCounts
from parascribe.metrics.health import health
from parascribe.metrics.names import METRICS
from parascribe.metrics.scorer import Scorer
from parascribe.models.batch import Regions
from parascribe.training.sources import Sample


class Reward:
    """Prepares the references once. CIDEr's frequencies come from the training samples alone."""

    def __init__(
        self,
        weights: Mapping[str, float],
        samples: Sequence[Sample],
        tokenizer: Tokenizer,
        verified: Callable[..., np.ndarray] | None = None,
    ):
        self.weights = {name: weight for name, weight in weights.items() if weight}
        self.tokenizer, self.verified = tokenizer, verified
        distinct = {(sample.source, sample.id): sample for sample in samples}
        self.places = {key: place for place, key in enumerate(distinct)}
        training = [sample.texts for sample in distinct.values() if sample.split == "train"]
        self.scorer = Scorer([s.texts for s in distinct.values()], frequencies_from=training)
        counts = WordCounts(text for texts in training for text in texts)
        self.dangling = {w for w, d in zip(tokenizer.words, tokenizer.dangles, strict=True) if d}
        self.dangling |= {w for w in GRAMMAR_WORDS if counts.last[w] * 200 <= counts.total[w]}

    def __call__(
        self,
        paragraphs: Sequence[Sequence[Tokens]],
        samples: Sequence[Sample],
        regions: Regions | None = None,
    ) -> np.ndarray:
        texts, cut = zip(*map(self._finished, paragraphs), strict=True)
        terms = {"cut": np.array(cut)}
        if metrics := [name for name in self.weights if name in METRICS]:
            places = [self.places[sample.source, sample.id] for sample in samples]
            terms |= self.scorer.score(texts, places, metrics).per_item()
        if self.verified:
            terms["verified"] = self.verified(paragraphs, samples, regions)
        if faults := self.weights.keys() & {"echo", "repeats"}:
            each = [health([text]) for text in texts]
            terms |= {name: np.array([own[name] for own in each]) for name in faults}
        return np.sum([weight * terms[name] for name, weight in self.weights.items()], 0)

    def _finished(self, paragraph: Sequence[Tokens]) -> tuple[str, float]:
        """The text to score, and the share of its sentences that stop short.

        The scores drop full stops, so the ending of "A man walks with a." would earn n-grams at no
        risk, and more of them than any fixed penalty costs. So it is scored as "A man walks."
        """
        texts, cut = [], []
        for ids in paragraph:
            parts = split_sentences(self.tokenizer.decode(ids)) or [""]  # subwords may hold several
            for place, text in enumerate(parts, 1):
                tokens = tokenize(text)
                last = next(filter(is_word, reversed(tokens)), "").lower()
                cut.append(last in self.dangling or (place == len(parts) and ids[-1] != EOS))
                texts.append(self._trimmed(tokens) if cut[-1] else text)
        return " ".join(filter(None, texts)), sum(cut) / len(cut)

    def _trimmed(self, tokens: list[str]) -> str:
        for end in range(len(tokens), 0, -1):
            word = tokens[end - 1].lower()
            if is_word(word) and word not in self.dangling and word not in GRAMMAR_WORDS:
                return detokenize(tokens[:end])
        return ""

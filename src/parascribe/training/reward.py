"""SCST's reward: a weighted sum of scores on their native scales, and of faults in the text."""

from collections.abc import Mapping, Sequence

import numpy as np

from parascribe.data.tokenizer import EOS, Tokenizer, Tokens
from parascribe.metrics.names import METRICS
from parascribe.metrics.scorer import Scorer
from parascribe.training.sources import Sample


class Reward:
    """Prepares the references once. CIDEr's frequencies come from the training samples alone."""

    def __init__(
        self, weights: Mapping[str, float], samples: Sequence[Sample], tokenizer: Tokenizer
    ):
        self.weights = {name: weight for name, weight in weights.items() if weight}
        self.tokenizer = tokenizer
        distinct = {(sample.source, sample.id): sample for sample in samples}
        self.places = {key: place for place, key in enumerate(distinct)}
        self.scorer = Scorer(
            [sample.texts for sample in distinct.values()],
            frequencies_from=[
                sample.texts for sample in distinct.values() if sample.split == "train"
            ],
        )

    def __call__(
        self, paragraphs: Sequence[Sequence[Tokens]], samples: Sequence[Sample]
    ) -> np.ndarray:
        terms: dict[str, np.ndarray] = {}
        if metrics := [name for name in self.weights if name in METRICS]:
            texts = [" ".join(map(self.tokenizer.decode, paragraph)) for paragraph in paragraphs]
            places = [self.places[sample.source, sample.id] for sample in samples]
            terms = self.scorer.score(texts, places, metrics).per_item()
        for name, fault in (("cut", self._cut), ("echo", self._echo), ("repeats", self._repeats)):
            if name in self.weights:
                terms[name] = np.array([fault(paragraph) for paragraph in paragraphs])
        return np.sum([weight * terms[name] for name, weight in self.weights.items()], 0)

    def _cut(self, paragraph: Sequence[Tokens]) -> float:
        """The share of sentences that stop short. The scores drop full stops, so "on the." pays."""
        cut = [s[-1] != EOS or self.tokenizer.dangles[s[-2]] for s in paragraph]
        return sum(cut) / len(cut)

    def _echo(self, paragraph: Sequence[Tokens]) -> float:
        keys = self.tokenizer.content_keys
        contents = [[keys[token] for token in s if keys[token]] for s in paragraph]
        return sum(len(set(content)) < len(content) for content in contents) / len(contents)

    def _repeats(self, paragraph: Sequence[Tokens]) -> float:
        words = [token for sentence in paragraph for token in sentence if token != EOS]
        trigrams = list(zip(words, words[1:], words[2:], strict=False))
        return 1 - len(set(trigrams)) / len(trigrams) if trigrams else 0.0

"""SCST's reward: a weighted sum of scores on their native scales, and of faults in the text."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from parascribe.data.tokenizer import EOS, Tokenizer, Tokens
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

    def __call__(
        self,
        paragraphs: Sequence[Sequence[Tokens]],
        samples: Sequence[Sample],
        regions: Regions | None = None,
    ) -> np.ndarray:
        terms: dict[str, np.ndarray] = {}
        texts = [" ".join(map(self.tokenizer.decode, paragraph)) for paragraph in paragraphs]
        if metrics := [name for name in self.weights if name in METRICS]:
            places = [self.places[sample.source, sample.id] for sample in samples]
            terms = self.scorer.score(texts, places, metrics).per_item()
        if self.verified:
            terms["verified"] = self.verified(paragraphs, samples, regions)
        terms["cut"] = np.array(list(map(self._cut, paragraphs)))
        if faults := self.weights.keys() & {"echo", "repeats"}:
            each = [health([text]) for text in texts]
            terms |= {name: np.array([own[name] for own in each]) for name in faults}
        return np.sum([weight * terms[name] for name, weight in self.weights.items()], 0)

    def _cut(self, paragraph: Sequence[Tokens]) -> float:
        """The share of sentences that stop short. The scores drop full stops, so "on the." pays."""
        cut = [s[-1] != EOS or self.tokenizer.dangles[s[-2]] for s in paragraph]
        return sum(cut) / len(cut)

"""Sentence vectors for a run that carries on from a model with a verifier.

That verifier's reader was distilled from the encoder's text half, and is a thousand times quicker.
So the text half reads only the words that are new, once each.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from parascribe.captioners.captioner import Captioner
from parascribe.core.distributed import Distributed
from parascribe.core.files import digest
from parascribe.data.text import content_key, tokenize
from parascribe.data.tokenizer import EOS
from parascribe.models.batch import TextBatch
from parascribe.vision.encoders import SentenceEncoder
from parascribe.vision.extract import cache_sentences
from parascribe.vision.space import unit
from parascribe.vision.spec import EncoderSpec

NEW_WORD_WEIGHT = 0.6  # beside the unit vector of the rest of its sentence
COMMON_WORDS = 16  # known ones, which show what the vectors of lone words have in common


class InheritedReader(SentenceEncoder):
    def __init__(
        self, spec: EncoderSpec, dist: Distributed, parent: Captioner, words: Sequence[str]
    ) -> None:
        """`words` are those that the run will know, in lower case."""
        super().__init__(spec, dist.precision, dist.device)
        self.tower = SentenceEncoder(spec, dist.precision, dist.device)
        self.tokenizer, self.reader = parent.tokenizer, parent.checker.verifier.reader
        self.new = sorted(w for w in words if content_key(w) and w not in self.tokenizer.ids)

    @property
    def identity(self) -> dict[str, object]:
        weights = self.reader.embedding.weight.sum(1).tolist()
        return {**self.tower.identity, "reader": digest(weights, self.new)}

    @cached_property
    def _new_vectors(self) -> dict[str, np.ndarray]:
        known = [word for word in self.tokenizer.words if content_key(word)][:COMMON_WORDS]
        prompts = [f"This is a picture of a {word}." for word in self.new + known]
        files = cache_sentences(self.tower, prompts)
        vectors = unit(np.stack([np.load(file) for file in files]).astype(np.float32))
        return dict(zip(self.new, unit(vectors - vectors.mean(0)), strict=False))

    @torch.inference_mode()
    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        text = TextBatch.of([[[*self.tokenizer.encode(sentence), EOS] for sentence in sentences]])
        vectors = self.reader(text).numpy()
        for vector, sentence in zip(vectors, sentences, strict=True):
            for word in sorted(self._new_vectors.keys() & tokenize(sentence.lower())):
                vector += NEW_WORD_WEIGHT * self._new_vectors[word]
        return unit(vectors).astype(np.float16)

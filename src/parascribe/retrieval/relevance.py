"""Telling a real match from a picture that is merely among the nearest.

Raw likeness will not do: some texts are near to every picture, and nonsense is one of those, and a
picture may be near to the query and yet nearer to the name of something else. So each of these
costs an allowance. SigLIP also takes a bare word for the picture's subject, and so overlooks a sofa
under a dog. The bundled model's word vectors, learnt from whole paragraphs, make up for some of
that. Chance gives more in a larger gallery, so the bar rises.

The figures hold for the bundled model's encoder alone. `benchmarks/weak.py` measures them.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from parascribe.captioners.folders import BUNDLED, VOCABULARY, WEIGHTS
from parascribe.captioners.storage import read_tensors
from parascribe.core.files import read_json
from parascribe.retrieval.embedder import Query
from parascribe.retrieval.words import forms_of
from parascribe.vision.space import unit

# The mean query for a thing, the mean of nonsense, and then the names of common things, (2 + C, D).
# `benchmarks/weak.py fit` writes it.
CONTRASTS = Path(__file__).with_name("contrasts.npy")
BEST_REGIONS = 2
WORDS_WEIGHT = 0.2
QUERY_ALLOWANCE = 0.3
CONTRAST_ALLOWANCE, CONTRAST_TEMPERATURE = 0.6, 0.01
NONSENSE_WEIGHT, NONSENSE_FROM, NONSENSE_MOST = 1.3, -0.03, 0.065
IN_DRAFT = 0.03  # if a model's paragraph has all of the query's words
BARS = {1: 0.04, 10: 0.069, 100: 0.102, 355: 0.117, 1000: 0.126, 10_000: 0.138}  # the last a guess
LEADERS = 10  # once one of the first hits clears the bar, the thing is known to be there,
FOLLOWERS_BAR = 0.1  # and this is enough for the others


class Relevance:
    def __init__(self) -> None:
        tensors = read_tensors(BUNDLED / WEIGHTS)[0]
        self._centre = tensors["centre"].float().numpy()  # (R, D) the mean picture's regions
        vectors = tensors["network.grounding.vectors"][:, : self._centre.shape[1]].float()
        vectors *= tensors["network.grounding.is_content"][:, None]  # grammar words claim nothing
        words = read_json(BUNDLED / VOCABULARY)["tokens"]
        self._words = dict(zip(words, unit(vectors.numpy()), strict=True))
        stored = np.load(CONTRASTS).astype(np.float32)
        self._sense, self._nonsense, self._contrasts = stored[0], stored[1], stored[2:]

    def evidence(self, query: Query, terms: Sequence[str], regions: np.ndarray) -> np.ndarray:
        """From the hits' unit regions (hits, R, D) to (hits,)."""
        text = query.probe[:-1]
        centre = self._centre if len(self._centre) == regions.shape[1] else self._centre[:1]
        particular = regions - centre
        lengths = np.sqrt(np.einsum("hrd,hrd->hr", particular, particular))
        by_words = particular @ self._direction(text, terms) / lengths
        rivals = regions.mean(1) @ self._contrasts.T / CONTRAST_TEMPERATURE
        nonsense = NONSENSE_WEIGHT * ((self._nonsense - self._sense) @ text - NONSENSE_FROM)
        return (
            np.sort(regions @ text)[:, -BEST_REGIONS:].mean(1)
            + WORDS_WEIGHT * (by_words[:, 0] + by_words.max(1)) / 2
            - QUERY_ALLOWANCE * self._centre[0] @ text
            - CONTRAST_ALLOWANCE * CONTRAST_TEMPERATURE * np.log(np.exp(rivals).mean(1))
            - np.clip(nonsense, 0, NONSENSE_MOST)
        )

    def _direction(self, text: np.ndarray, terms: Sequence[str]) -> np.ndarray:
        """The mean of the terms' vectors, in which the query's own stands for each unknown one.
        So a picture that fits half of a short query has half of the evidence. A long one's mean
        would shrink to nothing, and is kept as long as that of two unrelated words."""
        own = unit(text - self._sense)
        found = (
            next((self._words[f] for f in forms_of(t) if f in self._words), own) for t in terms
        )
        mean = np.mean([vector for vector in found if vector.any()] or [own], 0)
        return unit(mean) * max(np.linalg.norm(mean), np.float32(0.5**0.5))


def are_weak(evidence: np.ndarray, gallery: int) -> np.ndarray:
    """For hits in their order, out of `gallery` pictures."""
    bar = float(np.interp(np.log(gallery), np.log(list(BARS)), list(BARS.values())))
    return evidence < (min(bar, FOLLOWERS_BAR) if evidence[:LEADERS].max() >= bar else bar)

"""Stand-in regions for text that has no picture.

Centring puts a text's vector near its picture's, but not on it. Given some real pairs, the rest
of the way is learnt as a linear map, and what that map misses in real pictures is the noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parascribe.training.sources import Sample
from parascribe.vision.space import shaken, unit

FEWEST_PAIRS = 200
MOST_PAIRS = 3000
NOISE = 1.0  # without pairs, a random vector of this length stands for the gap
RIDGE = 5.0  # pulls the map towards a plain scaling


def pairs_among(samples: Sequence[Sample]) -> list[Sample]:
    return [s for s in samples if len(s.files) == 1 and s.sentence_files][:MOST_PAIRS]


@dataclass(frozen=True)
class TextToRegions:
    regions: int
    mapping: np.ndarray | None = None  # (D, D)
    misses: np.ndarray | None = None  # (pairs, R, D)

    @classmethod
    def fit(
        cls, texts: Sequence[np.ndarray], pictures: Sequence[np.ndarray], regions: int
    ) -> "TextToRegions":
        """`texts` (D,) and `pictures` (R, D) are centred, and paired."""
        if len(texts) < FEWEST_PAIRS:
            return cls(regions)
        text, picture = unit(np.stack(texts) - np.mean(texts, 0)), np.stack(pictures)
        whole, identity = picture.mean(1), np.eye(text.shape[1], dtype=np.float32)
        scale = np.float32((whole * text).sum(1).mean())
        gram = text.T @ text + RIDGE * identity
        mapping = scale * identity + np.linalg.solve(gram, text.T @ (whole - scale * text))
        misses = (picture - (text @ mapping)[:, None]).astype(np.float16)
        return cls(regions, mapping + 0.3 * identity, misses)

    def stand_in(self, sentences: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """From a text's centred sentence vectors (S, D) to unit regions (R, D)."""
        whole = unit(sentences.mean(0))
        if self.mapping is None or self.misses is None:
            parts = 0.5 * sentences[random.integers(len(sentences), size=self.regions)]
            parts[0] = 0  # the first region is the whole picture; a window shows one part more
            return shaken(unit(whole + parts), NOISE, random)
        miss = self.misses[random.integers(len(self.misses))].astype(np.float32)
        return unit(whole @ self.mapping + (0.8 if random.random() < 0.5 else -0.8) * miss)

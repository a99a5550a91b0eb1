"""The space that the networks see regions in.

Subtracting the mean picture and normalising leaves what is particular to each picture. Doing the
same to sentence vectors with the mean sentence brings text and pictures close enough for a model
trained on the one to read the other.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

REGION_LENGTH = 16.0  # keeps the first layers' tanh out of saturation
STYLE_STRENGTH = 4.0


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return unit(unit(vectors.astype(np.float32)) - centre)


def shaken(regions: np.ndarray, length: float, random: np.random.Generator) -> np.ndarray:
    """Add one random vector to all the unit regions; separate ones would cancel when pooled."""
    if not length:
        return regions
    return unit(regions + length * unit(random.standard_normal(regions.shape[1:], np.float32)))


def mean_direction(arrays: Iterable[np.ndarray], by_region: bool) -> np.ndarray:
    """The mean unit vector: (R, D) for an encoder's fixed regions, or else (1, D)."""
    total, count = np.zeros(()), 0
    for array in arrays:
        vectors = unit(array.astype(np.float32))
        total = total + (vectors if by_region else vectors.sum(0, keepdims=True))
        count += 1 if by_region else len(vectors)
    return (total / count).astype(np.float32)


@dataclass(frozen=True)
class RegionSpace:
    centre: np.ndarray | None  # None leaves the features as they are, as the papers do
    styles: int = 1

    def of_pictures(self, pictures: Sequence[np.ndarray], style: int = 0) -> np.ndarray:
        """The regions of one picture, or of all the pictures of one case."""
        if self.centre is None:
            return self._marked(np.concatenate(pictures), style)
        return self.of_centred(np.concatenate([centred(p, self.centre) for p in pictures]), style)

    def of_centred(self, regions: np.ndarray, style: int = 0) -> np.ndarray:
        return self._marked(REGION_LENGTH * regions, style)

    def _marked(self, regions: np.ndarray, style: int) -> np.ndarray:
        """With several styles of text, extra columns say which one to write."""
        if self.styles == 1:
            return regions
        marker = np.zeros((len(regions), self.styles), np.float32)
        marker[:, style] = STYLE_STRENGTH
        return np.concatenate([regions, marker], 1)

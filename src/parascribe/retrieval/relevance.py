"""Telling a real match from a picture that is merely among the nearest.

Raw likeness will not do: some pictures are near to every text, some texts are near to every
picture, and nonsense is one of those. So the evidence for a match is the likeness of a picture's
best regions, less an allowance for each. Chance gives more in a larger gallery, so the bar rises.

The figures hold for the bundled model's encoder alone. `benchmarks/search.py weak` measures them.
"""

from pathlib import Path

import numpy as np

from parascribe.captioners.folders import BUNDLED, WEIGHTS
from parascribe.captioners.storage import load_adapter, read_tensors
from parascribe.models.retrieval_adapter import HUB_NEIGHBOURS
from parascribe.retrieval.embedder import Query

# From the mean query for a thing to the mean of nonsense; `benchmarks/search.py fit` writes it.
NONSENSE = Path(__file__).with_name("nonsense.npy")
NONSENSE_FROM, NONSENSE_MOST = -0.04, 0.05
BEST_REGIONS = 3
REGION_ALLOWANCE, QUERY_ALLOWANCE = 0.3, 0.35
BARS = {10: 0.027, 100: 0.049, 355: 0.058, 1000: 0.062, 100_000: 0.072}  # the last two extrapolated
LEADERS = 10  # once one of the first hits clears the bar, the thing is known to be there,
FOLLOWERS_BAR = 0.045  # and this is enough for the others


class Relevance:
    def __init__(self) -> None:
        adapter = load_adapter(BUNDLED)
        assert adapter is not None
        self._topics = adapter.topics.numpy()  # (T, D) typical sentences
        self._mean_picture = read_tensors(BUNDLED / WEIGHTS)[0]["centre"][0].float().numpy()
        self._nonsense = np.load(NONSENSE).astype(np.float32)

    def evidence(self, query: Query, regions: np.ndarray) -> np.ndarray:
        """From the hits' unit regions (hits, R, D) to (hits,)."""
        text = query.probe[:-1]
        chosen = np.argsort(-(regions @ text), 1)[:, :BEST_REGIONS]
        best = np.take_along_axis(regions, chosen[..., None], 1)
        near = best.reshape(-1, len(text)) @ self._topics.T
        hubness = np.partition(near, -HUB_NEIGHBOURS)[:, -HUB_NEIGHBOURS:].reshape(len(best), -1)
        return (
            (best @ text).mean(1)
            - REGION_ALLOWANCE * hubness.mean(1)
            - QUERY_ALLOWANCE * self._mean_picture @ text
            - np.clip(self._nonsense @ text - NONSENSE_FROM, 0, NONSENSE_MOST)
        )

    def are_weak(self, query: Query, regions: np.ndarray, gallery: int) -> np.ndarray:
        """For hits in their order, out of `gallery` pictures."""
        evidence = self.evidence(query, regions)
        bar = float(np.interp(np.log(gallery), np.log(list(BARS)), list(BARS.values())))
        return evidence < (min(bar, FOLLOWERS_BAR) if evidence[:LEADERS].max() >= bar else bar)

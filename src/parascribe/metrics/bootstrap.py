"""Intervals and paired tests, by resampling the items."""

from collections.abc import Sequence

import numpy as np

from parascribe.metrics.scorer import Scores

RESAMPLES = 1000
SEED = 0
Samples = dict[str, np.ndarray]  # each metric's score on every resampling


def resample(systems: Sequence[Scores]) -> list[Samples]:
    """Every system sees the same resamplings, which is what makes a test paired."""
    random, items = np.random.default_rng(SEED), len(systems[0])
    parts: list[list[Samples]] = [[] for _ in systems]
    for _ in range(RESAMPLES // 50):  # in blocks, so that memory stays small
        draws = random.integers(items, size=(50, items)) + np.arange(50)[:, None] * items
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
        for part, scores in zip(parts, systems, strict=True):
            part.append(scores.resampled(counts))
    return [
        {name: np.concatenate([block[name] for block in part]) for name in part[0]}
        for part in parts
    ]


def interval(samples: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)


def p_value(differences: np.ndarray) -> float:
    """Two-sided: how often resampling takes the difference to zero or past it."""
    rarer = min((differences <= 0).sum(), (differences >= 0).sum())
    return float(min(1, 2 * (rarer + 1) / (len(differences) + 1)))

"""Intervals and paired tests, by resampling the items."""

from collections.abc import Sequence

import numpy as np

from parascribe.metrics.scorer import Scores

RESAMPLES = 1000
SEED = 0
_BLOCK = 50  # resamplings at a time, so that memory stays small
Samples = dict[str, np.ndarray]  # each metric's score on every resampling


def resample(systems: Sequence[Scores]) -> list[Samples]:
    """Every system sees the same resamplings, which is what makes a test paired."""
    random, items = np.random.default_rng(SEED), len(systems[0])
    parts = [values for scores in systems for values in scores.statistics.values()]
    columns, blocks = np.hstack(parts), []
    counts = np.empty((_BLOCK, items))
    for _ in range(RESAMPLES // _BLOCK):
        for row in counts:
            row[:] = np.bincount(random.integers(items, size=items), minlength=items)
        blocks.append(counts @ columns)
    sums = iter(np.hsplit(np.vstack(blocks), np.cumsum([part.shape[1] for part in parts])))
    return [Scores({name: next(sums) for name in own.statistics}).per_item() for own in systems]


def interval(samples: np.ndarray) -> tuple[float, float]:
    # As np.percentile, whose first call takes 20 ms to import masked arrays.
    low, high = np.interp([0.025, 0.975], np.linspace(0, 1, len(samples)), np.sort(samples))
    return float(low), float(high)


def p_value(differences: np.ndarray) -> float:
    """Two-sided: how often resampling takes the difference to zero or past it."""
    rarer = min((differences <= 0).sum(), (differences >= 0).sum())
    return float(min(1, 2 * (rarer + 1) / (len(differences) + 1)))

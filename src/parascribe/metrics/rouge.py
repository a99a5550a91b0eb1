"""ROUGE-L, with precision and recall each maximised over the references."""

import numpy as np

from parascribe.metrics.ids import Texts, kernel

BETA = 1.2


@kernel
def rouge(candidates: Texts, references: Texts, spans: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(spans))
    for item in range(len(spans)):
        ours = candidates.ids[candidates.starts[item] : candidates.starts[item + 1]]
        precision = recall = 0.0
        for reference in range(spans[item, 0], spans[item, 1]):
            theirs = references.ids[references.starts[reference] : references.starts[reference + 1]]
            common = _longest_common_subsequence(ours, theirs)
            if common:
                precision = max(precision, common / len(ours))
                recall = max(recall, common / len(theirs))
        if precision:
            scores[item] = (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)
    return scores


@kernel
def _longest_common_subsequence(ours: np.ndarray, theirs: np.ndarray) -> int:
    row = np.zeros(len(theirs) + 1, np.int32)
    for word in ours:
        diagonal = 0
        for place in range(len(theirs)):
            above = row[place + 1]
            row[place + 1] = diagonal + 1 if word == theirs[place] else max(above, row[place])
            diagonal = above
    return row[-1]

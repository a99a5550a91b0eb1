"""Choosing a varied few sentences from many, by how much the others agree with them."""

from collections.abc import Iterator, Sequence

import numpy as np

from parascribe.data.vocabulary import FIRST_WORD, Vocabulary

ORDERS = 3
REDUNDANCY = 0.15


def ranked(
    sentences: Sequence[Sequence[int]],
    voters: Sequence[int],
    merit: np.ndarray,
    vocabulary: Vocabulary,
) -> Iterator[int]:
    """Indices of `sentences`, each the best addition to those before it.

    A voter is the paragraph that a sentence came from. An n-gram is worth the share of the other
    voters that use it, once. `merit` is added to each sentence's mean worth.
    """
    numbers: dict[tuple[int, ...], int] = {}
    rows, columns = [], []
    for row, sentence in enumerate(sentences):
        for order in range(1, ORDERS + 1):
            for gram in set(zip(*(sentence[start:] for start in range(order)), strict=False)):
                if min(gram) >= FIRST_WORD:
                    rows.append(row)
                    columns.append(numbers.setdefault(gram, len(numbers)))
    row_of, gram_of = np.array(rows, np.int64), np.array(columns, np.int64)
    votes = np.zeros((max(voters) + 1, len(numbers)), bool)
    votes[np.array(voters)[row_of], gram_of] = True
    worth = (votes.sum(0) - 1) / max(1, len(votes) - 1)
    is_content = np.array(
        [len(g) == 1 and vocabulary.content_keys[g[0]] is not None for g in numbers], bool
    )
    contents = np.bincount(row_of, is_content[gram_of], len(sentences)).clip(1)
    sizes = np.array([len(sentence) for sentence in sentences]) * ORDERS
    used, merit = np.zeros(len(numbers), bool), merit.astype(float)
    for _ in sentences:
        agreement = np.bincount(row_of, (worth * ~used)[gram_of], len(sentences)) / sizes
        said = np.bincount(row_of, (used & is_content)[gram_of], len(sentences)) / contents
        best = int((agreement + merit - REDUNDANCY * said).argmax())
        yield best
        merit[best] = -np.inf
        used[gram_of[row_of == best]] = True

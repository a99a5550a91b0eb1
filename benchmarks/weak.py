"""How often a search marks all of its hits weak: for absent things, present ones, and nonsense.

Usage: weak.py test|tuning-1|tuning-2 INDEX
       weak.py fit

The sets in weak_labels/ share no picture and no query, and all are model-labelled. Each lists its
pictures, which INDEX must have, and for each query those that plainly show it and those where that
is arguable. Choose settings on the tuning sets alone.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import name_the_machine, report

from parascribe import Index
from parascribe.retrieval.embedder import Embedder
from parascribe.retrieval.relevance import CONTRASTS
from parascribe.retrieval.snapshot import Snapshot

LABELS = Path(__file__).with_name("weak_labels")
TARGETS = {"absent": (85, None), "present": (None, 5), "nonsense": (85, None)}


def labels_of(name: str) -> dict:
    return json.loads((LABELS / f"{name}.json").read_text("utf-8"))


def fit() -> None:
    labels, embedder = labels_of("tuning-1"), Embedder()
    things, nonsense, contrasts = (
        [embedder.of_text(query).probe[:-1] for query in queries]
        for queries in (
            labels["things"],
            labels["nonsense"],
            (LABELS / "contrasts.txt").read_text("utf-8").split(),
        )
    )
    np.save(CONTRASTS, np.array([np.mean(things, 0), np.mean(nonsense, 0), *contrasts], np.float16))


def measure(name: str, folder: str) -> None:
    """Every thing counts alike. For a present one, a gallery has one picture of it for certain,
    and the rest by chance."""
    labels, index, random = labels_of(name), Index(folder), np.random.default_rng(0)
    paths = {row: Path(index.store.text(row)[0]) for row, _ in index.store.paragraphs()}
    by_name = {"/".join(path.parts[-n:]): row for row, path in paths.items() for n in (3, 4)}
    rows = np.array([by_name[picture] for picture in labels["pictures"]])
    draws = {10: 10, 100: 6, len(rows): 1}
    found = {(size, kind): [] for size in draws for kind in TARGETS}

    def all_weak(query, size, among, certain=None):
        gallery = random.permutation(among)
        if certain:
            one = rows[random.choice(certain)]
            gallery = np.append(one, gallery[gallery != one])
        allowed = np.isin(np.arange(index.store.rows()), gallery[:size])
        with patch.object(Snapshot, "allowed", lambda *_: allowed):
            return all(hit.weak for hit in index.search(query))

    for query in [*labels["things"], *labels["nonsense"]]:
        plain, arguable = labels["things"].get(query, ([], []))
        kind = "absent" if query in labels["things"] else "nonsense"
        without = np.delete(rows, plain + arguable)
        for size, times in draws.items():
            found[size, kind] += [all_weak(query, size, without) for _ in range(times)]
            if plain:
                found[size, "present"] += [all_weak(query, size, rows, plain) for _ in range(times)]
    for (size, kind), flags in found.items():
        title = f"{size} pictures, all weak: {len(flags) // draws[size]} {kind}"
        report(title, 100 * np.mean(flags), "%", *TARGETS[kind])


if __name__ == "__main__":
    name_the_machine()
    fit() if sys.argv[1] == "fit" else measure(*sys.argv[1:])

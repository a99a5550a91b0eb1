"""How far a verifier's expected false sentences agree with the model-labelled audit's errors.

Usage: agreement.py DATA_FOLDER MODEL [test|development] [PICTURES]
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import parascribe
from parascribe.metrics.verified import verify

AUDIT = Path(__file__).parents[1] / "data/careful/audit.jsonl"


def main(data: str, name: str, part: str = "test", most: str = "60") -> None:
    audited = defaultdict(dict)
    for row in map(json.loads, AUDIT.read_text("utf-8").splitlines()):
        if row["set"] == part:
            audited[row["image"]][row["system"]] = row
    images = sorted(np.random.default_rng(0).permutation(sorted(audited))[: int(most)])
    systems, model = sorted(audited[images[0]]), parascribe.Model(name)
    rows = [[audited[image][system] for image in images] for system in systems]
    texts = [[row["paragraph"] for row in own] for own in rows]
    scores, _ = verify(model, [[Path(data, image)] for image in images], texts)
    # Each is (systems, pictures).
    errors = np.array([[len(row["errors"]) for row in own] for own in rows])
    expected = np.array([own.per_item()["false_sentences"] for own in scores])
    words = np.array([[len(text.split()) for text in own] for own in texts])

    print(f"{model.author}, on {len(images)} pictures of the {part} audit")
    for system, theirs, ours in zip(systems, errors, expected, strict=True):
        print(f"{system:30} {theirs.mean():.2f} errors, {ours.mean():.2f} false sentences expected")
    draws = np.random.default_rng(0).integers(len(images), size=(300, len(images)))
    for label, values in {"expected false sentences": expected, "mere length": words}.items():
        ranks = [spearmanr(values[:, d].ravel(), errors[:, d].ravel())[0] for d in draws]
        low, high = np.percentile(ranks, [2.5, 97.5])
        rank = spearmanr(values.ravel(), errors.ravel())[0]
        print(f"Spearman of errors and {label}: {rank:.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])

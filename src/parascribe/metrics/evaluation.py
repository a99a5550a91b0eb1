"""Scoring a system's paragraphs, with what a reader needs to believe the scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from parascribe import __version__
from parascribe.core.errors import ParascribeError, UsageError, some_of
from parascribe.data.dataset import read_dataset
from parascribe.data.formats import Item
from parascribe.data.text import join_captions
from parascribe.metrics import bootstrap
from parascribe.metrics.health import health
from parascribe.metrics.matching import Results, match
from parascribe.metrics.scorer import Scorer

References = str | Path | Mapping[str, str | Sequence[str]] | Mapping[int, str | Sequence[str]]
FEW_FOR_CIDER = 30


@dataclass(frozen=True)
class System:
    name: str
    paragraphs: list[str]
    scores: dict[str, float]  # pycocoevalcap's keys and scales
    intervals: dict[str, tuple[float, float]]  # 95%
    health: dict[str, float]
    per_item: dict[str, np.ndarray] = field(repr=False)
    samples: bootstrap.Samples = field(repr=False)

    def summary(self) -> dict[str, Any]:
        return {**self.scores, "intervals": self.intervals, "health": self.health}


@dataclass(frozen=True)
class Evaluation:
    result: System
    other: System | None
    constant: System  # one typical paragraph, given for every picture
    items: list[Item] = field(repr=False)
    pictures: list[str] = field(repr=False)  # as the results name them, if they do
    reference_health: dict[str, float]
    signature: str
    notes: list[str]

    @property
    def scores(self) -> dict[str, float]:
        return self.result.scores

    def p_values(self) -> dict[str, float]:
        """For each metric, the paired test of `result` against `other`."""
        if self.other is None:
            return {}
        ours, theirs = self.result.samples, self.other.samples
        return {name: bootstrap.p_value(ours[name] - theirs[name]) for name in ours}

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        other = {"other": {**self.other.summary(), "p": self.p_values()}} if self.other else {}
        return {
            **self.result.summary(),
            **other,
            "constant": {**self.constant.summary(), "paragraph": mode(self.constant.paragraphs)},
            "reference_health": self.reference_health,
            "items": len(self.items),
            "signature": self.signature,
            "notes": self.notes,
        }


def evaluate(
    results: Results,
    references: References,
    *,
    against: Results | None = None,
    split: str | None = None,
    subset: bool = False,
    join: bool = False,
    frequencies: References | None = None,
) -> Evaluation:
    """Score `results`: a file, or paragraphs by id. `references` is any data set, or texts by id.

    `against` is a second system to test against. `join` makes one reference of an item's captions.
    `frequencies` is a data set for CIDEr to weigh n-grams by, in place of the references.
    """
    everything = _items(references, join)
    matches = [match(system, everything) for system in (results, against) if system is not None]
    wanted, notes = _wanted(everything, set(matches[0].texts), split)
    for matched in matches:
        notes += matched.check(everything, wanted, subset)
    wanted = [index for index in wanted if all(index in matched.texts for matched in matches)]
    if not wanted:
        raise ParascribeError(f"{matches[0].name}: no id is in both result files")
    items = [everything[index] for index in wanted]
    if empty := [item.id for item in items if not any(item.texts)]:
        notes.append(f"empty references, which score 0: {len(empty):,} ({some_of(empty, 3)})")
    if frequencies is None and len(items) < FEW_FOR_CIDER:
        notes.append(
            f"CIDEr means little on only {len(items)} of them (and is 0 on one); "
            "give --frequencies a larger data set"
        )

    weighed_by = [item.texts for item in _items(frequencies, join)] if frequencies else None
    scorer = Scorer([item.texts for item in items], weighed_by)
    training = [item for item in everything if item.split == "train"]
    outputs = [(matched.name, [matched.texts[index] for index in wanted]) for matched in matches]
    constant = typical_paragraph([item.texts[0] for item in training or items])
    # Given for its own picture, a reference would score full marks and flatter the baseline.
    others = [item.texts[0] for item in items if constant not in item.texts]
    spare = constant if training or not others else typical_paragraph(others)
    constants = [spare if constant in item.texts else constant for item in items]
    systems = score_systems(scorer, [*outputs, ("constant paragraph", constants)])
    counts = sorted({len(item.texts) for item in items})
    signature = (
        f"parascribe:{__version__}|tok:ptb|meteor:1.5-en-norm|items:{len(items)}"
        f"|refs:{counts[0]}{f'-{counts[-1]}' * (len(counts) > 1)}{'-joined' * join}"
        f"|cider-df:{f'other-{len(weighed_by)}' if weighed_by else 'references'}"
        f"|bootstrap:{bootstrap.RESAMPLES}|seed:{bootstrap.SEED}"
    )
    return Evaluation(
        result=systems[0],
        other=systems[1] if against is not None else None,
        constant=systems[-1],
        items=items,
        pictures=[matches[0].pictures.get(index, "") for index in wanted],
        reference_health=health([item.texts[0] for item in items]),
        signature=signature,
        notes=notes,
    )


def score_systems(scorer: Scorer, outputs: Sequence[tuple[str, list[str]]]) -> list[System]:
    pending = [scorer.begin(paragraphs) for _, paragraphs in outputs]
    healths = [health(paragraphs) for _, paragraphs in outputs]  # while METEOR's threads work
    scores = [finish() for finish in pending]
    return [
        System(
            name=name,
            paragraphs=paragraphs,
            scores=scored.corpus(),
            intervals={metric: bootstrap.interval(values) for metric, values in samples.items()},
            health=own_health,
            per_item=scored.per_item(),
            samples=samples,
        )
        for (name, paragraphs), scored, samples, own_health in zip(
            outputs, scores, bootstrap.resample(scores), healths, strict=True
        )
    ]


def typical_paragraph(texts: Sequence[str]) -> str:
    """Of the texts near the median length, the one whose words and word pairs are commonest."""
    texts = sorted(texts)[:: len(texts) // 500 + 1]
    words = [text.lower().replace(".", " ").split() for text in texts]
    grams = [{*w, *pairwise(w)} for w in words]
    uses = Counter(gram for own in grams for gram in own)
    median = np.median([len(w) for w in words])
    near = sorted(range(len(texts)), key=lambda i: abs(len(words[i]) - median))[
        : len(texts) // 4 + 1
    ]
    return texts[
        max(near, key=lambda i: sum(map(uses.__getitem__, grams[i])) / (len(words[i]) + 1))
    ]


def _items(references: References, join: bool) -> list[Item]:
    if isinstance(references, Mapping):
        items = [
            Item(str(key), (texts,) if isinstance(texts, str) else tuple(texts))
            for key, texts in references.items()
        ]
    else:
        items = read_dataset(references)
    return (
        [Item(i.id, (join_captions(i.texts),), i.pictures, i.split) for i in items]
        if join
        else items
    )


def _wanted(
    items: Sequence[Item], answered: set[int], split: str | None
) -> tuple[list[int], list[str]]:
    """The references to score. Results that all lie in one split are taken to be for that split."""
    notes = []
    touched = {items[index].split for index in answered}
    if split is None and len(touched) == 1 < len({item.split for item in items}):
        split = touched.pop()
        notes = [f"scored the {split} split, in which all the results lie"] if split else []
    wanted = [index for index, item in enumerate(items) if split in (None, item.split)]
    if not wanted:
        raise UsageError(f"the references have no {split} split")
    return wanted, notes

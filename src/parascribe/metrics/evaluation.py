"""Scoring a system's paragraphs, with what a reader needs to believe the scores."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from parascribe import __version__
from parascribe.core.errors import ParascribeError, UsageError, some_of
from parascribe.data.dataset import read_dataset
from parascribe.data.formats import Item
from parascribe.data.locate import PictureFinder
from parascribe.data.splits import with_saved_splits
from parascribe.data.text import join_captions
from parascribe.metrics import bootstrap
from parascribe.metrics.chair import OBJECTS
from parascribe.metrics.constant import ConstantParagraph
from parascribe.metrics.health import health
from parascribe.metrics.instances import annotated_objects
from parascribe.metrics.matching import Results, match
from parascribe.metrics.names import CHAIR, METRICS
from parascribe.metrics.scorer import Scorer, Scores
from parascribe.metrics.verified import Verifier, verify

References = str | Path | Mapping[str, str | Sequence[str]] | Mapping[int, str | Sequence[str]]
FEW_FOR_CIDER = 30


@dataclass(frozen=True)
class System:
    name: str
    paragraphs: list[str]
    scores: dict[str, float]  # pycocoevalcap's keys and scales, then those of invention
    intervals: dict[str, tuple[float, float]]  # 95%
    health: dict[str, float]
    per_item: dict[str, np.ndarray] = field(repr=False)
    samples: bootstrap.Samples = field(repr=False)
    statistics: Scores = field(repr=False)

    def invented(self, item: int) -> list[str]:
        """The COCO objects that an item's paragraph names, and its picture does not have."""
        if (found := self.statistics.invented) is None:
            return []
        own = found.ids[found.starts[item] : found.starts[item + 1]]
        return list(dict.fromkeys(OBJECTS[number] for number in own))

    def summary(self) -> dict[str, Any]:
        return {**self.scores, "intervals": self.intervals, "health": self.health}


@dataclass(frozen=True)
class Evaluation:
    result: System
    other: System | None
    constant: System  # one paragraph, given for every picture
    constant_paragraph: str
    items: list[Item] = field(repr=False)
    pictures: list[str] = field(repr=False)  # as the results name them, if they do
    reference_health: dict[str, float]
    reference_scores: dict[str, float]  # what the verifier, if there is one, makes of them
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
            "constant": {**self.constant.summary(), "paragraph": self.constant_paragraph},
            "reference_health": self.reference_health,
            **({"reference_scores": self.reference_scores} if self.reference_scores else {}),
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
    splits: str | Path | None = None,
    subset: bool = False,
    join: bool = False,
    frequencies: References | None = None,
    instances: str | Path | Sequence[str | Path] = (),
    verifier: Verifier | None = None,
    images: str | Path | None = None,
) -> Evaluation:
    """Score `results`: a file, or paragraphs by id. `references` is any data set, or texts by id.

    `against` is a second system to test against. `join` makes one reference of an item's captions.
    `splits` is a folder of `train` or `compare`, to split the references as it did.
    `frequencies` is a data set for CIDEr to weigh n-grams by, in place of the references.
    `instances` are COCO's instance files, for CHAIR. `verifier` is a model that checks each
    sentence against its picture, which is in `images` or beside the references.
    """
    everything = _items(references, join)
    if splits is not None:
        everything = with_saved_splits(everything, splits)
    matches = [match(system, everything) for system in (results, against) if system is not None]
    wanted, notes = _wanted(everything, set(matches[0].texts), split)
    for matched in matches:
        notes += matched.check(everything, wanted, subset)
    wanted = [index for index in wanted if all(index in matched.texts for matched in matches)]
    if not wanted:
        raise ParascribeError(f"{matches[0].name}: no id is in both result files")
    objects = None
    if instances:
        wanted, objects = _annotated(instances, everything, wanted, subset, notes)
    items = [everything[index] for index in wanted]
    named = [matches[0].pictures.get(index, "") for index in wanted]
    if empty := [item.id for item in items if not any(item.texts)]:
        notes.append(f"empty references, which score 0: {len(empty):,} ({some_of(empty, 3)})")
    if frequencies is None and len(items) < FEW_FOR_CIDER:
        notes.append(
            f"CIDEr means little on only {len(items)} of them (and is 0 on one); "
            "give --frequencies a larger data set"
        )

    weighed_by = [item.texts for item in _items(frequencies, join)] if frequencies else None
    scorer = Scorer([item.texts for item in items], weighed_by, objects=objects)
    outputs = [(matched.name, [matched.texts[index] for index in wanted]) for matched in matches]
    sources = [item for item in everything if item.split == "train"] or items
    constant = ConstantParagraph([item.texts for item in sources])
    # Given for its own picture, a reference's sentence would lift the baseline unfairly.
    stand_ins = {sources[index].id: text for index, text in constant.stand_ins().items()}
    outputs.append(("constant paragraph", [stand_ins.get(i.id, constant.text) for i in items]))
    firsts = [item.texts[0] for item in items]
    verified: list[Scores] = []
    if verifier:
        finder = PictureFinder(_place_of(references), Path(images) if images else None)
        pictures = _all_pictures(items, named, finder, subset, notes)
        verified, failures = verify(verifier, pictures, [*(texts for _, texts in outputs), firsts])
        notes += failures
    systems = score_systems(scorer, outputs, verified[:-1])
    counts = sorted({len(item.texts) for item in items})
    signature = (
        f"parascribe:{__version__}|tok:ptb|meteor:1.5-en-norm|items:{len(items)}"
        f"|refs:{counts[0]}{f'-{counts[-1]}' * (len(counts) > 1)}{'-joined' * join}"
        f"|cider-df:{f'other-{len(weighed_by)}' if weighed_by else 'references'}"
        f"|chair:references{'+instances' * bool(instances)}"
        f"{f'|verifier:{verifier.author}' if verifier else ''}"
        f"|bootstrap:{bootstrap.RESAMPLES}|seed:{bootstrap.SEED}"
    )
    return Evaluation(
        result=systems[0],
        other=systems[1] if against is not None else None,
        constant=systems[-1],
        constant_paragraph=constant.text,
        items=items,
        pictures=named,
        reference_health=health(firsts),
        reference_scores=verified[-1].corpus() if verified else {},
        signature=signature,
        notes=notes,
    )


def score_systems(
    scorer: Scorer, outputs: Sequence[tuple[str, list[str]]], verified: Sequence[Scores] = ()
) -> list[System]:
    count, texts = len(outputs[0][1]), [text for _, paragraphs in outputs for text in paragraphs]
    finish = scorer.begin(texts, [*range(count)] * len(outputs), METRICS + CHAIR)
    healths = [health(paragraphs) for _, paragraphs in outputs]  # while METEOR's threads work
    together = finish()
    scores = [together.part(first, first + count) for first in range(0, len(texts), count)]
    for index, more in enumerate(verified):
        scores[index] = replace(
            scores[index], statistics=scores[index].statistics | more.statistics
        )
    return [
        System(
            name=name,
            paragraphs=paragraphs,
            scores=scored.corpus(),
            intervals={metric: bootstrap.interval(values) for metric, values in samples.items()},
            health=own_health,
            per_item=scored.per_item(),
            samples=samples,
            statistics=scored,
        )
        for (name, paragraphs), scored, samples, own_health in zip(
            outputs, scores, bootstrap.resample(scores), healths, strict=True
        )
    ]


def find_pictures(
    items: Sequence[Item], named: Sequence[str], finder: PictureFinder
) -> list[list[Path]]:
    """Each item's files: as the references name them, or else as the results do."""
    found = finder.find_all(name for item in items for name in item.pictures or [item.id])
    return [
        [found[name] for name in item.pictures or [item.id] if name in found]
        or ([Path(own)] if os.path.isfile(own) else [])  # noqa: PTH113 (any text may be asked)
        for item, own in zip(items, named, strict=True)
    ]


def _all_pictures(
    items: Sequence[Item],
    named: Sequence[str],
    finder: PictureFinder,
    subset: bool,
    notes: list[str],
) -> list[list[Path]]:
    pictures = find_pictures(items, named, finder)
    if lacking := [item.id for item, own in zip(items, pictures, strict=True) if not own]:
        fault = f"items without a picture to verify: {len(lacking):,} ({some_of(lacking, 3)})"
        if not subset or len(lacking) == len(items):
            advice = "" if len(lacking) == len(items) else ", and --subset verifies the rest"
            raise ParascribeError(f"{finder.root}: {fault}; --images says where they are{advice}")
        notes.append(fault)
    return pictures


def _annotated(
    instances: str | Path | Sequence[str | Path],
    everything: Sequence[Item],
    wanted: list[int],
    subset: bool,
    notes: list[str],
) -> tuple[list[int], list[set[str]]]:
    """Those of `wanted` that the instance files list, and their objects."""
    files = [Path(instances)] if isinstance(instances, str | Path) else list(map(Path, instances))
    found = annotated_objects(files, [everything[index] for index in wanted])
    listed = {index: own for index, own in zip(wanted, found, strict=True) if own is not None}
    if lacking := [everything[index].id for index in wanted if index not in listed]:
        fault = f"{some_of(files)}: items not listed: {len(lacking):,} ({some_of(lacking, 3)})"
        if not subset or not listed:
            advice = "; add --subset to score only those that are" if listed else ""
            raise ParascribeError(fault + advice)
        notes.append(fault)
    return list(listed), list(listed.values())


def _place_of(references: References) -> Path:
    return Path() if isinstance(references, Mapping) else Path(references)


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
        raise UsageError(
            f"the references have no {split} split; --splits names a run that made one"
        )
    return wanted, notes

"""A model together with the pictures and texts that it is to be examined on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from parascribe.captioners.base import Case
from parascribe.captioners.cases import dataset_cases
from parascribe.captioners.trained import Model, Seen, gather
from parascribe.core.errors import ParascribeError
from parascribe.core.progress import log
from parascribe.data.dataset import read_dataset
from parascribe.data.formats import Item
from parascribe.data.splits import with_splits_of_model
from parascribe.data.text import split_sentences
from parascribe.generation.options import DecodingOptions
from parascribe.vision.extract import cache_pictures
from parascribe.vision.imported import FeatureFile

BATCH = 128


@dataclass
class Study:
    model: Model
    items: list[Item]
    pictures: list[str]  # each item's first
    raw: list[list[np.ndarray]]  # each item's pictures' regions
    errors: list[str]

    @classmethod
    def of(
        cls,
        model: Model,
        data: Path,
        split: str | None = None,
        images: Path | None = None,
        features: Path | None = None,
    ) -> "Study":
        """By default the test split, the model's own or the data set's, or else everything."""
        items = with_splits_of_model(read_dataset(data), model.folder)
        if split is None and any(item.split == "test" for item in items):
            split = "test"
            log.info("%s: using the test split", data)
        study = cls(model, [], [], [], [])
        cases = dataset_cases(items, data, split, images, features, study.errors)
        found = [(item, case) for item, case in cases if split_sentences(item.texts[0])]
        regions = look_with_cache(model, [case for _, case in found])
        for (item, case), seen in zip(found, regions, strict=True):
            if isinstance(seen, ParascribeError):
                study.errors.append(str(seen))
            else:
                study.items.append(item)
                study.pictures.append(case.name)
                study.raw.append(seen)
        if not study.items:
            raise ParascribeError(study.errors[0] if study.errors else f"{data}: has no text")
        for message in study.errors:
            log.error("%s", message)
        return study

    @cached_property
    def inputs(self) -> list[np.ndarray]:
        return [self.model.captioner.space.of_pictures(pictures) for pictures in self.raw]


def as_published(model: Model) -> DecodingOptions:
    """Greedy, with none of our own rules, so that they cannot blur what is measured."""
    own = model.captioner.settings.decoding
    kept = own.model_dump(
        include={"words", "sentences", "min_sentences", "max_sentences", "max_sentence_tokens"}
    )
    return DecodingOptions(
        trigram_penalty=0, distinct_sentences=False, clean_endings=False, verify=False, **kept
    )


def look_with_cache(model: Model, cases: Sequence[Case]) -> list[Seen]:
    """Like `Model.look`, but through the feature cache: analyses come back to the same pictures."""
    if model.encoder is None:
        return [seen for _, seen in model.look(cases)]
    files = cache_pictures(model.encoder, [Path(str(p)) for case in cases for p in case.pictures])
    regions = (FeatureFile(file).load() if isinstance(file, str) else file for file in files)
    return [gather(case, regions) for case in cases]

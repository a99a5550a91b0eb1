"""From a recipe's data sets to samples: texts, with the files that hold their features."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from parascribe.captioners.captioner import Captioner
from parascribe.collection.survey import folder_texts
from parascribe.core.distributed import Distributed
from parascribe.core.errors import ParascribeError, UsageError, some_of
from parascribe.core.progress import log, track
from parascribe.data.dataset import read_dataset, report_left_out, with_seeded_split
from parascribe.data.formats import Item
from parascribe.data.locate import PictureFinder
from parascribe.data.splits import Splits
from parascribe.data.text import join_captions, split_sentences
from parascribe.data.vocabulary import WordCounts
from parascribe.training.inherited_reader import InheritedReader
from parascribe.training.settings import Recipe, Source
from parascribe.vision.encoders import PictureEncoder, SentenceEncoder
from parascribe.vision.extract import cache_pictures, cache_sentences
from parascribe.vision.imported import FeatureFile, index_features
from parascribe.vision.spec import EncoderSpec

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Sample:
    id: str
    texts: tuple[str, ...]
    files: tuple[FeatureFile, ...]  # one for each picture
    source: str
    split: str
    sentence_files: tuple[FeatureFile, ...] = ()  # one for each sentence, where they are needed

    @property
    def sentences(self) -> list[str]:
        return [sentence for text in self.texts for sentence in split_sentences(text)]

    @property
    def text_only(self) -> bool:
        return not self.files


class SampleReader:
    def __init__(self, recipe: Recipe, dist: Distributed, kin: Captioner | None = None) -> None:
        """`kin` is a model of the same domain, whose verifier reads the sentences."""
        self.recipe, self.dist, self.kin = recipe, dist, kin
        self._items_read: dict[str, list[Item]] = {}
        self.unusable_pictures = 0
        self.splits: dict[str, Splits] = {}  # of each data set that has been read
        if len({bool(source.features) for source in recipe.sources.values()}) > 1:
            raise UsageError("precomputed features and pictures cannot be mixed in one run")

    @cached_property
    def spec(self) -> EncoderSpec | None:
        vision = self.recipe.vision
        if self.recipe.data.features:
            return None
        return EncoderSpec.find(vision.encoder, vision.grid, vision.revision or None, vision.side)

    def read(self, splits: Sequence[str]) -> list[Sample]:
        # Every file is parsed before any picture is encoded, so that a mistake shows at once.
        items = {name: self._items(name, source) for name, source in self.recipe.sources.items()}
        self._items_read = items
        # Text alone needs its sentences encoded; pairs then show how text and pictures differ.
        if self.recipe.is_pretrained:
            for name, part in items.items():
                if not all(item.pictures for item in part):
                    path = self.recipe.sources[name].path
                    raise UsageError(f"{path}: a pretrained decoder needs a picture for each text")
        reads_text = not self.recipe.is_pretrained and (
            "verifier" in self.recipe.stages
            or self.recipe.network.grounded
            or any(not item.pictures for part in items.values() for item in part)
        )
        samples = []
        for name, source in self.recipe.sources.items():
            wanted = [item for item in items[name] if item.split in splits]
            files = self._files(source, [item for item in wanted if item.pictures])
            usable = [
                Sample(i.id, i.texts, tuple(files[p] for p in i.pictures), name, str(i.split))
                for i in wanted
                if all(picture in files for picture in i.pictures)
            ]
            paired = [sample for sample in usable if sample.files]
            if not paired and any(item.pictures for item in wanted):
                raise ParascribeError(f"{source.path}: has no entry whose pictures can all be used")
            samples += self._with_sentences(paired) if reads_text and source.trusted else paired
            samples += self._with_sentences([sample for sample in usable if sample.text_only])
        return samples

    def _items(self, name: str, source: Source) -> list[Item]:
        if not source.path:
            raise UsageError(f"the recipe needs a data set called {name}: give --add {name}=PATH")
        as_read = read_dataset(source.path, texts=folder_texts)
        items = _labelled(source, as_read)
        if source.text_only:
            items = [replace(item, pictures=()) for item in items]
        if source.resplit:
            items = [replace(item, split=None) for item in items]
        items = with_seeded_split(items, source.val_share, source.test_share, source.split_seed)
        if not any(item.split == "train" for item in items):
            raise ParascribeError(
                f"{source.path}: none of its texts is in the training split; "
                "to ignore the splits given, add --set resplit=true"
            )
        self.splits[name] = Splits.of(items, as_read)
        return items

    def _files(self, source: Source, items: list[Item]) -> dict[str, FeatureFile]:
        if not items:
            return {}
        return self._imported(source, items) if source.features else self._encoded(source, items)

    def _imported(self, source: Source, items: list[Item]) -> dict[str, FeatureFile]:
        found = _located(source, items, index_features(Path(source.features)).find_all)
        width = next(iter(found.values())).load().shape[1]
        for file in track(found.values(), "Checking features", len(found)):
            if (other := file.load().shape[1]) != width:
                raise ParascribeError(f"{file}: {other} wide, but other features are {width} wide")
        return found

    def _encoded(self, source: Source, items: list[Item]) -> dict[str, FeatureFile]:
        finder = PictureFinder(Path(source.path), Path(source.images) if source.images else None)
        found = _located(source, items, finder.find_all)
        assert self.spec is not None
        # Patches show rounding, so what reads them sees what it will when describing: 8-bit
        # integers by default.
        detail = "colours" in self.recipe.stages
        as_described = self.recipe.is_pretrained or detail
        precision = self.recipe.precision if as_described else self.dist.precision
        encoder = PictureEncoder(self.spec, precision, self.dist.device)
        cache = partial(cache_pictures, encoder, detail=detail)
        files, results = {}, self.dist.map(cache, list(found.values()))
        for name, result in zip(found, results, strict=True):
            if isinstance(result, ParascribeError):
                log.warning("%s; left out", result)
                self.unusable_pictures += 1
            else:
                files[name] = FeatureFile(result)
        return files

    def _with_sentences(self, samples: list[Sample]) -> list[Sample]:
        texts = [sample.sentences for sample in samples]
        files = iter(self.sentence_files([sentence for text in texts for sentence in text]))
        return [
            replace(sample, sentence_files=tuple(next(files) for _ in text))
            for sample, text in zip(samples, texts, strict=True)
        ]

    def sentence_files(self, sentences: Sequence[str]) -> list[FeatureFile]:
        if not sentences:
            return []
        cache = partial(cache_sentences, self._sentence_encoder)
        return list(map(FeatureFile, self.dist.map(cache, sentences)))

    @cached_property
    def _sentence_encoder(self) -> SentenceEncoder:
        recipe = self.recipe
        if self.spec is None or not recipe.vision.centre:
            raise UsageError("text alone, grounding and verifying need SigLIP and vision.centre")
        if self.kin is None:
            return SentenceEncoder(self.spec, self.dist.precision, self.dist.device)
        teaching = (own for n, own in self._items_read.items() if recipe.sources[n].adds_words)
        texts = (t for own in teaching for item in own if item.split == "train" for t in item.texts)
        words = [word for word, n in WordCounts(texts).total.items() if n >= recipe.text.min_count]
        return InheritedReader(self.spec, self.dist, self.kin, words)


def _labelled(source: Source, as_read: list[Item]) -> list[Item]:
    items, empty = [], []
    for item in as_read:
        texts = tuple(text for text in item.texts if split_sentences(text))
        empty += [item.id] * (len(item.texts) - len(texts))
        if texts:
            texts = (join_captions(texts),) if source.join_captions else texts
            items.append(replace(item, texts=texts))
    if not items:
        raise ParascribeError(f"{source.path}: has no text for any picture ({some_of(empty, 3)})")
    report_left_out(source.path, "empty or missing texts", empty)
    return items


def _located(
    source: Source, items: list[Item], find_all: Callable[[Iterable[str]], dict[str, T]]
) -> dict[str, T]:
    names = dict.fromkeys(picture for item in items for picture in item.pictures)
    found = find_all(names)
    if not found:
        advice = f"in {source.features}" if source.features else "(give --images, or --text-only)"
        raise ParascribeError(
            f"{source.path}: found none of its pictures {advice}: {some_of(names, 3)}"
        )
    report_left_out(source.path, "missing pictures", (name for name in names if name not in found))
    return found

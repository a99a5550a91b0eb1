"""The examples of a run, and their batches. Features stay on disk until a batch needs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from parascribe.captioners.captioner import Captioner
from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.storage import load_captioner
from parascribe.core.distributed import Distributed
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.files import digest
from parascribe.data.glove import read_word_vectors
from parascribe.data.subwords import Subwords
from parascribe.data.text import count_words, split_sentences
from parascribe.data.tokenizer import EOS, FIRST_WORD, Tokenizer
from parascribe.data.vocabulary import Vocabulary, WordCounts
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.length import Unit
from parascribe.training.settings import Recipe
from parascribe.training.sources import Sample, SampleReader
from parascribe.training.text_to_regions import TextToRegions, pairs_among
from parascribe.vision.cache import PATCHES
from parascribe.vision.space import RegionSpace, centred, mean_direction, shaken

MOST_FOR_A_MEAN = 5_000
MOST_EXAMPLES = 6_000
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Example:
    """One text of a sample."""

    sample: Sample
    number: int
    text: str
    first_sentence: int  # among the sample's
    tokens: np.ndarray  # every sentence, each ending in <eos>
    words: int
    sentence_count: int  # before any truncation, like `words`

    def length(self, unit: Unit) -> int:
        return self.words if unit == "words" else self.sentence_count

    @property
    def sentences(self) -> list[np.ndarray]:
        return np.split(self.tokens, np.flatnonzero(self.tokens == EOS)[:-1] + 1)


@dataclass
class Batch:
    examples: Sequence[Example]
    regions: Regions
    text: TextBatch
    seeds: list[int]  # one for each example, the same however the batch is shared out


class Corpus:
    def __init__(self, recipe: Recipe, dist: Distributed, parent: Captioner | None = None) -> None:
        self.recipe = recipe
        self.kin = _kin(recipe, parent)
        self.reader = SampleReader(recipe, dist, self.kin)
        samples = self.reader.read(["train", "val"])
        self.spec = self.reader.spec
        self._training = [sample for sample in samples if sample.split == "train"]
        if not self._training:
            raise ParascribeError(f"{recipe.data.path}: no training picture could be used")
        self.feature_width = (samples[0].files or samples[0].sentence_files)[0].load().shape[1]
        self.tokenizer, self.word_vectors = self._tokenizer()
        self.parent = parent
        self.styles = recipe.styles
        if self.parent is not None:
            self._fit_to(self.parent)
        self.space = RegionSpace(self._picture_centre(), len(self.styles))
        # What the run learns from. A cached feature's name is a hash of the picture.
        self.fingerprint = digest(
            [digest(s.id, s.texts, s.split, [Path(f.path).name for f in s.files]) for s in samples],
            self.feature_width,
            *([[piece.strip() for piece in self.tokenizer.pieces]] if self.parent else []),
        )
        examples = self._examples(samples)
        self.train = [example for example in examples if example.sample.split == "train"]
        # With a single picture there is nothing to hold out.
        self.val = [e for e in examples if e.sample.split == "val"] or self.train[:100]

    def drawn_from(self, sources: Sequence[str], main_style: bool = False) -> list[Example]:
        """The training examples of these data sets, or with none named, of all."""
        examples = [e for e in self.train if not sources or e.sample.source in sources]
        return self.in_main_style(examples) if main_style else examples

    def in_main_style(self, examples: Sequence[Example]) -> list[Example]:
        main = [e for e in examples if self._style(e.sample) == 0]
        return main or list(examples)

    def batch(
        self, examples: Sequence[Example], seed: int, device: torch.device, noise: float = 0
    ) -> Batch:
        seeds = [seed * len(self.train) + example.number for example in examples]
        inputs = [self.regions(e.sample, s, noise) for e, s in zip(examples, seeds, strict=True)]
        text = TextBatch.of([example.sentences for example in examples], device)
        return Batch(examples, Regions.stack(inputs, device), text, seeds)

    def regions(self, sample: Sample, seed: int = 0, noise: float = 0) -> np.ndarray:
        """`noise` keeps a network from learning each training picture by heart."""
        style, centre = self._style(sample), self.space.centre
        if centre is None:
            return self.space.of_pictures([file.load() for file in sample.files], style)
        random = np.random.default_rng(seed)
        if sample.text_only:
            regions = self._text_to_regions.stand_in(self.sentence_vectors(sample), random)
        else:
            regions = np.concatenate([centred(file.load(), centre) for file in sample.files])
        return self.space.of_centred(shaken(regions, noise, random), style)

    def patches(self, samples: Sequence[Sample], device: torch.device | str = "cpu") -> Regions:
        """They are cached only for a recipe with the colours stage."""
        files = ([Path(file.path).with_suffix(PATCHES) for file in own.files] for own in samples)
        return Regions.stack([np.concatenate(list(map(np.load, own))) for own in files], device)

    def sentence_vectors(self, sample: Sample) -> np.ndarray:
        return self.centred_text(np.concatenate([file.load() for file in sample.sentence_files]))

    def centred_text(self, vectors: np.ndarray) -> np.ndarray:
        return centred(vectors, self._text_centre)

    @cached_property
    def _text_centre(self) -> np.ndarray:
        files = spread([f for s in self._training for f in s.sentence_files], MOST_FOR_A_MEAN)
        return mean_direction((file.load() for file in files), by_region=False)

    @cached_property
    def _text_to_regions(self) -> TextToRegions:
        centre = self.space.centre
        assert centre is not None
        pairs = pairs_among(self._training)
        texts = [self.sentence_vectors(sample).mean(0) for sample in pairs]
        pictures = [centred(sample.files[0].load(), centre) for sample in pairs]
        return TextToRegions.fit(texts, pictures, len(centre))

    def _style(self, sample: Sample) -> int:
        return self.styles.index(self.recipe.sources[sample.source].style)

    def _fit_to(self, parent: Captioner) -> None:
        recipe, theirs = self.recipe, parent.settings
        network = recipe.network.model_copy(update={"dropout": theirs.network.dropout})
        fits = (network, self.feature_width) == (theirs.network, theirs.feature_width)
        if not fits or self.word_vectors or set(self.styles) - set(theirs.styles):
            raise UsageError(
                f"{recipe.start_from}: its network, features, styles and word vectors are fixed"
            )
        self.styles = theirs.styles
        if isinstance(parent.tokenizer, Vocabulary) and isinstance(self.tokenizer, Vocabulary):
            self.tokenizer = parent.tokenizer.extended(self.tokenizer)

    def _picture_centre(self) -> np.ndarray | None:
        if not self.recipe.vision.centre:
            return None
        if self.kin is not None:
            return self.kin.space.centre
        files = [file for sample in self._training for file in sample.files]
        if files:
            some = (file.load() for file in spread(files, MOST_FOR_A_MEAN))
            centre = mean_direction(some, by_region=bool(self.spec))
            # One picture is not all noise.
            return centre * np.float32(len(files) / (len(files) + 1))
        bundled = load_captioner(BUNDLED)  # it knows what the mean everyday photo looks like
        if bundled.settings.encoder != self.spec:
            raise ParascribeError(
                f"{self.recipe.data.path}: text alone can train only the default encoder and grid; "
                "for others, add some pictures"
            )
        return bundled.space.centre

    def _tokenizer(self) -> tuple[Tokenizer, dict[str, np.ndarray] | None]:
        if self.recipe.is_pretrained and self.spec:
            return Subwords(self.spec.folder("tokenizer.json")), None
        settings = self.recipe.text
        teaching = (s for s in self._training if self.recipe.sources[s.source].adds_words)
        counts = WordCounts(text for sample in teaching for text in sample.texts)
        vectors = read_word_vectors(Path(settings.glove), counts.total) if settings.glove else None
        vocabulary = Vocabulary.build(counts, settings.vocabulary_size, settings.min_count, vectors)
        if len(vocabulary) == FIRST_WORD:
            raise ParascribeError(f"{self.recipe.data.path}: the training text has no words")
        return vocabulary, vectors

    def _examples(self, samples: Sequence[Sample]) -> list[Example]:
        settings, examples = self.recipe.text, list[Example]()
        for sample in samples:
            first_sentence = 0
            for place, text in enumerate(sample.texts):
                sentences = split_sentences(text)
                if text not in sample.texts[:place]:
                    encoded = map(self.tokenizer.encode, sentences[: settings.max_sentences])
                    cut = [[*ids[: settings.max_sentence_tokens], EOS] for ids in encoded]
                    if self.recipe.is_pretrained and len(cut) == len(sentences):
                        cut.append([EOS])  # it learns where a paragraph ends
                    parts = np.concatenate(cut).astype(np.int32), count_words(text), len(sentences)
                    examples.append(Example(sample, len(examples), text, first_sentence, *parts))
                first_sentence += len(sentences)
        return examples


def _kin(recipe: Recipe, parent: Captioner | None) -> Captioner | None:
    """The parent, if the recipe says that its data were of the same kind."""
    if not recipe.same_domain:
        return None
    if parent is None or parent.settings.ood_prompts != len(recipe.verifier.strangers):
        raise UsageError(
            "same_domain needs --from a model with a verifier, and its verifier.strangers"
        )
    return parent


def spread(items: Sequence[T], most: int = MOST_EXAMPLES) -> Sequence[T]:
    """At most so many, evenly through the list."""
    return items[:: len(items) // most + 1]

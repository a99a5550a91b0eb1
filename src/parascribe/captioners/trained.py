"""A model that parascribe trained: its frozen encoder, and its captioner."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Unpack

import numpy as np

from parascribe.captioners.base import Case, Describer, ModelInput, as_picture, input_name
from parascribe.captioners.captioner import seed_of_picture
from parascribe.captioners.folders import author_of, find_model, is_ours
from parascribe.captioners.storage import load_captioner
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.hardware import pick_device
from parascribe.core.streams import batched
from parascribe.data.folders import FEATURE_SUFFIXES, suffix_of
from parascribe.data.tokenizer import UNK
from parascribe.generation.drafting import Candidate
from parascribe.generation.options import Changes, DecodingOptions
from parascribe.models.batch import Regions
from parascribe.models.detector import Detected
from parascribe.vision.encoders import PictureEncoder
from parascribe.vision.extract import encode_pictures
from parascribe.vision.imported import FeatureFile, checked_regions

Seen = list[np.ndarray] | ParascribeError  # the raw regions of a case's pictures, or why not


@dataclass(frozen=True)
class Encoded:
    """A picture or case after the encoder. `Model`'s steps take it, so that it is encoded once."""

    regions: Sequence[np.ndarray]  # raw, (R, D) for each picture


Subject = ModelInput | Case | Encoded


def gather(case: Case, regions: Iterator[np.ndarray | ParascribeError]) -> Seen:
    """Take the next of `regions` for each of the case's pictures."""
    seen = [next(regions) for _ in case.pictures]
    errors = [error for error in seen if isinstance(error, ParascribeError)]
    return errors[0] if errors else [r for r in seen if isinstance(r, np.ndarray)]


class Model(Describer):
    def __init__(
        self, name: str | Path | None = None, device: str = "auto", precision: str = "auto"
    ) -> None:
        self.folder = find_model(name)
        if not is_ours(self.folder):
            raise UsageError(f"{name}: this needs a model that parascribe trained")
        self.captioner = load_captioner(self.folder).to(pick_device(device)).frozen()
        self.author = author_of(name, self.folder)
        spec = self.captioner.settings.encoder
        self.encoder = PictureEncoder(spec, precision, device) if spec else None
        self.reads_features = spec is None
        self.batch_size = 16 if self.captioner.device.type == "cpu" else 128

    def describe_many(
        self, pictures: Iterable[ModelInput | Case], **options: Unpack[Changes]
    ) -> Iterator[Description | Failure]:
        chosen = self.captioner.settings.decoding.changed(options)
        self.captioner.decoder(chosen)  # here and not in the generator, it refuses at once
        return self._describe(map(Case.of, pictures), chosen)

    def _describe(
        self, cases: Iterable[Case], options: DecodingOptions
    ) -> Iterator[Description | Failure]:
        for batch in batched(self.look(cases), self.batch_size):
            inputs = [self.captioner.space.of_pictures(s) for _, s in batch if isinstance(s, list)]
            paragraphs = iter(self.captioner.write(inputs, options) if inputs else [])
            for case, seen in batch:
                if isinstance(seen, ParascribeError):
                    yield Failure(case.name, str(seen))
                else:
                    yield Description(case.name, next(paragraphs), case.id, author=self.author)

    def encode(self, picture: Subject) -> Encoded:
        """Raises ParascribeError if the picture is unusable, as the four steps below do."""
        if isinstance(picture, Encoded):
            return picture
        ((_, seen),) = self.look([Case.of(picture)])
        if isinstance(seen, ParascribeError):
            raise seen
        return Encoded(seen)

    def draft(
        self, pictures: Iterable[Subject], **options: Unpack[Changes]
    ) -> list[list[Candidate]]:
        """For each picture, the sentences that `describe` chooses from, with their confidences."""
        decoder = self.captioner.verified_decoder(self.captioner.settings.decoding.changed(options))
        drafts = []
        for batch in batched(pictures, self.batch_size):
            seen, seeds = self._detect(batch)
            found = decoder.checker.verify(seen, decoder.draft(seen, seeds))
            drafts += [verified.candidates for verified in found]
        return drafts

    def confidences(self, picture: Subject, sentences: Sequence[str]) -> list[float]:
        """The chance that each sentence is true, whoever wrote it. Words that the model does not
        know go unchecked: `word_chances` tells which those are."""
        if not sentences:
            return []
        candidates = list(map(Candidate, sentences))
        (found,) = self.captioner.checker.verify(self._detect([picture])[0], [candidates])
        return [candidate.confidence for candidate in found.candidates]

    def word_chances(self, picture: Subject, words: Iterable[str]) -> list[float | None]:
        """The detector's chance that a paragraph about the picture has each word. None for a
        grammar word, or one that the model does not know."""
        chances = self._detect([picture])[0].logits[0].sigmoid().tolist()
        tokenizer = self.captioner.tokenizer
        ids = (tokenizer.ids.get(word.lower(), UNK) for word in words)
        return [chances[i] if tokenizer.is_content[i] else None for i in ids]

    def is_unfamiliar(self, picture: Subject) -> bool:
        """Whether it is unlike the training pictures. If so, `describe` trusts no sentence."""
        return bool(self.captioner.checker.verifier.is_unfamiliar(self._detect([picture])[0]))

    def _detect(self, pictures: Iterable[Subject]) -> tuple[Detected, list[int]]:
        """What the detector makes of the pictures, and the seed of each."""
        inputs = [self.captioner.space.of_pictures(self.encode(p).regions) for p in pictures]
        regions = Regions.stack(inputs, self.captioner.device)
        return self.captioner.checker.detect(regions), list(map(seed_of_picture, inputs))

    def look(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Seen]]:
        cases, ahead = tee(cases)
        sources = (source for case in ahead for source in case.pictures)
        regions: Iterator[np.ndarray | ParascribeError] = map(self._imported, sources)
        if self.encoder is not None:
            regions = encode_pictures(self.encoder, map(as_picture, sources))
        return ((case, gather(case, regions)) for case in cases)

    def _imported(self, source: ModelInput) -> np.ndarray | ParascribeError:
        name = input_name(source)
        try:
            if isinstance(source, np.ndarray):
                regions = checked_regions(source, name)
            elif isinstance(source, FeatureFile):
                regions = source.load()
            elif suffix_of(name) in FEATURE_SUFFIXES:
                regions = FeatureFile(name).load()
            else:
                return ParascribeError(
                    f"{name}: this model reads precomputed features, not pictures"
                )
        except ParascribeError as error:
            return error
        if regions.shape[1] != (width := self.captioner.settings.feature_width):
            return ParascribeError(f"{name}: {regions.shape[1]} wide, but the model reads {width}")
        return regions

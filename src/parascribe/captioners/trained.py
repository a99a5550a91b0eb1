"""A model that parascribe trained: its frozen encoder, and its captioner."""

from collections.abc import Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import Unpack

import numpy as np

from parascribe.captioners.base import Case, Describer, ModelInput, as_picture, input_name
from parascribe.captioners.folders import author_of, find_model, is_ours
from parascribe.captioners.storage import load_captioner
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.hardware import pick_device
from parascribe.core.streams import batched
from parascribe.data.folders import FEATURE_SUFFIXES, suffix_of
from parascribe.generation.options import Changes
from parascribe.generation.paragraphs import Decoder
from parascribe.vision.encoders import PictureEncoder
from parascribe.vision.extract import encode_pictures
from parascribe.vision.imported import FeatureFile, checked_regions

Seen = list[np.ndarray] | ParascribeError  # the raw regions of a case's pictures, or why not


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
        # Made here and not in the generator, so that wrong options are refused at once.
        decoder = self.captioner.decoder(self.captioner.settings.decoding.changed(options))
        return self._describe(map(Case.of, pictures), decoder)

    def _describe(self, cases: Iterable[Case], decoder: Decoder) -> Iterator[Description | Failure]:
        for batch in batched(self.look(cases), self.batch_size):
            inputs = [self.captioner.space.of_pictures(s) for _, s in batch if isinstance(s, list)]
            paragraphs = iter(self.captioner.write(inputs, decoder.options) if inputs else [])
            for case, seen in batch:
                if isinstance(seen, ParascribeError):
                    yield Failure(case.name, str(seen))
                else:
                    yield Description(case.name, next(paragraphs), case.id, author=self.author)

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

"""The front door: load a model, and hand it pictures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import tee
from pathlib import Path
from typing import Unpack

import numpy as np

from parascribe.data.folders import FEATURE_SUFFIXES, suffix_of
from parascribe.data.pictures import Picture, name_of
from parascribe.decoding.options import Changes
from parascribe.description import Description, Failure
from parascribe.errors import ParascribeError
from parascribe.hardware import Precision, pick_device
from parascribe.storage import find_model, load_writer
from parascribe.vision.encoders import PictureEncoder
from parascribe.vision.extract import batched, encode_pictures
from parascribe.vision.imported import FeatureFile, checked_regions
from parascribe.writer import Writer

Source = Picture | np.ndarray | FeatureFile  # a picture, or its precomputed regions
BATCH = 32


@dataclass(frozen=True)
class Case:
    """Pictures that get one paragraph between them, such as the views of one examination."""

    pictures: Sequence[Source]
    id: str | None = None
    name: str = field(default="")

    @classmethod
    def of(cls, subject: "Source | Case") -> "Case":
        case = subject if isinstance(subject, Case) else Case([subject])
        if not case.pictures:
            raise ParascribeError(f"{case.id or 'case'}: has no picture")
        return Case(case.pictures, case.id, case.name or _name(case.pictures[0]))


class Model:
    def __init__(self, writer: Writer, device: str = "auto", precision: Precision = "auto") -> None:
        self.writer = writer.to(pick_device(device)).eval()
        spec = writer.settings.encoder
        self.encoder = PictureEncoder(spec, precision, device) if spec else None

    def describe(self, picture: Source | Case, **options: Unpack[Changes]) -> Description:
        """Describe a path, a file's bytes or a Pillow image. Raises ParascribeError if unusable."""
        (result,) = self.describe_many([picture], **options)
        if isinstance(result, Failure):
            raise ParascribeError(result.message)
        return result

    def describe_many(
        self, pictures: Iterable[Source | Case], **options: Unpack[Changes]
    ) -> Iterator[Description | Failure]:
        """One result for each picture, in order, in constant memory."""
        decoder = self.writer.decoder(self.writer.settings.decoding.changed(options))
        for batch in batched(self.look(map(Case.of, pictures)), BATCH):
            inputs = [self.writer.space.of_pictures(s) for _, s in batch if isinstance(s, list)]
            paragraphs = iter(self.writer.write(inputs, decoder) if inputs else [])
            for case, seen in batch:
                if isinstance(seen, ParascribeError):
                    yield Failure(case.name, str(seen))
                else:
                    yield Description(case.name, next(paragraphs), case.id)

    def look(
        self, cases: Iterable[Case]
    ) -> Iterator[tuple[Case, list[np.ndarray] | ParascribeError]]:
        """Each case with the raw regions of its pictures, or with the reason it has none."""
        cases, ahead = tee(cases)
        sources = (source for case in ahead for source in case.pictures)
        regions = map(self._imported, sources) if self.encoder is None else self._encoded(sources)
        for case in cases:
            seen = [next(regions) for _ in case.pictures]
            errors = [error for error in seen if isinstance(error, ParascribeError)]
            yield case, errors[0] if errors else [r for r in seen if isinstance(r, np.ndarray)]

    def _encoded(self, sources: Iterable[Source]) -> Iterator[np.ndarray | ParascribeError]:
        assert self.encoder is not None
        return encode_pictures(self.encoder, map(_as_picture, sources))

    def _imported(self, source: Source) -> np.ndarray | ParascribeError:
        name = _name(source)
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
        if regions.shape[1] != (width := self.writer.settings.feature_width):
            return ParascribeError(f"{name}: {regions.shape[1]} wide, but the model reads {width}")
        return regions


def load(
    name: str | Path | None = None, device: str = "auto", precision: Precision = "auto"
) -> Model:
    """The bundled model, the one in a folder, or one from the hub by its name."""
    return Model(load_writer(find_model(name)), device, precision)


def _as_picture(source: Source) -> Picture:
    if isinstance(source, np.ndarray | FeatureFile):
        raise ParascribeError(
            f"{_name(source)}: this model reads a path, bytes or a Pillow image, not features"
        )
    return source


def _name(source: Source) -> str:
    if isinstance(source, FeatureFile):
        return source.image or source.path
    return "<array>" if isinstance(source, np.ndarray) else name_of(source)

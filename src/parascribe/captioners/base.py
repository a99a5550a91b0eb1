"""What every model offers, whether parascribe trained it or transformers loads it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from parascribe.captioners.folders import find_model, is_ours
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.data.pictures import Picture, name_of
from parascribe.generation.options import Changes
from parascribe.vision.imported import FeatureFile

Source = Picture | np.ndarray | FeatureFile  # a picture, or its precomputed regions


@dataclass(frozen=True)
class Case:
    """Pictures that get one paragraph between them, such as the views of one examination."""

    pictures: Sequence[Source]
    id: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.pictures, str | bytes) or not self.pictures:
            raise UsageError("a case needs a list of one or more pictures")

    @classmethod
    def of(cls, subject: "Source | Case") -> "Case":
        return subject if isinstance(subject, Case) else Case([subject])

    @property
    def name(self) -> str:
        return source_name(self.pictures[0])


class Describer(ABC):
    reads_features = False  # precomputed regions, rather than pictures

    def describe(self, picture: Source | Case, **options: Unpack[Changes]) -> Description:
        """Describe a path, a file's bytes or a Pillow image. Raises ParascribeError if unusable."""
        (result,) = self.describe_many([picture], **options)
        if isinstance(result, Failure):
            raise ParascribeError(result.message)
        return result

    @abstractmethod
    def describe_many(
        self, pictures: Iterable[Source | Case], **options: Unpack[Changes]
    ) -> Iterator[Description | Failure]:
        """One result for each picture, in order, in constant memory."""


def load(
    name: str | Path | None = None, device: str = "auto", precision: str = "auto"
) -> Describer:
    """The bundled model, the one in a folder, or one from the hub by its name."""
    folder = find_model(name)
    if is_ours(folder):
        from parascribe.captioners.trained import Model

        return Model(folder, device, precision)
    from parascribe.captioners.huggingface import Teacher

    return Teacher(folder, str(name), device, precision)


def as_picture(source: Source) -> Picture:
    if isinstance(source, np.ndarray | FeatureFile):
        raise UsageError(
            f"{source_name(source)}: this model reads a path, bytes or a Pillow image, not features"
        )
    return source


def source_name(source: Source) -> str:
    if isinstance(source, FeatureFile):
        return source.image or source.path
    return "<array>" if isinstance(source, np.ndarray) else name_of(source)

"""What every model offers, whether parascribe trained it or transformers loads it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.data.pictures import Picture, name_of
from parascribe.generation.options import Changes
from parascribe.vision.imported import FeatureFile

ModelInput = Picture | np.ndarray | FeatureFile  # a picture, or its precomputed regions


@dataclass(frozen=True)
class Case:
    """Pictures that get one paragraph between them, such as the views of one examination."""

    pictures: Sequence[ModelInput]
    id: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.pictures, str | bytes) or not self.pictures:
            raise UsageError("a case needs a list of one or more pictures")

    @classmethod
    def of(cls, subject: "ModelInput | Case") -> "Case":
        return subject if isinstance(subject, Case) else Case([subject])

    @property
    def name(self) -> str:
        return input_name(self.pictures[0])


class Describer(ABC):
    author: str  # its name and a short version that changes with its weights: "bundled 1a2b3c4d"
    reads_features = False  # precomputed regions, rather than pictures

    def describe(self, picture: ModelInput | Case, **options: Unpack[Changes]) -> Description:
        """Describe a path, a file's bytes or a Pillow image. Raises ParascribeError if unusable."""
        (result,) = self.describe_many([picture], **options)
        if isinstance(result, Failure):
            raise ParascribeError(result.message)
        return result

    @abstractmethod
    def describe_many(
        self, pictures: Iterable[ModelInput | Case], **options: Unpack[Changes]
    ) -> Iterator[Description | Failure]:
        """One result for each picture, in order, in constant memory."""


def as_picture(source: ModelInput) -> Picture:
    if isinstance(source, np.ndarray | FeatureFile):
        raise UsageError(
            f"{input_name(source)}: this model reads a path, bytes or a Pillow image, not features"
        )
    return source


def input_name(source: ModelInput) -> str:
    if isinstance(source, FeatureFile):
        return source.image or source.path
    return "<array>" if isinstance(source, np.ndarray) else name_of(source)

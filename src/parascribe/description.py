"""What describing a picture gives back."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Sentence:
    text: str
    confidence: float | None = None  # 0 to 1; None from a model without a verifier


@dataclass(frozen=True)
class Description:
    image: str  # the path as it was given
    sentences: tuple[Sentence, ...]
    image_id: str | None = None  # when the picture came from a data set

    @property
    def paragraph(self) -> str:
        return paragraph_of(self.sentences)


@dataclass(frozen=True)
class Failure:
    image: str
    message: str  # one line that names the file and the cause


def paragraph_of(sentences: Iterable[Sentence]) -> str:
    return " ".join(sentence.text for sentence in sentences).replace("。 ", "。")

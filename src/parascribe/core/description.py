"""What describing a picture gives back."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

ALT_TEXT_CHARACTERS = 250  # IPTC's limit


@dataclass(frozen=True)
class Sentence:
    text: str
    confidence: float | None = None  # 0 to 1; None from a model without a verifier
    doubtful: bool = False  # unlikely, yet needed for the length that was asked for, or to open


@dataclass(frozen=True)
class Description:
    image: str  # the path as it was given
    sentences: tuple[Sentence, ...]
    image_id: str | None = None  # when the picture came from a data set
    keywords: tuple[str, ...] = ()
    text: str = ""  # large print that was read in the picture
    author: str = ""  # who wrote the sentences: a model's name and version, or "person"

    @property
    def paragraph(self) -> str:
        return paragraph_of(self.sentences)

    @property
    def unsure(self) -> bool:
        """The model had nothing that it could stand by, so the paragraph is empty."""
        return not self.sentences

    @property
    def alt_text(self) -> str:
        """As many opening sentences as fit in 250 characters."""
        openings = (
            paragraph_of(self.sentences[:count]) for count in range(len(self.sentences), 0, -1)
        )
        whole = next((text for text in openings if len(text) <= ALT_TEXT_CHARACTERS), None)
        return whole or "".join(
            textwrap.wrap(self.paragraph, ALT_TEXT_CHARACTERS, max_lines=1, placeholder="…")
        )


@dataclass(frozen=True)
class Failure:
    image: str
    message: str  # one line that names the file and the cause


def paragraph_of(sentences: Iterable[Sentence]) -> str:
    return " ".join(sentence.text for sentence in sentences).replace("。 ", "。")

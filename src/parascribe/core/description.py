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
        """The first sentence, cut at a word if it is too long. Empty if it is doubtful."""
        if self.unsure or self.sentences[0].doubtful:
            return ""
        first = self.sentences[0].text
        if len(first) <= ALT_TEXT_CHARACTERS:
            return first
        lines = textwrap.wrap(first, ALT_TEXT_CHARACTERS - 1, break_on_hyphens=False)
        return lines[0].rstrip(",;:") + "…"

    @property
    def rest(self) -> str:
        """What the paragraph adds to the alt text: IPTC's extended description."""
        is_said = not self.unsure and self.alt_text == self.sentences[0].text
        return paragraph_of(self.sentences[is_said:])


@dataclass(frozen=True)
class Failure:
    image: str
    message: str  # one line that names the file and the cause


def paragraph_of(sentences: Iterable[Sentence]) -> str:
    return " ".join(sentence.text for sentence in sentences).replace("。 ", "。")

"""A picture's text: a model's draft, with whatever a person wrote laid over it."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from parascribe.core.description import Description, Sentence
from parascribe.data.text import split_sentences

PERSON = "person"


@dataclass
class Words:
    """What a person wrote. Whatever is empty is left to the model."""

    paragraph: str = ""
    alt_text: str = ""
    keywords: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # keywords that they took away

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def updated(self, new: "Words") -> "Words":
        return Words(
            new.paragraph or self.paragraph,
            new.alt_text or self.alt_text,
            without(distinct(self.keywords + new.keywords), new.dropped),
            without(distinct(self.dropped + new.dropped), new.keywords),
        )


@dataclass(frozen=True)
class Edited(Description):
    """A description that gives a person's words back as they were typed."""

    words: Words = field(default_factory=Words)

    @property
    def paragraph(self) -> str:
        return self.words.paragraph or super().paragraph

    @property
    def alt_text(self) -> str:
        return self.words.alt_text or super().alt_text


def combined(image: str, draft: Description | None, words: Words, id: str | None = None) -> Edited:
    draft = draft or Description(image, ())
    sentences = sentences_of(words.paragraph) if words.paragraph else draft.sentences
    keywords = without(distinct([*words.keywords, *draft.keywords]), words.dropped)
    author = PERSON if words.paragraph else draft.author
    return Edited(image, sentences, id, tuple(keywords), draft.text, author, words)


def sentences_of(paragraph: str) -> tuple[Sentence, ...]:
    return tuple(map(Sentence, split_sentences(paragraph) or filter(None, [paragraph])))


def text_id(text: str) -> str:
    """The same for a text that an editor has only wrapped or saved again."""
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:16]


def distinct(keywords: Iterable[str]) -> list[str]:
    spellings: dict[str, str] = {}
    for keyword in keywords:
        spellings.setdefault(_folded(keyword), keyword)
    return list(spellings.values())


def without(keywords: Iterable[str], others: Iterable[str]) -> list[str]:
    unwanted = {_folded(other) for other in others}
    return [keyword for keyword in keywords if _folded(keyword) not in unwanted]


def _folded(keyword: str) -> str:
    return unicodedata.normalize("NFC", keyword).casefold()

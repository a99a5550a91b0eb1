"""How to decode. A model stores its own options, and a caller may change any of them."""

from collections.abc import Sequence
from typing import Literal, Self, TypedDict

from pydantic import Field, model_validator

from parascribe.core.errors import UsageError
from parascribe.data.text import tokenize
from parascribe.models.settings import Settings, validated

# For the selector: a cosine to a chosen sentence, and what each unit past it costs.
PARAPHRASE = (0.7, 2.0)
DecodingMethod = Literal["greedy", "sample", "beam"]


class Changes(TypedDict, total=False):
    """The options that `describe` takes as keywords. None keeps the model's own."""

    words: int | None
    sentences: int | None
    method: DecodingMethod | None
    temperature: float | None
    beams: int | None
    seed: int | None
    trigram_penalty: float | None
    distinct_sentences: bool | None
    clean_endings: bool | None
    no_echo: bool | None
    sample_length: bool | None
    neutral: bool | None
    forbid: Sequence[str] | None
    opening: str | None
    verify: bool | None
    min_confidence: float | None
    prompt: str | None  # for a model that transformers loads


class DecodingOptions(Settings):
    method: DecodingMethod = "greedy"
    temperature: float = Field(default=1.0, gt=0)
    beams: int = Field(default=3, ge=1, le=32)
    seed: int = Field(default=0, ge=0)

    # Length: a number of words or of sentences, or with both 0 what the length model predicts.
    words: int = Field(default=0, ge=0, le=2000)
    sentences: int = Field(default=0, ge=0, le=200)
    sample_length: bool = False  # draw NModel's length, as the PaG paper does
    min_sentences: int = Field(default=1, ge=1)  # these two clamp a predicted sentence count
    max_sentences: int = Field(default=20, ge=1)
    max_sentence_tokens: int = Field(default=60, ge=2, le=500)

    trigram_penalty: float = Field(default=3.0, ge=0)  # the beta of rules.TrigramPenalty
    distinct_sentences: bool = True
    clean_endings: bool = True  # no sentence stops on "the", or is cut off at the cap
    no_echo: bool = False  # no content word twice in a sentence

    neutral: bool = False  # "person" and "child", never a sex
    # No sex unless it is sure, no hue in a grey picture, and no scene in a blank or tiny one.
    cautious: bool = False

    forbid: tuple[str, ...] = ()  # words and phrases
    opening: str = Field(default="", max_length=1000)  # the paragraph's first words

    # With a verifier: draw several paragraphs, and keep their best-supported sentences.
    verify: bool = True
    drafts: int = Field(default=12, ge=2, le=64)
    min_confidence: float = Field(default=0.0, ge=0, le=1)  # below it a sentence is doubtful

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.words and self.sentences:
            raise ValueError("give words or sentences, not both")
        if self.min_sentences > self.max_sentences:
            raise ValueError("min_sentences is above max_sentences")
        return self

    @property
    def has_length(self) -> bool:
        return bool(self.words or self.sentences)

    @property
    def forbidden(self) -> list[list[str]]:
        """Each forbidden phrase as lower-case tokens, and again with a plural ending."""
        phrases = filter(None, (tokenize(phrase.lower()) for phrase in self.forbid))
        return [[*words[:-1], words[-1] + end] for words in phrases for end in ("", "s", "es")]

    def forbids(self, sentence: str) -> bool:
        text = f" {' '.join(tokenize(sentence.lower()))} "
        return any(f" {' '.join(words)} " in text for words in self.forbidden)

    def changed(self, changes: Changes) -> "DecodingOptions":
        given = {name: value for name, value in changes.items() if value is not None}
        if "prompt" in given:
            raise UsageError("a prompt is for models that transformers loads; try an opening")
        if isinstance(given.get("forbid"), str):
            given["forbid"] = [given["forbid"]]
        if "method" in given:  # the verifier has its own way of drawing sentences
            given.setdefault("verify", False)
        kept = self.model_dump()
        if "words" in given or "sentences" in given:
            kept.update(words=0, sentences=0)
        return validated(DecodingOptions, kept | given)

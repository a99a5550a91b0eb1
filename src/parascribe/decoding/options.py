"""How to decode. A model stores its own options, and a caller may change any of them."""

from typing import Literal, Self, TypedDict

from pydantic import Field, model_validator

from parascribe.models.settings import Settings, validated

Method = Literal["greedy", "sample", "beam"]


class Changes(TypedDict, total=False):
    """The options that `describe` takes as keywords. None keeps the model's own."""

    words: int | None
    sentences: int | None
    method: Method | None
    temperature: float | None
    beams: int | None
    seed: int | None
    trigram_penalty: float | None
    distinct_sentences: bool | None
    clean_endings: bool | None
    no_echo: bool | None
    sample_length: bool | None


class DecodingOptions(Settings):
    method: Method = "greedy"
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

    trigram_penalty: float = Field(default=3.0, ge=0)  # beta in the ParaCNN paper
    distinct_sentences: bool = True
    clean_endings: bool = True  # no sentence stops on "the", or is cut off at the cap
    no_echo: bool = False  # no content word twice in a sentence

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.words and self.sentences:
            raise ValueError("give words or sentences, not both")
        if self.min_sentences > self.max_sentences:
            raise ValueError("min_sentences is above max_sentences")
        return self

    def changed(self, changes: Changes) -> "DecodingOptions":
        given = {name: value for name, value in changes.items() if value is not None}
        kept = self.model_dump()
        if "words" in given or "sentences" in given:
            kept.update(words=0, sentences=0)
        return validated(DecodingOptions, kept | given)

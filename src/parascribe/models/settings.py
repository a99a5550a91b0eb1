"""The shapes of the networks, as recipes set them and model folders store them."""

from typing import Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.plugins import is_import_path

KINDS = ("pag", "paracnn", "pretrained")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=BaseModel)


def validated(kind: type[S], values: object, file: object = None) -> S:
    """`values` as settings, or one line about the first that is wrong (in `file`, if stored)."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        name = ".".join(map(str, first["loc"]))
        message = f"{name}: " * bool(name) + problem.removeprefix("Value error, ")
        raise (ParascribeError(f"{file}: {message}") if file else UsageError(message)) from error


class NetworkSettings(Settings):
    kind: str = "pag"  # one of KINDS, or a ParagraphModel's import path
    width: int = Field(default=256, gt=0)  # hidden states, attention, and PaG's sentence code
    embedding: int = Field(default=128, gt=0)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    grounded: bool = False  # PaG only: a word detector steers every word

    rank: int = Field(default=16, gt=0)  # of a pretrained decoder's adapters
    options: dict[str, JsonValue] = {}  # for a network from outside the package

    # ParaCNN only
    kernel: int = Field(default=5, ge=2)
    topic_layers: int = Field(default=4, gt=0)
    word_layers: int = Field(default=5, gt=0)
    topics: Literal["cnn", "rnn"] = "cnn"
    words: Literal["cnn", "rnn", "transformer"] = "cnn"
    context: Literal["none", "mean", "self-attention"] = "mean"
    visual_attention: bool = False
    heads: int = Field(default=8, gt=0)
    transformer_layers: int = Field(default=3, gt=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind not in KINDS and not is_import_path(self.kind):
            raise ValueError(f"kind must be {', '.join(KINDS)}, or an import path: module:Class")
        if self.options and self.kind in KINDS:
            raise ValueError("options are for a network from outside the package")
        uses_heads = self.context == "self-attention" or self.words == "transformer"
        if self.kind == "paracnn" and uses_heads and self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        if self.kind != "pag" and self.grounded:
            raise ValueError("grounded is for PaG only")
        return self


class Shape(Settings):
    """The sizes that come from the data."""

    features: int = Field(gt=0)
    vocabulary: int = Field(gt=0)

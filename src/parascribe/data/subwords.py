"""A pretrained decoder's own subword tokeniser."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import tokenizers

from parascribe.core.errors import ParascribeError
from parascribe.data.text import is_finished
from parascribe.data.tokenizer import FIRST_WORD, Tokenizer


class Subwords(Tokenizer):
    """Its first four ids are special, and serve as ours. <eos> stands for a final full stop."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.inner = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.special = set(self.inner.get_added_tokens_decoder())
        if not self.special.issuperset(range(FIRST_WORD)):
            raise ParascribeError(f"{folder}: its tokeniser is not of SmolVLM's kind")
        self.inner.encode_special_tokens = True  # "<image>" in a user's text stays text

    @cached_property
    def pieces(self) -> list[str]:
        pieces = self.inner.decode_batch([[i] for i in range(self.inner.get_vocab_size())])
        return ["" if index in self.special else piece for index, piece in enumerate(pieces)]

    @cached_property
    def words(self) -> list[str]:
        return [word.strip() for word in super().words]

    @cached_property
    def never_written(self) -> list[int]:
        """Markup and line breaks."""
        own = enumerate(self.pieces[FIRST_WORD:], FIRST_WORD)
        return [index for index, piece in own if not piece or not piece.isprintable()]

    def encode(self, sentence: str) -> list[int]:
        return self.template(" " + sentence.removesuffix("."))

    def template(self, *parts: str) -> list[int]:
        """Text as it stands, and special tokens where they are parts of their own."""
        ids: list[int] = []
        for part in parts:
            if (known := self.inner.token_to_id(part)) is not None and known in self.special:
                ids.append(known)
            else:
                ids += self.inner.encode(part, add_special_tokens=False).ids
        return ids

    def decode(self, ids: Sequence[int], after: str = "") -> str:
        text = (after + self.inner.decode([i for i in ids if i not in self.special])).strip()
        ends = is_finished(text) and not text.endswith('"')
        return text[:1].upper() + text[1:] + "." * (bool(text) and not ends)

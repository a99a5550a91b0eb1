"""The PaG paper's two ways to rank a gallery. Each gives every picture a score for a query."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from parascribe.captioners.writer import Writer
from parascribe.core.errors import UsageError
from parascribe.core.streams import batched
from parascribe.data.text import is_word, tokenize
from parascribe.models.batch import Regions, Text


class TextMethod:
    """TF-IDF cosine between the query and each picture's generated paragraph."""

    def __init__(self, paragraphs: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.size, self.vectorizer = len(paragraphs), TfidfVectorizer(analyzer=_words)
        self.gallery = (
            self.vectorizer.fit_transform(paragraphs).tocsc() if any(paragraphs) else None
        )

    def scores(self, query: str) -> np.ndarray:
        if self.gallery is None:
            return np.zeros(self.size)
        vector = self.vectorizer.transform([query])
        return np.asarray(self.gallery[:, vector.indices] @ vector.data)


def _words(text: str) -> list[str]:
    return [token for token in tokenize(text.lower()) if is_word(token)]


class EncodingMethod:
    """MEG encodes the query with each candidate picture, to be matched with PaG's codes."""

    def __init__(self, writer: Writer, codes: Iterable[np.ndarray]) -> None:
        """`codes` are each picture's g_0 and then its sentence codes."""
        if writer.meg is None:
            raise UsageError("the encoding method needs a PaG model that was trained with MEG")
        self.meg, self.vocabulary, self.device = writer.meg, writer.vocabulary, writer.device
        self.blocks = []
        for block in batched(codes, 4096):
            padded = Regions.stack(block, self.device)
            self.blocks.append(
                (
                    padded.values[:, 0].clone(),
                    F.normalize(padded.values[:, 1:], dim=-1),
                    padded.mask[:, 1:],
                )
            )

    @torch.no_grad()
    def scores(self, query: str) -> np.ndarray:
        text = Text.of([self.vocabulary.encode_paragraph(query)], self.device)
        read = self.meg.read_sentences(text)  # once: it needs no picture
        scores = []
        for first, predicted, real in self.blocks:
            codes = F.normalize(self.meg.codes(first, read.expand(len(first), -1, -1)), dim=-1)
            scores.append((codes @ predicted.mT).masked_fill(~real[:, None], -1).amax(2).mean(1))
        return torch.cat(scores).cpu().numpy()

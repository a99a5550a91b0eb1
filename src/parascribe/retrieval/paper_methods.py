"""The PaG paper's two ways to score a gallery: by its paragraphs, and by its sentence codes."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from parascribe.captioners.captioner import Captioner
from parascribe.core.errors import UsageError
from parascribe.core.streams import batched
from parascribe.data.text import is_word, tokenize
from parascribe.models.batch import Regions, TextBatch


class TextRanker:
    """TF-IDF cosine between the query and each picture's paragraph."""

    def __init__(self, paragraphs: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.vectorizer, self.size = TfidfVectorizer(analyzer=_words), len(paragraphs)
        self.gallery = (
            self.vectorizer.fit_transform(paragraphs).tocsc() if any(paragraphs) else None
        )

    def scores(self, query: str) -> np.ndarray:
        """-inf for the pictures that share no word with the query."""
        if self.gallery is None:
            return np.full(self.size, -np.inf)
        vector = self.vectorizer.transform([query])
        scores = np.asarray(self.gallery[:, vector.indices] @ vector.data)
        return np.where(scores > 0, scores, -np.inf)


def _words(text: str) -> list[str]:
    return [token for token in tokenize(text.lower()) if is_word(token)]


class EncodingRanker:
    """MEG encodes the query with each candidate picture, to be matched with PaG's codes."""

    def __init__(self, captioner: Captioner, codes: Iterable[np.ndarray]) -> None:
        """`codes` are each picture's g_0 and then its sentence codes."""
        if captioner.meg is None:
            raise UsageError("the encoding method needs a PaG model that was trained with MEG")
        self.meg, self.tokenizer, self.device = (
            captioner.meg,
            captioner.tokenizer,
            captioner.device,
        )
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
        text = TextBatch.of([self.tokenizer.encode_paragraph(query)], self.device)
        read = self.meg.read_sentences(text)  # once: it needs no picture
        scores = []
        for first, predicted, real in self.blocks:
            codes = F.normalize(self.meg.codes(first, read.expand(len(first), -1, -1)), dim=-1)
            scores.append((codes @ predicted.mT).masked_fill(~real[:, None], -1).amax(2).mean(1))
        return torch.cat(scores).cpu().numpy() if scores else np.zeros(0)

"""Ranking a gallery: by vectors, or in the PaG paper's two ways.

Search and `analyze retrieval` both call these.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from parascribe.captioners.captioner import Captioner
from parascribe.core.errors import UsageError
from parascribe.core.streams import batched
from parascribe.data.text import is_word, tokenize
from parascribe.models.batch import Regions, TextBatch
from parascribe.retrieval.embedder import Query

Ranking = list[tuple[int, float]]  # pictures by number, with their scores, the best first
SHORTLIST = 100


def rank_by_vectors(
    query: Query,
    vectors: torch.Tensor,
    regions_of: Callable[[int], np.ndarray],
    name_of: Callable[[int], str],
    top: int,
    bonus: np.ndarray | None = None,
) -> Ranking:
    """Scan every row of `vectors` in half precision, then score the best again in full. Ties go
    by name. `bonus` is added to each row's score, and -inf there leaves the row out."""
    bonus = np.zeros(len(vectors), np.float32) if bonus is None else bonus
    rough = torch.mv(vectors, torch.from_numpy(query.probe).half()) + torch.from_numpy(bonus)
    rows = rough.topk(min(int(np.isfinite(bonus).sum()), max(SHORTLIST, top))).indices.tolist()
    scores = vectors[rows].float().numpy() @ query.probe + bonus[rows]
    if rows and query.sentences is not None:
        scores += query.region_bonus(np.stack(list(map(regions_of, rows))))
    ranking = [(row, round(float(score), 6)) for row, score in zip(rows, scores, strict=True)]
    return sorted(ranking, key=lambda hit: (-hit[1], name_of(hit[0])))[:top]


def best_of(scores: np.ndarray, top: int) -> Ranking:
    """Ties keep the gallery's order, and -inf is left out."""
    order = np.argsort(-scores, kind="stable")[:top]
    return [(int(i), round(float(scores[i]), 6)) for i in order if scores[i] > -np.inf]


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

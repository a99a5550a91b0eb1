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
    unused: torch.Tensor | None = None,
) -> Ranking:
    """Scan every row of `vectors` in half precision, then score the best again in full. Ties go
    by name."""
    rough, used = torch.mv(vectors, torch.from_numpy(query.probe).half()), len(vectors)
    if unused is not None:
        rough, used = rough.index_fill_(0, unused, -torch.inf), used - len(unused)
    rows = rough.topk(min(used, max(SHORTLIST, top))).indices.tolist()
    scores = vectors[rows].float().numpy() @ query.probe
    if rows and query.sentences is not None:
        scores += query.region_bonus(np.stack(list(map(regions_of, rows))))
    ranking = [(row, round(float(score), 6)) for row, score in zip(rows, scores, strict=True)]
    return sorted(ranking, key=lambda hit: (-hit[1], name_of(hit[0])))[:top]


def _best(scores: np.ndarray, top: int) -> Ranking:
    """Ties keep the gallery's order."""
    return [(int(i), round(float(scores[i]), 6)) for i in np.argsort(-scores, kind="stable")[:top]]


class TextRanker:
    """TF-IDF cosine between the query and each picture's paragraph."""

    def __init__(self, paragraphs: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.vectorizer = TfidfVectorizer(analyzer=_words)
        self.gallery = (
            self.vectorizer.fit_transform(paragraphs).tocsc() if any(paragraphs) else None
        )

    def rank(self, query: str, top: int) -> Ranking:
        """Pictures that share no word with the query are left out."""
        if self.gallery is None:
            return []
        vector = self.vectorizer.transform([query])
        scores = np.asarray(self.gallery[:, vector.indices] @ vector.data)
        return [hit for hit in _best(scores, top) if hit[1] > 0]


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
    def rank(self, query: str, top: int) -> Ranking:
        text = TextBatch.of([self.tokenizer.encode_paragraph(query)], self.device)
        read = self.meg.read_sentences(text)  # once: it needs no picture
        scores = []
        for first, predicted, real in self.blocks:
            codes = F.normalize(self.meg.codes(first, read.expand(len(first), -1, -1)), dim=-1)
            scores.append((codes @ predicted.mT).masked_fill(~real[:, None], -1).amax(2).mean(1))
        return _best(torch.cat(scores).cpu().numpy(), top) if scores else []

"""Word detectors: the logit that a paragraph about a picture has each word."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.models.batch import Regions
from parascribe.models.layers import Linear
from parascribe.models.settings import Shape

COSINE_SCALE = 8.0
VECTOR_LENGTH = 30.0  # stored this long, the word vectors change slowly beside the other weights


@dataclass
class Detected(Regions):
    """Regions that a detector has seen, so that nothing need run it on them again."""

    logits: Tensor  # (B, C)
    support: Tensor  # (B, C) as the verifier measures it
    patches: Regions | None = None  # for a colour binder

    def __getitem__(self, rows: Tensor) -> "Detected":
        parts = self.values[rows], self.mask[rows], self.logits[rows], self.support[rows]
        return Detected(*parts, self.patches[rows] if self.patches else None)


class WordDetector(nn.Sequential):
    """Learns every word from its examples alone."""

    def __init__(self, shape: Shape, width: int = 384, dropout: float = 0.35) -> None:
        last = Linear(width, shape.vocabulary)
        super().__init__(Linear(shape.features, width), nn.GELU(), nn.Dropout(dropout), last)

    def forward(self, regions: Regions) -> Tensor:
        """(B, C)"""
        return super().forward((regions.values[:, 0] + regions.mean()) / 2).float()


class Grounding(nn.Module):
    """Adds each word's likeness to the regions in the encoder's own space, which tells a parrot
    from a pigeon after a handful of examples, and steers the decoder by the result."""

    usual: Tensor  # (C,) each word's logit before any picture is seen
    is_content: Tensor  # (C,) grammar words claim nothing

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.learnt = WordDetector(shape, 256, 0.5)
        self.vectors = nn.Parameter(torch.zeros(shape.vocabulary, shape.features))
        self.shared = nn.Parameter(torch.tensor([1.3, 2.0]))  # the whole picture; the best region
        self.own = nn.Parameter(torch.zeros(shape.vocabulary, 2))
        self.register_buffer("usual", torch.zeros(shape.vocabulary))
        self.register_buffer("is_content", torch.zeros(shape.vocabulary))

    def forward(self, regions: Regions) -> Tensor:
        """(B, C)"""
        cosines = (F.normalize(regions.values, dim=-1) @ self.vectors.T).float() / VECTOR_LENGTH
        best = cosines.masked_fill(~regions.mask[..., None], -1).amax(1)
        likeness = (torch.stack([cosines[:, 0], best], -1) * (self.shared + self.own / 2)).sum(-1)
        learnt = self.learnt(Regions(regions.values / 4, regions.mask))
        return self.usual - 1.5 + learnt + COSINE_SCALE * likeness

    @torch.no_grad()
    def evidence(self, regions: Regions) -> Tensor:
        """(B, C) how much likelier each picture makes each word, in log-odds."""
        logits = regions.logits if isinstance(regions, Detected) else self.train(False)(regions)
        return (logits - self.usual) * self.is_content

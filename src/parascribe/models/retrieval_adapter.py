"""How search sees a picture: nearer to the way that people write about it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TOPICS = 1024
HUB_NEIGHBOURS = 4


class RetrievalAdapter(nn.Module):
    """As made, it only blends the regions. training/retrieval_adapter.py fits the rest."""

    shift: Tensor  # (D, D)
    topics: Tensor  # (TOPICS, D) typical sentences

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(features, features))
        self.register_buffer("topics", torch.zeros(TOPICS, features))

    def forward(self, regions: Tensor) -> Tensor:
        """From unit regions (B, R, D) to each picture's unit vector and its hubness, (B, D + 1)."""
        vectors = self.shifted(self.blended(regions), self.shift)
        hubness = (vectors @ self.topics.T).topk(HUB_NEIGHBOURS).values.mean(1, keepdim=True)
        return torch.cat([vectors, hubness], 1)

    @staticmethod
    def blended(regions: Tensor) -> Tensor:
        return F.normalize(regions[:, 0] + 0.55 * regions.mean(1))

    @staticmethod
    def shifted(vectors: Tensor, shift: Tensor) -> Tensor:
        return F.normalize(vectors + vectors @ shift)

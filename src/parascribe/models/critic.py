"""The Wasserstein critic of twin training, which tells forward features from backward ones."""

import torch
from torch import Tensor, nn

from parascribe.models.batch import Groups


class Critic(nn.Module):
    """A bidirectional GRU over a paragraph's features, ending in one unbounded score."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(features, width, bidirectional=True)
        self.score = nn.Linear(2 * width, 1)

    def forward(self, features: Tensor, paragraphs: Groups) -> Tensor:
        """(rows, features) to (paragraphs,)."""
        with torch.autocast(features.device.type, enabled=False):
            last = self.gru(paragraphs.pack(features.float()))[1]  # (2, paragraphs, width)
            return self.score(last.transpose(0, 1).flatten(1))[:, 0]

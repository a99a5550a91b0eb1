"""The Wasserstein critic of twin training, which tells forward features from backward ones."""

import torch
from torch import Tensor, nn

from parascribe.models.batch import Groups
from parascribe.models.layers import Linear


class Critic(nn.Module):
    """A bidirectional GRU over a paragraph's features, ending in one unbounded score."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.input = Linear(features, 2 * 3 * width)  # three gates for each direction
        self.recurrent = nn.Parameter(torch.empty(2, width, 3 * width).uniform_(-0.01, 0.01))
        self.score = Linear(2 * width, 1)

    def forward(self, features: Tensor, paragraphs: Groups) -> Tensor:
        """(rows, features) to (paragraphs,). Both directions advance in one product a step."""
        order, alive, rows = paragraphs.schedule
        mirrored = paragraphs.spread(2 * paragraphs.starts + paragraphs.sizes - 1)[rows] - rows
        ahead, behind = self.input(features).float().chunk(2, -1)
        drive = torch.stack([ahead.index_select(0, rows), behind.index_select(0, mirrored)])
        with torch.autocast(drive.device.type, enabled=False):
            last = self._last_states(drive, alive).transpose(0, 1).flatten(1)
            return self.score(last)[:, 0].index_select(0, order.argsort())

    def _last_states(self, drive: Tensor, alive: list[int]) -> Tensor:
        width = self.recurrent.shape[1]
        hidden, finished = drive.new_zeros(2, alive[0], width), []
        steps = (part.split(alive, 1) for part in drive.split([2 * width, width], -1))
        for rows, gates, new in zip(alive, *steps, strict=True):
            if rows < hidden.shape[1]:
                hidden, done = hidden.split([rows, hidden.shape[1] - rows], 1)
                finished.append(done)
            past_gates, past_new = torch.bmm(hidden, self.recurrent).split([2 * width, width], -1)
            reset, keep = (gates + past_gates).sigmoid().chunk(2, -1)
            hidden = torch.lerp(torch.addcmul(new, reset, past_new).tanh(), hidden, keep)
        return torch.cat([hidden, *reversed(finished)], 1)

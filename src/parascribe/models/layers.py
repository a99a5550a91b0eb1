"""Layers that several networks share."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.core.kernels import frozen_linear
from parascribe.models.batch import Groups, Regions, with_round_rows


class Linear(nn.Linear):
    _frozen: Callable[[Tensor], Tensor] | None = None

    def freeze(self) -> None:
        """Faster from now on, and no longer trainable or movable."""
        self.requires_grad_(False)
        self._frozen = frozen_linear(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        is_small = input.numel() <= 64 * self.in_features
        if not self._frozen and (is_small or not torch.is_autocast_enabled("cpu")):
            return super().forward(input)
        rows, layer = input.reshape(-1, self.in_features), self._frozen or super().forward
        output = layer(with_round_rows(rows, coarse=bool(self._frozen)))
        return output[: len(rows)].view(*input.shape[:-1], self.out_features)


class AttentionPool(nn.Module):
    """pool(V, q) = sum over r of softmax(w' tanh(W [V_r; q])) V_r, with q optional."""

    def __init__(self, features: int, width: int, query: int = 0) -> None:
        super().__init__()
        self.keys = Linear(features, width)
        self.query = Linear(query, width, bias=False) if query else None
        self.score = Linear(width, 1, bias=False)

    def forward(self, regions: Regions) -> Tensor:
        return self.ask(regions, self.keys(regions.values), None)[:, 0]

    def ask(self, regions: Regions, keys: Tensor, queries: Tensor | None) -> Tensor:
        """Pool once for each of a picture's queries: (B, M, Q) to (B, M, D)."""
        mixed = keys[:, None]
        if self.query is not None:
            mixed = mixed + self.query(queries)[:, :, None]
        scores = (mixed.tanh() * self.score.weight[0].to(mixed.dtype)).sum(-1)  # (B, M, R)
        weights = scores.float().masked_fill(~regions.mask[:, None], -torch.inf).softmax(-1)
        with torch.autocast("cpu", enabled=False):  # small, and of ever-changing shape
            return weights @ regions.values


class Attention(nn.Module):
    """Scaled dot-product attention, with the projections apart so they can be cached."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width)
        self.memory = Linear(width, 2 * width)  # keys, then values
        self.output = Linear(width, width)

    def forward(
        self, rows: Tensor, groups: Groups | None, memory: Tensor, mask: Tensor | None
    ) -> Tensor:
        """Each group of `rows` reads its own `memory` (groups, L, 2W). No groups: one row each.

        `mask` is (groups, 1 or longest group, L), true where reading is allowed.
        """
        queries = self.query(rows)
        queries = groups.pad(queries) if groups else queries[:, None]
        split = [
            part.float().unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (queries, *memory.chunk(2, -1))
        ]
        with torch.autocast("cpu", enabled=False):  # small, and of ever-changing shape
            read = F.scaled_dot_product_attention(
                split[0], split[1], split[2], attn_mask=None if mask is None else mask[:, None]
            )
        read = read.transpose(1, 2).flatten(2)
        return self.output(groups.unpad(read) if groups else read[:, 0])

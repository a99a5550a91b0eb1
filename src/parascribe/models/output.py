"""The output layer, and its cross-entropy without the (T, C) logits ever existing at once."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from parascribe.models.batch import with_round_rows
from parascribe.models.layers import Linear

ROWS_ON_A_CPU = 256  # this many rows of logits stay in the cache


class Output(Linear):
    def nll(
        self,
        features: Tensor,
        targets: Tensor,
        weights: Tensor,
        never: Sequence[int] = (),
        temperature: float = 1,
    ) -> Tensor:
        """The sum over tokens of weight times -log p(target). Ids in `never` are impossible."""
        device = features.device.type
        dtype = (
            torch.get_autocast_dtype(device)
            if torch.is_autocast_enabled(device)
            else features.dtype
        )
        bias = self.bias.index_fill(0, targets.new_tensor(never), -torch.inf)
        inputs = (
            (features / temperature).to(dtype),
            self.weight.to(dtype),
            (bias / temperature).to(dtype),
        )
        with torch.autocast(device, enabled=False):
            return _NLL.apply(*inputs, targets, weights, torch.is_grad_enabled())


class _NLL(torch.autograd.Function):
    """Takes the gradients while each block of logits is at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        weights: Tensor,
        learning: bool,
    ) -> Tensor:
        total = features.new_zeros((), dtype=torch.float)
        to_features, to_weight = [], torch.zeros_like(weight, dtype=torch.float)
        to_bias = torch.zeros_like(bias, dtype=torch.float)
        size = ROWS_ON_A_CPU if features.is_cpu else 16_384
        for rows, wanted, scale in zip(
            *(t.split(size) for t in (features, targets, weights)), strict=True
        ):
            real, wanted, scale = len(rows), wanted[:, None], scale[:, None].float()
            rows = with_round_rows(rows)
            logits = torch.addmm(bias, rows, weight.T)
            chances = logits[:real].softmax(-1, torch.float)
            total -= (scale * chances.gather(1, wanted).clamp(min=1e-37).log()).sum()
            if learning:
                chances.mul_(scale).scatter_add_(1, wanted, -scale)
                to_bias += chances.sum(0)
                logits[:real], logits[real:] = chances, 0  # now the logits' gradient
                to_features.append((logits @ weight)[:real])
                to_weight += logits.T @ rows
        if learning:
            ctx.gradients = torch.cat(to_features), to_weight, to_bias
        return total

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        return *(outputs[0] * gradient for gradient in ctx.gradients), None, None, None

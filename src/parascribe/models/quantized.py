"""Linear layers with constant weights, in 8-bit integers where the processor is good at that.

Inputs are rotated, which spreads out their few large channels, and then scaled token by token, so
no calibration data is needed. Gradients pass back through the same kind of product.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor

from parascribe.core.kernels import frozen_linear, largest_int8_weight
from parascribe.models.batch import with_round_rows
from parascribe.vision import int8

Layer = Callable[[Tensor], Tensor]


class ConstantLinear:
    """x to x @ load().T, in and out in fp32. `load` is called again if gradients are needed."""

    def __init__(self, load: Callable[[], Tensor], dtype: torch.dtype, quantize: bool) -> None:
        self.load, self.dtype, self.quantize = load, dtype, quantize
        self.forward = self._prepared(load())

    @cached_property
    def backward(self) -> Layer:
        return self._prepared(self.load().T.contiguous())

    def __call__(self, x: Tensor) -> Tensor:
        return _Product.apply(x, self) if x.requires_grad else self.forward(x)

    def _prepared(self, weight: Tensor) -> Layer:
        fits = weight.is_cpu and weight.shape[1] % int8.SPREAD == 0
        if self.quantize and fits and largest_int8_weight():
            layer, dtype = _in_integers(weight), torch.float32
        else:
            layer, dtype = frozen_linear(weight.to(self.dtype), None), self.dtype

        def product(x: Tensor) -> Tensor:
            with torch.autocast(x.device.type, enabled=False):
                return layer(with_round_rows(x.to(dtype)))[: len(x)].float()

        return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: ConstantLinear) -> Tensor:
        ctx.layer = layer
        return layer.forward(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.backward(gradients[0].contiguous()), None


@cache
def _rotation() -> Layer:
    return frozen_linear(int8.rotated(torch.eye(int8.SPREAD)), None)


def _in_integers(weight: Tensor) -> Layer:
    product = int8.Product(int8.rotated(weight), 0.0, int8.SIGNED_ZERO)
    zero = torch.tensor(int8.SIGNED_ZERO + 0.5)

    def layer(x: Tensor) -> Tensor:
        x = _rotation()(x.reshape(-1, int8.SPREAD)).view(x.shape)
        step = x.abs().amax(-1, keepdim=True).clamp_(min=1e-20) / 127
        return product(torch.addcmul(zero, x, step.reciprocal(), out=x)).mul_(step)

    return layer

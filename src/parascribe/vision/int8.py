"""A transformer block in 8-bit integers, for x86 processors. It needs no calibration pictures.

A few channels of the residual stream are ten times the size of the rest, and would use up the
whole range. So the stream is kept rotated, which spreads them out (Ashkboos et al., 2024). This
rotation also leaves a vector's mean alone, so layer normalisation works on it as it is, and its
output fits one fixed scale. The other two inputs are scaled token by token.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.core.kernels import int8_linear, largest_int8_weight

SPREAD = 64  # channels that are rotated together
NORMALISED_STEP = 5 / 127
SIGNED_ZERO = 128
GELU_ZERO, GELU_LEAST = 16, -0.17  # its outputs are mostly positive


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor


_QUARTER = 0.5 - torch.eye(4)
_HADAMARD = torch.kron(torch.kron(_QUARTER, _QUARTER), _QUARTER)  # its rows sum to 1


def rotated(x: Tensor) -> Tensor:
    """Along the last axis. Rotating twice gives `x` back."""
    return (x.float().unflatten(-1, (-1, SPREAD)) @ _HADAMARD).flatten(-2)


class Product:
    """Takes values that count steps up from `zero`, with a half added so that they round."""

    def __init__(self, weight: Tensor, bias: Tensor | float, zero: int, gelu: bool = False) -> None:
        largest = torch.maximum(weight.amax(1), -weight.amin(1))
        scales = largest.clamp(min=1e-12) / largest_int8_weight()
        steps = weight.div_(scales[:, None]).round_()
        bias = bias - zero * scales * steps.sum(1)
        self.linear = int8_linear(steps.to(torch.int8), scales, bias, gelu)

    def __call__(self, steps: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.linear(steps.to(torch.uint8), dtype)


class _Reader:
    """Layer normalisation of the rotated stream, and then a linear layer."""

    def __init__(self, norm: Affine, layer: Affine, epsilon: float, gelu: bool = False) -> None:
        bias = layer.bias + layer.weight @ norm.bias
        weight = rotated(layer.weight * (NORMALISED_STEP * norm.weight))
        self.product, self.epsilon = Product(weight, bias, SIGNED_ZERO, gelu), epsilon
        ones = torch.ones_like(norm.weight)
        self.to_steps = ones / NORMALISED_STEP, ones * (SIGNED_ZERO + 0.5)

    def __call__(self, x: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        steps = F.layer_norm(x, x.shape[-1:], *self.to_steps, self.epsilon)
        return self.product(steps.clamp_(0, 255), dtype)


class _Adder:
    """A linear layer whose output is added to the rotated stream."""

    def __init__(self, layer: Affine, zero: int) -> None:
        weight = (_HADAMARD @ layer.weight.unflatten(0, (-1, SPREAD))).flatten(0, 1)
        self.product, self.bias = Product(weight, 0.0, zero), rotated(layer.bias)
        self.zero = torch.tensor(zero + 0.5)

    def __call__(self, x: Tensor, values: Tensor, step: Tensor) -> None:
        """`values` (B, T, C) are overwritten; `step` (B, T, 1) is each token's scale."""
        steps = torch.addcmul(self.zero, values, step.reciprocal(), out=values)
        x.add_(self.bias).addcmul_(self.product(steps), step)


class Int8Block:
    def __init__(
        self,
        layers: Callable[[str], Affine],
        attend: Callable[[Tensor, Tensor, Tensor], Tensor],
        epsilon: float,
        dtype: torch.dtype,
    ) -> None:
        """`layers` reads fp32 weights by name. Attention itself is computed in `dtype`."""
        self.attend, self.dtype = attend, dtype
        self.project = _Reader(layers("layer_norm1"), layers("self_attn.qkv"), epsilon)
        self.merge = _Adder(layers("self_attn.out_proj"), SIGNED_ZERO)
        self.widen = _Reader(layers("layer_norm2"), layers("mlp.fc1"), epsilon, gelu=True)
        self.narrow = _Adder(layers("mlp.fc2"), GELU_ZERO)

    def __call__(self, x: Tensor) -> Tensor:
        """The rotated stream, (B, T, D) in fp32, changed in place."""
        read = self.attend(*self.project(x, self.dtype).chunk(3, -1)).float()
        self.merge(x, read, read.abs().amax(-1, keepdim=True).clamp_(min=1e-6) / 127)
        wide = self.widen(x)
        step = wide.amax(-1, keepdim=True) / (255 - GELU_ZERO)
        self.narrow(x, wide, step.clamp_(min=-GELU_LEAST / GELU_ZERO))
        return x

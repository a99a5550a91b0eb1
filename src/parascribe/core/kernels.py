"""oneDNN's fast matrix products for frozen weights.

torch offers them only through private operators, which any release may change. So each is tried
once on a small product with a known answer, and if that fails in any way, plain torch is used.
"""

from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.core.hardware import has_bf16

USUAL_ROWS = 196  # a picture's patches; the layout is tuned for this, and works for any number


def frozen_linear(
    weight: Tensor, bias: Tensor | None, gelu: bool = False
) -> Callable[[Tensor], Tensor]:
    """A linear layer whose weights will not change, so that they can be laid out once. A row's
    result then also does not depend on the other rows."""
    fast = weight.is_cpu and has_packed_linear(weight.dtype)
    return _packed(weight, bias, gelu) if fast else partial(_plain, weight, bias, gelu)


def int8_linear(
    steps: Tensor, scales: Tensor, bias: Tensor, gelu: bool
) -> Callable[[Tensor, torch.dtype], Tensor]:
    """From uint8 inputs to floats, with int8 weights `steps` and a scale for each output.
    Use it only where `largest_int8_weight` is not 0."""
    rest = scales, torch.zeros(len(steps), dtype=torch.long), bias
    if torch.backends.cpu.get_cpu_capability() != "AVX2":
        packed = torch.ops.onednn.qlinear_prepack(steps, [USUAL_ROWS, steps.shape[1]])
        product = torch.ops.onednn.qlinear_pointwise
        return lambda x, dtype: product(x, 1.0, 0, packed, *rest, 1.0, 0, dtype, *_fused(gelu))

    # With AVX2 that product lays its weights out again at every call, and a 1 x 1 convolution
    # does not. It is up to twice as fast for few rows.
    geometry, usual = ([1, 1], [0, 0], [1, 1], 1), [1, steps.shape[1], 1, USUAL_ROWS]
    packed = torch.ops.onednn.qconv_prepack(
        steps[..., None, None], scales, 1.0, 0, *geometry, usual
    )
    convolve = torch.ops.onednn.qconv2d_pointwise.default

    def layer(x: Tensor, dtype: torch.dtype) -> Tensor:
        row = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
        y = convolve(row, 1.0, 0, packed, *rest, *geometry, 1.0, 0, dtype, *_fused(False))
        y = y.permute(0, 2, 3, 1).view(*x.shape[:-1], -1)
        # The exact GELU is within 0.001 of the tanh one, and here several times as fast.
        return torch.ops.aten.gelu_(y) if gelu else y

    return layer


@cache
def has_packed_linear(dtype: torch.dtype) -> bool:
    if dtype != torch.float32 and not has_bf16(torch.device("cpu")):
        return False
    weight = torch.linspace(-1, 1, 32 * 64).view(32, 64).to(dtype)
    x, bias = weight[None, :4] / 16, weight[:, 0].contiguous()
    return _agrees(lambda gelu: _packed(weight, bias, gelu)(x), weight, bias, x)


@cache
def largest_int8_weight(dtype: torch.dtype = torch.float32) -> int:
    """127 with VNNI. Without, pairs of products are summed in 16 bits, which overflow above 63.
    0 if there is no int8 product that gives `dtype`."""
    x = torch.full((1, USUAL_ROWS, 64), 255, dtype=torch.uint8)
    scales, bias = torch.full((64,), 1e-6), torch.full((64,), -0.5)

    def product(steps: Tensor, gelu: bool) -> Tensor:
        return int8_linear(steps, scales, bias, gelu)(x, dtype)

    for most in (127, 63):
        steps = torch.full((64, 64), most, dtype=torch.int8)
        if _agrees(partial(product, steps), 1e-6 * steps, bias, x):
            return most
    return 0


def _agrees(fast: Callable[[bool], Tensor], weight: Tensor, bias: Tensor, x: Tensor) -> bool:
    """Whether `fast(gelu)` gives what plain torch does, on a CPU for which oneDNN is tuned."""
    try:
        with torch.autocast("cpu", enabled=False):
            return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and all(
                torch.allclose(
                    fast(gelu).float(),
                    _plain(weight.float(), bias.float(), gelu, x.float()),
                    0.03,
                    0.03,
                )
                for gelu in (False, True)
            )
    except Exception:  # the operator is gone, or takes other arguments
        return False


def _packed(weight: Tensor, bias: Tensor | None, gelu: bool) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, *_fused(gelu))


def _plain(weight: Tensor, bias: Tensor | None, gelu: bool, x: Tensor) -> Tensor:
    x = F.linear(x, weight, bias)
    return F.gelu(x, approximate="tanh") if gelu else x


def _fused(gelu: bool) -> tuple[str, list[float], str]:
    """How oneDNN is told what follows a product."""
    return ("gelu", [], "tanh") if gelu else ("none", [], "")

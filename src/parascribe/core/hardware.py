"""Which device and number format to compute in."""

import ctypes
import os
import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.core.errors import UsageError, reason

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def is_one_of_several() -> bool:
    """Whether a launcher such as torchrun started this process along with others."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def pick_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"device {name}: not available ({reason(error)})") from error


def pick_precision(precision: str, device: torch.device) -> str:
    """`auto` is bf16 where the hardware computes it natively; emulated, it loses to fp32."""
    if precision in DTYPES:
        return precision
    if precision != "auto":
        raise UsageError(f"precision {precision}: choose auto, fp32 or bf16")
    return "bf16" if has_bf16(device) else "fp32"


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def release_memory() -> None:
    """Hand freed memory back. Left alone, glibc's heap grows around tensors of changing sizes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN has tuned kernels for the device."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def frozen_linear(
    weight: Tensor, bias: Tensor | None, gelu: bool = False
) -> Callable[[Tensor], Tensor]:
    """A linear layer whose weights will not change, so that they can be laid out once. A row's
    result then also does not depend on the other rows."""
    if has_onednn(weight.device) and (weight.dtype == torch.float32 or has_bf16(weight.device)):
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 196)
        return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, *fused(gelu))
    if gelu:
        return lambda x: F.gelu(F.linear(x, weight, bias), approximate="tanh")
    return lambda x: F.linear(x, weight, bias)


def fused(gelu: bool) -> tuple[str, list[float], str]:
    """How oneDNN is told what follows a product."""
    return ("gelu", [], "tanh") if gelu else ("none", [], "")

"""Which device and number format to compute in."""

import ctypes
import os
import sys

import torch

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
    if torch.backends.cpu.get_cpu_capability() == "AVX2":  # it may have been held to that
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    # Older releases of torch have no public way to ask.
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def release_memory() -> None:
    """Hand freed memory back. Left alone, glibc's heap grows around tensors of changing sizes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

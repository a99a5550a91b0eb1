"""The base of a picture encoder from outside the package. docs/extending.md has an example."""

import inspect
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from torch import Tensor, nn

from parascribe.core.files import file_digest


class CustomEncoder(nn.Module, ABC):
    """It is made with no arguments, finds its own weights, and is never trained."""

    version: ClassVar[str] = "1"  # change it with the features: older models then refuse it
    side: ClassVar[int] = 224  # pictures are squashed to side x side pixels
    mean: ClassVar[tuple[float, float, float]] = (0.5, 0.5, 0.5)
    std: ClassVar[tuple[float, float, float]] = (0.5, 0.5, 0.5)

    @abstractmethod
    def forward(self, pixels: Tensor) -> Tensor:
        """Normalised RGB (B, 3, side, side) to regions (B, R, D). Region 0 is the whole picture."""

    @classmethod
    def source_digest(cls) -> str:
        """Part of the cache's key, so that edited code never meets stale features."""
        file = getattr(inspect.getmodule(cls), "__file__", None)
        return file_digest(Path(file)) if file and Path(file).is_file() else ""

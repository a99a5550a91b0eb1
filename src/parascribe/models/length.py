"""How much to write: PaG's NModel counts words, and ParaCNN's predictor sentences."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.models.batch import Regions

Unit = Literal["words", "sentences"]


class LengthModel(nn.Module):
    """Starts as the training median, so that it has only to learn how pictures differ from it."""

    median: Tensor

    def __init__(self, features: int, unit: Unit, width: int) -> None:
        super().__init__()
        self.unit = unit
        layers = [nn.Linear(features, width), nn.ReLU()]
        if unit == "sentences":  # three layers in all
            layers += [nn.Linear(width, width), nn.ReLU()]
        self.hidden = nn.Sequential(*layers)
        self.output = nn.Linear(width, 2)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.register_buffer("median", torch.ones(()))

    def forward(self, regions: Regions, noise: Tensor | None = None) -> Tensor:
        """The mean, (B,), or with standard normal `noise` NModel's draw: mean + sigma * noise."""
        shift, spread = self.output(self.hidden(regions.mean())).float().unbind(-1)
        if noise is not None and self.unit == "words":
            shift = shift + F.softplus(spread) * noise
        return self.median * (1 + shift / 10)

    def predict(self, regions: Regions, noise: Tensor | None = None) -> list[int]:
        return self(regions, noise).round().clamp(min=1).long().tolist()

"""Low-rank adapters (Hu et al., 2022) for the products of a frozen language model."""

from collections.abc import Iterable, Mapping

from torch import Tensor, nn

from parascribe.models.layers import Linear


class LoRA(nn.ModuleDict):
    def __init__(self, layers: Iterable[int], sizes: Mapping[str, tuple[int, int]], rank: int):
        """`sizes` has each product's input and output width."""
        super().__init__()
        for layer in layers:
            for name, (inputs, outputs) in sizes.items():
                down, up = Linear(inputs, rank, bias=False), Linear(rank, outputs, bias=False)
                nn.init.zeros_(up.weight)
                self[f"{layer}_{name}"] = nn.Sequential(down, up)

    def forward(self, layer: int, product: str, x: Tensor) -> Tensor | None:
        return self[key](x) if (key := f"{layer}_{product}") in self else None

"""ParaCNN's interchangeable sequence layers. Each runs on whole groups, or a step at a time."""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from parascribe.models.batch import Groups
from parascribe.models.interface import State
from parascribe.models.layers import Attention, Linear
from parascribe.models.lstm import LSTM
from parascribe.models.settings import NetworkSettings


class Stack(nn.Module, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.visual = nn.ModuleDict()  # attention to the regions, by layer

    @abstractmethod
    def forward(self, rows: Tensor, groups: Groups, seen: State, pictures: Groups) -> Tensor:
        """Causal within each group. `pictures` groups the same rows by the picture `seen`."""

    @abstractmethod
    def start(self, like: Tensor) -> State:
        """Empty caches for len(like) rows."""

    @abstractmethod
    def step(self, rows: Tensor, state: State) -> tuple[Tensor, State]:
        """One more row for each group, and the new caches."""

    def look(self, regions: Tensor, mask: Tensor) -> State:
        """The regions' keys and values, once for each layer that attends to them."""
        seen = {f"seen{layer}": block.memory(regions) for layer, block in self.visual.items()}  # type: ignore[operator]
        return {**seen, "seen": mask[:, None]} if seen else {}

    def _attend(self, layer: int, x: Tensor, seen: State, pictures: Groups | None) -> Tensor:
        return self.visual[str(layer)](x, pictures, seen[f"seen{layer}"], seen["seen"])


class ConvStack(Stack):
    """Gated residual blocks. A convolution is one matrix product over each row's window."""

    def __init__(
        self, settings: NetworkSettings, inputs: int, layers: int, attends: tuple[int, ...] = ()
    ) -> None:
        super().__init__()
        width, self.kernel = settings.width, settings.kernel
        self.widths = [inputs] + [width] * (layers - 1)
        self.convolutions = nn.ModuleList()
        for size in self.widths:
            linear = Linear(self.kernel * size, 2 * width)
            # The scale at which a gated block keeps its input's variance (Gehring et al., 2017).
            variance = 4 * (1 - settings.dropout) / linear.in_features
            nn.init.normal_(linear.weight, std=math.sqrt(variance))
            self.convolutions.append(weight_norm(linear))
        self.narrow = Linear(inputs, width) if inputs != width else nn.Identity()
        self.visual.update({str(i): Attention(width, 1) for i in attends if i < layers})
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, rows: Tensor, groups: Groups, seen: State, pictures: Groups) -> Tensor:
        for layer in range(len(self.widths)):
            window = groups.windows(self.dropout(rows), self.kernel)
            rows = self._block(layer, rows, window, seen, pictures)
        return rows

    def start(self, like: Tensor) -> State:
        sizes = ((self.kernel - 1) * width for width in self.widths)
        return {f"past{layer}": like.new_zeros(len(like), size) for layer, size in enumerate(sizes)}

    def step(self, rows: Tensor, state: State) -> tuple[Tensor, State]:
        caches = {}
        for layer, size in enumerate(self.widths):
            window = torch.cat([state[f"past{layer}"], rows], -1)
            caches[f"past{layer}"] = window[:, size:]
            rows = self._block(layer, rows, window, state, None)
        return rows, caches

    def _block(
        self, layer: int, rows: Tensor, window: Tensor, seen: State, pictures: Groups | None
    ) -> Tensor:
        gated = F.glu(self.convolutions[layer](window))[: len(rows)]
        if str(layer) in self.visual:
            gated = gated + self._attend(layer, gated, seen, pictures)
        return math.sqrt(0.5) * (gated + (self.narrow(rows) if layer == 0 else rows))


class RecurrentStack(Stack):
    def __init__(self, settings: NetworkSettings, inputs: int) -> None:
        super().__init__()
        self.lstm = LSTM(inputs, settings.width)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, rows: Tensor, groups: Groups, seen: State, pictures: Groups) -> Tensor:
        return self.lstm(self.dropout(rows), groups)

    def start(self, like: Tensor) -> State:
        return dict.fromkeys(["hidden", "cell"], like.new_zeros(len(like), self.lstm.width))

    def step(self, rows: Tensor, state: State) -> tuple[Tensor, State]:
        hidden, cell = self.lstm.advance(self.lstm.input(rows), state["hidden"], state["cell"])
        return hidden, {"hidden": hidden, "cell": cell}


class TransformerStack(Stack):
    """A plain causal decoder: a simplification of the meshed-memory model that the paper cites."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, self.layers = settings.width, range(settings.transformer_layers)
        self.causal = nn.ModuleList(Attention(width, settings.heads) for _ in self.layers)
        self.visual.update({str(i): Attention(width, settings.heads) for i in self.layers})
        self.feed = nn.ModuleList(
            nn.Sequential(Linear(width, 4 * width), nn.ReLU(), Linear(4 * width, width))
            for _ in self.layers
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3 * len(self.layers) + 1))
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, rows: Tensor, groups: Groups, seen: State, pictures: Groups) -> Tensor:
        x = self.dropout(_positioned(rows, groups.place))
        longest = groups.mask.shape[1]
        earlier = torch.ones(1, longest, longest, dtype=torch.bool, device=rows.device).tril()
        for layer, attention in enumerate(self.causal):
            normed = self.norms[3 * layer](x)
            read = attention(normed, groups, groups.pad(attention.memory(normed)), earlier)  # type: ignore[operator]
            x = self._rest(layer, x + self.dropout(read), seen, pictures)
        return self.norms[-1](x)

    def start(self, like: Tensor) -> State:
        return {f"past{i}": like.new_zeros(len(like), 0, 2 * like.shape[1]) for i in self.layers}

    def step(self, rows: Tensor, state: State) -> tuple[Tensor, State]:
        x = _positioned(rows, torch.full((len(rows),), state["past0"].shape[1], device=rows.device))
        caches = {}
        for layer, attention in enumerate(self.causal):
            normed = self.norms[3 * layer](x)
            memory = torch.cat([state[f"past{layer}"], attention.memory(normed)[:, None]], 1)  # type: ignore[operator]
            caches[f"past{layer}"] = memory
            x = self._rest(layer, x + attention(normed, None, memory, None), state, None)
        return self.norms[-1](x), caches

    def _rest(self, layer: int, x: Tensor, seen: State, pictures: Groups | None) -> Tensor:
        x = x + self.dropout(self._attend(layer, self.norms[3 * layer + 1](x), seen, pictures))
        return x + self.dropout(self.feed[layer](self.norms[3 * layer + 2](x)))


def _positioned(rows: Tensor, place: Tensor) -> Tensor:
    """Word plus topic, plus a sinusoidal position that restarts with each sentence."""
    word, topic = rows.chunk(2, -1)
    index = torch.arange(word.shape[1], device=rows.device)
    angles = place[:, None] * 10_000 ** (-(index // 2 * 2) / word.shape[1])
    return word + topic + torch.where(index % 2 == 0, angles.sin(), angles.cos())

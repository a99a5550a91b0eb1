"""torch's LSTM over ragged groups, and one step of it for decoding."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from parascribe.models.batch import Groups
from parascribe.models.layers import Linear


class LSTM(nn.Module):
    """Its input is x_t and, optionally, a vector fixed for the whole group. The weights are kept as
    linear layers, so that decoding can freeze them and project that vector only once."""

    def __init__(self, inputs: int, width: int, fixed: int = 0) -> None:
        super().__init__()
        self.width = width
        self.input = Linear(inputs, 4 * width)
        self.fixed = Linear(fixed, 4 * width, bias=False) if fixed else nn.Identity()
        self.recurrent = Linear(width, 4 * width, bias=False)
        with torch.no_grad():
            self.input.bias[width : 2 * width] = 1.0  # start by remembering

    def forward(
        self, rows: Tensor, groups: Groups, first: Tensor | None = None, fixed: Tensor | None = None
    ) -> Tensor:
        """(rows, inputs) to the hidden state after each row, (rows, width)."""
        weight: Tensor = self.input.weight
        if fixed is not None and isinstance(self.fixed, Linear):
            rows = torch.cat([rows, groups.spread(fixed)], 1)
            weight = torch.cat([weight, self.fixed.weight], 1)
        ours = {"weight_ih": weight, "weight_hh": self.recurrent.weight, "bias_ih": self.input.bias}
        weights = {f"{name}_l0": _in_torchs_order(value) for name, value in ours.items()}
        weights["bias_hh_l0"] = torch.zeros_like(self.input.bias)
        cell = weight.new_zeros(1, len(groups.sizes), self.width)
        state = cell if first is None else first[None].float(), cell
        lstm = nn.LSTM(rows.shape[1], self.width, device="meta")
        with torch.autocast(rows.device.type, enabled=False):  # of ever-changing shape
            states = functional_call(lstm, weights, (groups.pack(rows.float()), state))[0]
        return groups.unpack(states)

    def advance(self, drive: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """One step, given the projected input."""
        admit, keep, show, new = (drive + self.recurrent(hidden)).sigmoid().chunk(4, -1)
        cell = torch.addcmul(keep * cell, admit, 2 * new - 1)
        return show * cell.tanh(), cell


def _in_torchs_order(gates: Tensor) -> Tensor:
    admit, keep, show, new = gates.chunk(4)
    return torch.cat([admit, keep, new / 2, show])  # 2 sigmoid(x) - 1 is tanh(x / 2)

"""An LSTM over ragged groups that computes no padding."""

from typing import Any

import torch
from torch import Tensor, nn

from parascribe.models.batch import Groups, with_round_rows
from parascribe.models.layers import Linear


class LSTM(nn.Module):
    """Its input is x_t and, optionally, a vector fixed for the whole group and projected once."""

    def __init__(self, inputs: int, width: int, fixed: int = 0) -> None:
        super().__init__()
        self.width = width
        self.input = Linear(inputs, 4 * width)
        self.fixed = Linear(fixed, 4 * width, bias=False) if fixed else nn.Identity()
        self.recurrent = Linear(width, 4 * width, bias=False)
        with torch.no_grad():
            self.input.bias[width : 2 * width] = 1.0  # start by remembering

    def forward(
        self,
        inputs: Tensor,
        groups: Groups,
        first: Tensor | None = None,
        fixed: Tensor | None = None,
    ) -> Tensor:
        """(rows, inputs) to the hidden state after each row, (rows, width)."""
        schedule = groups.schedule
        drive = self.input(inputs.index_select(0, schedule.rows))
        if first is None:
            first = drive.new_zeros(len(groups.sizes), self.width)
        constant = None if fixed is None else self.fixed(fixed).index_select(0, schedule.order)
        first, weight = first.index_select(0, schedule.order), self.recurrent.weight
        with torch.autocast(drive.device.type, enabled=False):
            states = _Recurrence.apply(
                drive, constant, first.to(drive.dtype), weight.to(drive.dtype), schedule.alive
            )
        return states.index_select(0, schedule.rows.argsort())

    def advance(self, drive: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """One step, given the projected input."""
        hidden, cell, _, _ = _cell(drive + self.recurrent(hidden), cell)
        return hidden, cell


def _cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The new hidden state and cell, then the gates and the cell's tanh for the backward pass."""
    opened = gates.sigmoid()
    admit, keep, show, new = opened.chunk(4, -1)
    cell = torch.addcmul(keep * cell, admit, 2 * new - 1)  # 2 sigmoid(x) - 1 is tanh(x / 2)
    squashed = cell.tanh()
    return show * squashed, cell, opened, squashed


class _Recurrence(torch.autograd.Function):
    """The time loop, with its own backward pass: autograd would form the weight's gradient anew
    at every step, which costs more than the steps do."""

    @staticmethod
    def forward(
        ctx: Any,
        drive: Tensor,
        constant: Tensor | None,
        hidden: Tensor,
        weight: Tensor,
        alive: list[int],
    ) -> Tensor:
        cell, states, ctx.steps = torch.zeros_like(hidden), [], []
        for now in drive.split(alive):
            before, old_cell = hidden[: len(now)], cell[: len(now)]
            gates = (before @ weight.T).add_(now)
            if constant is not None:
                gates += constant[: len(now)]
            hidden, cell, opened, squashed = _cell(gates, old_cell)
            states.append(hidden)
            ctx.steps.append((before, old_cell, opened, squashed))
        ctx.weight, ctx.alive, ctx.has_constant = weight, alive, constant is not None
        return torch.cat(states)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        (from_above,), weight, aten = outputs, ctx.weight, torch.ops.aten
        to_drive = from_above.new_empty(len(from_above), len(weight))
        to_hidden, to_cell = from_above.new_zeros(2, ctx.alive[0], weight.shape[1])
        to_constant = from_above.new_zeros(ctx.alive[0], len(weight), dtype=torch.float)
        steps = zip(ctx.steps, from_above.split(ctx.alive), to_drive.split(ctx.alive), strict=True)
        for (_, old_cell, opened, squashed), above, to_gates in reversed(list(steps)):
            rows = len(above)
            admit, keep, show, new = opened.chunk(4, -1)
            hidden = above + to_hidden[:rows]
            cell = to_cell[:rows] + aten.tanh_backward(hidden * show, squashed)
            to_opened = [cell * (2 * new - 1), cell * old_cell, hidden * squashed, 2 * cell * admit]
            to_gates.copy_(aten.sigmoid_backward(torch.cat(to_opened, -1), opened))
            to_hidden[:rows], to_cell[:rows] = to_gates @ weight, cell * keep
            if ctx.has_constant:
                to_constant[:rows] += to_gates
        inputs = torch.cat([step[0] for step in ctx.steps])
        to_weight = with_round_rows(to_drive).T @ with_round_rows(inputs)
        return to_drive, to_constant if ctx.has_constant else None, to_hidden, to_weight, None

"""A stage's checkpoint: one safetensors file, replaced whole, with all that resuming needs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from parascribe.captioners.storage import read_tensors, write_tensors
from parascribe.core import migrations
from parascribe.core.files import check_version

FORMAT_VERSION = 2
Optimizers = Mapping[str, torch.optim.Optimizer]


@dataclass
class Position:
    """How far a stage has come."""

    origin: str  # a hash of the weights that it builds on; if they change, it starts again
    epoch: int = 0  # finished epochs
    step: int = 0  # finished steps of the next one
    seconds: float = 0.0
    sums: dict[str, float] = field(default_factory=dict)  # of this epoch's training figures
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each epoch
    best_epoch: int | None = None
    criterion: str = ""  # what made it best
    settings: dict[str, Any] = field(default_factory=dict)  # those in force
    changed: dict[str, list[Any]] = field(default_factory=dict)  # old and new, since the last row
    changed_at: int = 0  # the epoch after which training itself last changed

    @property
    def best_row(self) -> dict[str, Any]:
        return next(row for row in self.history if row["epoch"] == self.best_epoch)


def save_checkpoint(
    path: Path,
    position: Position,
    objective: nn.Module,
    optimizers: Optimizers,
    best: Mapping[str, Tensor],
) -> None:
    tensors = {f"now/{name}": value for name, value in objective.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for label, optimizer in optimizers.items():
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{label}/{index}/{name}": value for name, value in state.items()}
    write_tensors(path, tensors, {"format": FORMAT_VERSION, **asdict(position)})


def read_position(path: Path) -> Position | None:
    if not path.exists():
        return None
    notes = read_tensors(path, notes_only=True)[1]
    check_version(path, notes.pop("format", None), FORMAT_VERSION)
    return Position(**notes)


def restore(path: Path, objective: nn.Module, optimizers: Optimizers) -> dict[str, Tensor]:
    """Load the weights and the optimizers' memory, not their rates. Returns the best weights."""
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    tensors, notes = read_tensors(path)
    for key, value in migrations.checkpoint(tensors, notes["format"]).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = value
    objective.load_state_dict(groups["now"])
    for label, optimizer in optimizers.items():
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in groups.get(label, {}).items():
            index, _, name = key.partition("/")
            state.setdefault(int(index), {})[name] = value
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return groups["best"]

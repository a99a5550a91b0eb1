"""The processes that train together. Alone, every method here does the obvious thing.

Each process takes a share of the same global batch, and losses are divided by counts over all
shares. Summing the gradients then gives exactly the step that one process would have taken.
"""

import atexit
import gc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed.nn  # imported once a group exists, it would keep that group alive for ever
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import is_initialized
from accelerate.utils import gather_object
from torch import Tensor, nn

from parascribe.core.errors import ParascribeError
from parascribe.core.hardware import is_one_of_several, pick_device, pick_precision

T = TypeVar("T")
R = TypeVar("R")
# One process may encode or fit for hours while the others wait, and torch allows 10 or 30 minutes.
# A process that dies needs no timeout: its launcher stops the rest.
LONGEST_WAIT = timedelta(days=7)


class Distributed:
    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        chosen = pick_device(device)
        launched = is_one_of_several()
        # Accelerate's state lasts for the process, and once on a GPU it refuses cpu=True.
        # Precision is ours to choose, whatever a launcher's settings say.
        first = {} if is_initialized() else {"cpu": chosen.type == "cpu", "mixed_precision": "no"}
        sharing = DistributedDataParallelKwargs(
            find_unused_parameters=True, broadcast_buffers=False
        )
        handlers = [InitProcessGroupKwargs(timeout=LONGEST_WAIT), sharing]
        self.accelerator = Accelerator(device_placement=False, kwargs_handlers=handlers, **first)
        self.device = self.accelerator.device if launched and chosen.type != "cpu" else chosen
        self.rank, self.size = self.accelerator.process_index, self.accelerator.num_processes
        self.precision = pick_precision(precision, self.device)
        self._has_work = True
        if self.size > 1:
            atexit.register(_disband)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def share_of_batch(self, items: Sequence[T]) -> Sequence[T]:
        """Ours of a batch. If that is nothing, a stand-in that `mean` will give no weight."""
        self._has_work = len(items) > self.rank
        return items[self.rank :: self.size] if self._has_work else items[:1]

    def mean(self, values: Tensor, count: int | None = None) -> Tensor:
        """Our part of the mean over all processes: of `values`, or of their sum over `count`."""
        ours = torch.as_tensor(values.numel() if count is None else count, device=self.device)
        total = self.sum(ours * self._has_work).clamp(min=1)
        return values.float().sum() * self._has_work / total

    def sum(self, value: Tensor) -> Tensor:
        return self.accelerator.reduce(value, "sum") if self.size > 1 else value

    def shared(self, module: nn.Module) -> nn.Module:
        """`module`, wrapped so that `backward` sums its gradients over the processes."""
        return self.accelerator.prepare_model(module) if self.size > 1 else module

    def backward(self, loss: Tensor) -> None:
        (loss * self.size).backward()  # Accelerate takes the mean of the gradients

    def map(self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
        """Share out `items`, and give every process all the results in order."""
        if self.size == 1:
            return work(items)
        ours = items[
            len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size
        ]
        return list(gather_object(work(ours)))

    def on_main(self, work: Callable[[], R]) -> R:
        """Run `work` once. Every process waits, and gets its result or its error."""
        outcome: list[R | ParascribeError] = []
        if self.is_main:
            try:
                outcome = [work()]
            except ParascribeError as error:
                outcome = [error]
        (result,) = gather_object(outcome) if self.size > 1 else outcome
        if isinstance(result, ParascribeError):
            raise result
        return result


def _disband() -> None:
    """Left to the interpreter's shutdown, the process group's threads can abort the process."""
    gc.collect()  # a wrapped module keeps the group alive
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()

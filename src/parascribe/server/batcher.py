"""Describing concurrent requests together, on one thread that owns the model."""

import asyncio
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

from parascribe.captioners.base import Describer, ModelInput
from parascribe.core.description import Description, Failure
from parascribe.generation.options import Changes

LARGEST_BATCH = 16


@dataclass
class _Request:
    picture: ModelInput
    options: Changes
    answer: asyncio.Future[Description | Failure]


class Batcher:
    """Never waits for a batch to fill: whatever arrived during the last one is the next."""

    def __init__(self, model: Describer, thread: Executor | None = None) -> None:
        self.model, self.thread = model, thread or ThreadPoolExecutor(1)
        self.waiting: list[_Request] = []
        self.worker: asyncio.Task[None] | None = None

    async def describe(self, picture: ModelInput, options: Changes) -> Description | Failure:
        request = _Request(picture, options, asyncio.get_running_loop().create_future())
        self.waiting.append(request)
        if self.worker is None or self.worker.done():
            self.worker = asyncio.create_task(self._work())
        return await asyncio.shield(request.answer)

    async def _work(self) -> None:
        while self.waiting:
            batch = [r for r in self.waiting if r.options == self.waiting[0].options][
                :LARGEST_BATCH
            ]
            self.waiting = [r for r in self.waiting if not any(r is taken for taken in batch)]
            try:
                results = await asyncio.get_running_loop().run_in_executor(
                    self.thread, self._run, batch
                )
            except Exception as error:  # each request's handler reports it
                for request in batch:
                    request.answer.set_exception(error)
            else:
                for request, result in zip(batch, results, strict=True):
                    request.answer.set_result(result)

    def _run(self, batch: list[_Request]) -> list[Description | Failure]:
        return list(
            self.model.describe_many([request.picture for request in batch], **batch[0].options)
        )

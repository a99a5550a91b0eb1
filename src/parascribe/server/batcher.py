"""One thread that loads and owns the model, and describes what waits: people's pictures first."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Unpack

from parascribe.captioners.base import Case, Describer, ModelInput
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError
from parascribe.documents.opening import CannotGoOn
from parascribe.generation.options import Changes

LARGEST_BATCH = 16
Result = Description | Failure


@dataclass(eq=False)
class _Request:
    picture: ModelInput | Case
    options: Changes
    is_urgent: bool
    answer: Future[Result] = field(default_factory=Future)


class Batcher:
    """Never waits for a batch to fill: whatever arrived during the last one is the next.

    A model that fails to load is tried again for the next request.
    """

    def __init__(self, load: Callable[[], Describer]) -> None:
        self._load, self._model = load, list[Describer]()
        self._waiting: list[_Request] = []
        self._changed = threading.Condition()
        self._has_person = self._is_stopped = False
        self.is_loading = True
        self.thread = threading.Thread(target=self._work, name="model", daemon=True)

    @property
    def is_wanted(self) -> bool:
        """Whether a person is waiting for the model."""
        return self._has_person or any(request.is_urgent for request in self._waiting)

    def submit(
        self, pictures: Iterable[ModelInput | Case], options: Changes, is_urgent: bool = True
    ) -> list[Future[Result]]:
        requests = [_Request(picture, options, is_urgent) for picture in pictures]
        with self._changed:
            self._waiting += requests
            if self._is_stopped:
                self.stop()
            self._changed.notify()
        return [request.answer for request in requests]

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            for request in self._waiting:
                request.answer.cancel()
            self._changed.notify()

    def _work(self) -> None:
        self._run([])
        self.is_loading = False
        while batch := self._next():
            self._run([r for r in batch if r.answer.set_running_or_notify_cancel()])

    def _next(self) -> list[_Request]:
        with self._changed:
            self._has_person = False
            self._changed.wait_for(lambda: self._waiting or self._is_stopped)
            if self._is_stopped:
                return []
            first = next((r for r in self._waiting if r.is_urgent), self._waiting[0])
            kind = first.options, first.is_urgent
            batch = [r for r in self._waiting if (r.options, r.is_urgent) == kind][:LARGEST_BATCH]
            self._has_person = first.is_urgent
            self._waiting = [request for request in self._waiting if request not in batch]
            return batch

    def _run(self, batch: list[_Request]) -> None:
        try:
            (model,) = self._model = self._model or [self._load()]
            if batch:
                results = model.describe_many([r.picture for r in batch], **batch[0].options)
                for request, result in zip(batch, results, strict=True):
                    request.answer.set_result(result)
        except Exception as error:  # whoever asked reports it
            for request in batch:
                if not request.answer.done():
                    request.answer.set_exception(error)


class InBackground(Describer):
    """The batcher's model, for work that gives way to people."""

    def __init__(self, batcher: Batcher, wait_for_turn: Callable[[], None] = lambda: None) -> None:
        self._batcher, self._wait_for_turn = batcher, wait_for_turn

    def describe_many(
        self, pictures: Iterable[ModelInput | Case], **options: Unpack[Changes]
    ) -> Iterator[Result]:
        self._wait_for_turn()
        try:
            return iter([each.result() for each in self._batcher.submit(pictures, options, False)])
        except ParascribeError as error:  # the model's own, so the next picture would fare alike
            raise CannotGoOn(*error.args) from error

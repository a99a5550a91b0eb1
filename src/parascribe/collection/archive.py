"""Describing many pictures into files: in any number of processes, and resumably."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from parascribe.captioners.base import Case, Describer
from parascribe.captioners.folders import find_model, identity
from parascribe.captioners.loading import load
from parascribe.collection.formats import Format
from parascribe.collection.results_file import ResultsFile
from parascribe.collection.sidecars import Sidecars
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, is_full_disk, some_of
from parascribe.core.files import digest
from parascribe.core.hardware import is_one_of_several
from parascribe.core.progress import log, track
from parascribe.core.streams import batched
from parascribe.generation.options import Changes

if TYPE_CHECKING:
    from parascribe.core.distributed import Distributed

Subject = str | Case
PICTURES_PER_ROUND = 64  # for each process, between one gathering of results and the next


@dataclass
class Tally:
    described: int = 0
    unsure: int = 0
    failed: int = 0
    done_before: int = 0
    sidecars_kept: int = 0


@dataclass
class Archive:
    """One `describe` command."""

    layout: Format
    model_name: str | None = None
    device: str = "auto"
    precision: str = "auto"
    options: Changes = field(default_factory=Changes)
    output: Path | None = None
    sidecars: Sidecars | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        self.dist: Distributed | None = None
        if is_one_of_several():
            from parascribe.core import distributed

            self.dist = distributed.Distributed(self.device, self.precision)
        device = str(self.dist.device) if self.dist else self.device
        self.model: Describer = load(self.model_name, device, self.precision)
        # This refuses wrong options before any file is touched.
        self.model.describe_many([], **self.options)
        self.tally = Tally()

    def describe(self, subjects: Sequence[Subject]) -> Tally:
        with ExitStack() as stack:

            def begin() -> list[Subject]:
                self._save, done = stack.enter_context(self._destination())
                return self._still_to_do(subjects, done)

            todo = self.dist.on_main(begin) if self.dist else begin()
            for subject, result in zip(
                todo, track(self._results(todo), "Describing", len(todo)), strict=True
            ):
                if self.dist is None or self.dist.is_main:
                    self._deliver(subject, result)
        return self.tally

    def _still_to_do(self, subjects: Sequence[Subject], done: set[str]) -> list[Subject]:
        todo: dict[str, Subject] = {}
        for subject in subjects:
            key = _key(subject)
            kept = bool(self.sidecars and self.sidecars.is_kept(Case.of(subject).name))
            self.tally.sidecars_kept += kept
            self.tally.done_before += key in done
            wants_entry = self.output is not None and key not in done
            if wants_entry or (not kept if self.sidecars else self.output is None):
                todo.setdefault(key, subject)
        return list(todo.values())

    def _results(self, todo: Sequence[Subject]) -> Iterator[Description | Failure]:
        if self.dist is None:
            yield from self.model.describe_many(todo, **self.options)
            return
        for part in batched(todo, PICTURES_PER_ROUND * self.dist.size):
            yield from self.dist.map(
                lambda ours: list(self.model.describe_many(ours, **self.options)), part
            )

    def _deliver(self, subject: Subject, result: Description | Failure) -> None:
        if isinstance(result, Failure):
            log.error("%s", result.message)
            self.tally.failed += 1
            return
        self.tally.described += 1
        if result.unsure:
            log.warning("%s: unsure what this shows, so it has no paragraph", result.image)
            self.tally.unsure += 1
        elif doubtful := [n for n, sentence in enumerate(result.sentences, 1) if sentence.doubtful]:
            log.warning("%s: doubt about sentence %s", result.image, some_of(doubtful, 10))
        try:
            if self.sidecars:
                self.sidecars.write(result)
        except ParascribeError as error:
            if is_full_disk(error.__cause__):
                raise  # every later sidecar would fail too
            log.error("%s", error)
            self.tally.failed += 1
        self._save(_key(subject), result)

    @contextmanager
    def _destination(self) -> Iterator[tuple[Callable[[str, Description], None], set[str]]]:
        """Yields how to save a result, and which are saved already."""
        output = self.output
        if output is not None and (output.is_file() or output.is_dir() or not output.exists()):
            maker = digest(
                identity(find_model(self.model_name)),
                {k: v for k, v in self.options.items() if v is not None},
            )
            file = ResultsFile(output, self.layout, maker)
            with file.opened(self.overwrite):
                yield (
                    (lambda key, result: None if key in file.done else file.add(key, result)),
                    file.done,
                )
            return
        with ExitStack() as stack:  # standard output, or a pipe
            stream = (
                stack.enter_context(output.open("w", encoding="utf-8")) if output else sys.stdout
            )

            def show(key: str, result: Description) -> None:
                stream.write(
                    self.layout.separator * (self.tally.described > 1) + self.layout.entry(result)
                )
                stream.flush()

            stream.write(self.layout.header)
            yield show, set()
            stream.write(self.layout.footer)


def _key(subject: Subject) -> str:
    """The same picture has the same key from any working directory."""
    return f"id:{subject.id}" if isinstance(subject, Case) else os.path.abspath(subject)  # noqa: PTH100

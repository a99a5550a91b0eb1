"""One `describe` run: any number of pictures, in any number of processes, and resumably."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from parascribe import __version__
from parascribe.captioners.base import Case, Describer
from parascribe.captioners.folders import SETTINGS, fingerprint, is_ours
from parascribe.collection.formats import Format
from parascribe.collection.orphans import misplaced_sidecars
from parascribe.collection.paths import absolute
from parascribe.collection.placing import Targets
from parascribe.collection.results_file import ResultsFile
from parascribe.collection.rows import Item, Rows
from parascribe.collection.survey import Found, Survey
from parascribe.collection.texts import PERSON, Words, combined
from parascribe.core.description import Description, Failure
from parascribe.core.errors import ParascribeError, UsageError, is_full_disk, some_of
from parascribe.core.files import digest, read_json
from parascribe.core.progress import log, track
from parascribe.core.streams import batched
from parascribe.data.pictures import load_picture
from parascribe.data.workbooks import is_workbook
from parascribe.generation.options import Changes

if TYPE_CHECKING:
    from parascribe.core.distributed import Distributed

Subject = str | Case
Result = Description | Failure | None  # None if the model was not needed
PICTURES_PER_ROUND = 64  # for each process, between one gathering of results and the next
SECONDS_BETWEEN_SAVES = 0.25


@dataclass
class Tally:
    """Each picture counts once."""

    described: int = 0
    kept: int = 0
    moved: int = 0
    missing: int = 0
    failed: int = 0

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in vars(self).items())


@dataclass
class Archive:
    layout: Format
    model_name: str | None = None
    device: str = "auto"
    precision: str = "auto"
    options: Changes = field(default_factory=Changes)
    output: Path | None = None
    targets: Targets = field(default_factory=Targets)
    overwrite: bool = False
    prune: bool = False
    keeps: bool = False  # the text is wanted in the catalog, even with no other place for it

    def __post_init__(self) -> None:
        self.dist: Distributed | None = None
        if "WORLD_SIZE" in os.environ:  # a launcher such as torchrun started this process
            from parascribe.core import distributed

            self.dist = distributed.Distributed(self.device, self.precision)
        if (output := self.output) and is_workbook(output):
            raise UsageError(f"{output}: results cannot go in a workbook; name a .csv file")
        self._has_file = bool(
            output and (output.is_file() or output.is_dir() or not output.exists())
        )
        self.keeps = self.keeps or self._has_file or bool(self.targets)
        self.tally, self.survey = Tally(), Survey([], [])
        self._rows: Rows | None = None
        self._stream: TextIO | None = None
        self._shown = self._peoples = 0  # entries on the stream; new entries by a person
        self._since = 0.0  # when the renewal began
        self._failed: set[Item] = set()
        self.problems: set[str] = set()  # as reported, but with absolute paths
        self._drafted: dict[str, Found] = {}  # by their content, for any copies in this run
        if not self.keeps:
            _ = self.model  # a wrong call is refused before anything is shown

    @cached_property
    def model(self) -> Describer:
        from parascribe.captioners.loading import load

        model = load(
            self.model_name, str(self.dist.device) if self.dist else self.device, self.precision
        )
        model.describe_many([], **self.options)  # refuses wrong options
        return model

    @cached_property
    def _folder(self) -> Path | None:
        """The model's, if it was named by its path."""
        folder = Path(self.model_name or "")
        return folder if self.model_name and os.path.isdir(folder) else None  # noqa: PTH112

    @property
    def reads_features(self) -> bool:
        if self._folder and is_ours(self._folder):
            settings = read_json(self._folder / SETTINGS)
            return isinstance(settings, dict) and settings.get("encoder") is None
        return False

    @cached_property
    def maker(self) -> str:
        """Stands for the model and its options, and needs neither the model nor the network."""
        try:
            model = fingerprint(self._folder) if self._folder else self.model_name
        except ParascribeError:  # loading it will say why
            model = None
        options = {name: value for name, value in self.options.items() if value is not None}
        return digest(__version__, model, options)[:16]

    def describe(
        self,
        named: Sequence[str],
        subjects: Sequence[Subject],
        afterwards: Callable[[Survey], None] = lambda _: None,
    ) -> Tally:
        """`subjects` are the pictures among and under the paths `named`, or a data set's cases."""
        with ExitStack() as outer:
            with ExitStack() as stack:
                work: dict[Item, bool] = {}

                def begin() -> list[Subject]:
                    items = self._items(named, subjects, outer)
                    self._open_output(items, stack)
                    work.update(self._plan(items))
                    return [item.case or item.name for item, needs in work.items() if needs]

                todo = self.dist.on_main(begin) if self.dist else begin()
                results = iter(track(self._results(todo), "Describing", len(todo)))
                pairs = ((item, next(results) if needs else None) for item, needs in work.items())
                shown = pairs if todo else track(pairs, "Writing", len(work))
                for batch in _now_and_then(shown, SECONDS_BETWEEN_SAVES * self.keeps):
                    self._deliver(batch)
                for _ in results:  # the other processes only describe
                    pass
                if self.dist and not self.dist.is_main:
                    return self.tally
                self._finish()
            if self._rows:
                self.survey.watch(self._rows.file)
            afterwards(self.survey)
        return self.tally

    def _items(
        self, named: Sequence[str], subjects: Sequence[Subject], stack: ExitStack
    ) -> list[Item]:
        cases = [subject for subject in subjects if isinstance(subject, Case)]
        names = [subject for subject in subjects if isinstance(subject, str)]
        if self.targets:  # else a data set's references would be given as its results
            names += [case.name for case in cases]
        survey = Survey(named, names, keeps=self.keeps, writes=bool(self.targets))
        self.survey = stack.enter_context(survey)
        if not cases:
            return [Item(found.name, found) for found in survey.pictures]
        pictures = {found.path: found for found in survey.pictures}
        return [Item(case.name, pictures.get(absolute(case.name)), case) for case in cases]

    def _open_output(self, items: Sequence[Item], stack: ExitStack) -> None:
        if self.output and self._has_file:
            catalogs = [collection.catalog for collection in self.survey.collections.values()]
            file = ResultsFile(self.output, self.layout, catalogs)
            stack.enter_context(file.opened(self.overwrite))
            self._rows = Rows(file, self.survey)
            self._rows.match(items)
            self.survey.watch(file)
            self.layout.expect(row.image for row in file.rows)
        else:  # standard output, or a pipe
            pipe = self.output and stack.enter_context(self.output.open("w", encoding="utf-8"))
            self._stream = pipe or sys.stdout
            self._stream.write(self.layout.header)
        self.layout.expect(item.name for item in items)

    def _plan(self, items: Sequence[Item]) -> dict[Item, bool]:
        """The items that there is anything to do for, and whether that takes the model."""
        for collection in self.survey.collections.values():
            if self.targets:
                ours = (f.record for f in self.survey.pictures if f.collection is collection)
                for message in collection.tidy(filter(None, ours)):
                    log.error("%s", message)
                    self.tally.failed += 1
            elif misplaced := misplaced_sidecars(collection.folder):
                log.warning(
                    "%s: about another picture than the one of that name; --sidecar sorts that out",
                    some_of(misplaced, 3),
                )
            if self.overwrite:  # a run that was stopped goes on where it was
                self._since = collection.catalog.noted(f"renewing {self.maker}") or time.time()
                collection.catalog.note(f"renewing {self.maker}", self._since)
        work, asked, kinds = {}, set[str](), self.targets.names
        for item in items:
            record = item.record
            item.has_moved |= bool(record and record.has_moved)
            if record and record.problem and not (self.targets or self._rows):
                log.warning("%s", record.problem)
            elif record and record.problem:
                self._fail(item, record.problem)
            needs = self._needs_model(item)
            if needs and not asked and (problem := self._unreadable(item)):
                self._fail(item, problem)
            elif needs:
                work[item] = not (self.keeps and item.picture and item.picture in asked)
                asked.add(item.picture)
            elif (
                (record and not kinds <= set(record.done.split()))
                or (self._rows and (not item.row or self._rows.is_behind(item)))
                or not self.keeps
                or self.overwrite
            ):
                work[item] = False
            else:
                self._count(item)
        return work

    def _needs_model(self, item: Item) -> bool:
        record, row = item.record, item.row
        if not record:
            return not row or (self.overwrite and row.author != PERSON)
        assert item.found and item.found.collection
        if record.kind == "text" or (record.kind and not self.targets.has_xmp):
            return False
        if not record.draft or not self.keeps:
            return True
        if self.overwrite:
            _, maker, made = item.found.collection.catalog.latest_draft(record.picture)
            return maker != self.maker or made < self._since
        # A new results file is the named model's, unless it goes with text beside the pictures.
        is_settled = row or (self.targets and "placed" in record.done)
        return record.maker != self.maker and not is_settled and bool(self.targets or self._rows)

    def _unreadable(self, item: Item) -> str:
        """A damaged file must not cost a model's loading every night."""
        if self.keeps and not item.case and not self.reads_features:
            try:
                if item.record or not os.path.exists(item.name):  # noqa: PTH110 - not a pipe
                    load_picture(item.name, 8)
            except ParascribeError as error:
                return str(error)
        return ""

    def _results(self, todo: Sequence[Subject]) -> Iterator[Description | Failure]:
        if todo and self.dist is None:
            yield from self.model.describe_many(todo, **self.options)
        elif self.dist:
            for part in batched(todo, PICTURES_PER_ROUND * self.dist.size):
                yield from self.dist.map(
                    lambda ours: list(self.model.describe_many(ours, **self.options)), part
                )

    def _deliver(self, batch: Sequence[tuple[Item, Result]]) -> None:
        """Drafts are stored first: else after a kill a .txt would pass for a person's."""
        pictures = [item.found for item, _ in batch if item.found]
        with self.survey.together(pictures):
            kept = [(item, result) for item, result in batch if self._keep(item, result)]
        with self.survey.together(pictures if not self.targets.embed else []):
            for item, _ in kept:
                self._write(item)
        rows = []
        for item, result in kept:
            assert not isinstance(result, Failure)
            text = self._text(item, result)
            is_listed = (self._rows and not item.row) or not self.keeps
            self._peoples += bool(is_listed and text and text.author == PERSON)
            if self._rows and item.row:
                if self.overwrite or self._rows.is_behind(item):
                    self._rows.update(item, text)
            elif self._rows and text:
                rows.append(self._rows.new(item, text))
            elif self._stream and text and (result or not self.keeps):
                self._stream.write(self.layout.separator * bool(self._shown))
                self._stream.write(self.layout.entry(text))
                self._stream.flush()
                self._shown += 1
            self._count(item, described=result is not None)
        if self._rows and rows:
            self._rows.file.add(rows)

    def _keep(self, item: Item, result: Result) -> bool:
        """Store the model's draft. Returns whether the item has a text to deliver."""
        record, collection = item.record, item.found and item.found.collection
        if isinstance(result, Failure):
            self._fail(item, result.message)
            return False
        if result and result.unsure and not (record and record.kind):
            log.warning("%s: unsure what this shows, so it has no paragraph", result.image)
        elif result and (doubts := [n for n, s in enumerate(result.sentences, 1) if s.doubtful]):
            log.warning("%s: doubt about sentence %s", result.image, some_of(doubts, 10))
        if not (item.found and record and collection and self.keeps):
            return True
        if result is None and (twin := self._drafted.get(record.picture)):
            assert twin.collection and twin.record
            result = twin.collection.catalog.draft(record.picture, twin.record.draft)
        try:
            if result:
                collection.add_draft(record, result, self.maker)
                self._drafted[record.picture] = item.found
        except ParascribeError as error:
            self._fail(item, error)
            return False
        if not record.version:
            self._fail(item, f"{item.name}: is a copy of a picture that could not be described")
        return bool(record.version)

    def _write(self, item: Item) -> None:
        record, collection = item.record, item.found and item.found.collection
        if record and collection and self.targets and not record.problem:
            try:
                if self.overwrite or not self.targets.names <= set(record.done.split()):
                    collection.write(record, self.targets, self.overwrite)
            except ParascribeError as error:
                self._fail(item, error)

    def _text(self, item: Item, draft: Description | None) -> Description | None:
        stored = item.found.text() if item.found else None
        if draft:
            words = stored.words if stored else Words()
            return combined(item.name, draft, words, draft.image_id)
        id = item.case.id if item.case else None
        return replace(stored, image=item.name, image_id=id) if stored else None

    def _fail(self, item: Item, problem: str | ParascribeError) -> None:
        if isinstance(problem, ParascribeError) and is_full_disk(problem.__cause__):
            raise problem  # every later one would fail too
        log.error("%s", problem)
        self.tally.failed += item not in self._failed
        self._failed.add(item)
        self.problems.add(str(problem).replace(item.name, absolute(item.name), 1))

    def _count(self, item: Item, described: bool = False) -> None:
        if item not in self._failed:
            self.tally.described += described
            self.tally.moved += item.has_moved and not described
            self.tally.kept += not (item.has_moved or described)

    def _finish(self) -> None:
        if self._stream:
            self._stream.write(self.layout.footer)
        if self._peoples:  # or a model could be scored on its references
            log.info("%s with a person's text; --data gives the model's", f"{self._peoples:,}")
        missing = {record.picture for record in self.survey.missing}
        self.tally.missing = len(self.survey.missing)
        if rows := self._rows:
            self.tally.missing += sum(row.picture not in missing for row in rows.missing)
            if self.prune:
                rows.file.remove(
                    row
                    for row in rows.missing
                    if row.picture in missing or self.survey.covers(rows.file.base.path(row.key))
                )
            if self.overwrite and self.tally.described:
                rows.file.remove(row for row in rows.elsewhere if rows.file.is_plain(row))
        for collection in self.survey.collections.values():
            if self.prune:
                collection.prune()
            if self.overwrite:
                collection.catalog.note(f"renewing {self.maker}", None)


def _now_and_then(
    pairs: Iterable[tuple[Item, Result]], seconds: float
) -> Iterator[list[tuple[Item, Result]]]:
    """Batches that are small if the model is slow. What came before an error is still given."""
    batch, last = [], 0.0
    try:
        for pair in pairs:
            batch.append(pair)
            if len(batch) == 256 or time.monotonic() - last >= seconds:
                ready, batch = batch, []
                yield ready
                last = time.monotonic()
    except (Exception, KeyboardInterrupt):
        yield batch
        raise
    yield batch

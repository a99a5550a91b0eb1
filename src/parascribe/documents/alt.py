"""The job itself: find what is missing, propose texts, and write them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from parascribe.core.errors import ParascribeError, UsageError, some_of
from parascribe.core.files import replacing
from parascribe.core.progress import log, progress
from parascribe.documents.addresses import Roots, spellings
from parascribe.documents.base import Slot, Unavailable, by_id
from parascribe.documents.opening import CannotGoOn, find_documents, needs_extra, open_document
from parascribe.documents.placeholders import is_placeholder
from parascribe.documents.proposals import Proposal, one_line

if TYPE_CHECKING:
    from parascribe.captioners.base import Describer

PathName = str | os.PathLike[str]
ModelChoice: TypeAlias = "Describer | PathName | Callable[[], Describer] | None"


@dataclass
class Applied:
    written: list[Proposal] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # one line each, naming the file


class Documents:
    """The web pages, Markdown, Word, PowerPoint and EPUB files among and below `paths`.

    Nothing outside those folders and `root` is read. A document that cannot be read adds a line to
    `errors`, and the rest are still done.
    """

    def __init__(
        self,
        paths: PathName | Iterable[PathName],
        root: PathName | None = None,
        exclude: Iterable[str] = (),
    ) -> None:
        names = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        if root is not None and not Path(root).is_dir():
            raise UsageError(f"{root}: the root must be a folder")
        self._roots = Roots(names, None if root is None else Path(root))
        self.errors: list[str] = []
        globs = [exclude] if isinstance(exclude, str) else list(exclude)
        self.files = find_documents(names, self._roots, globs, self.errors)

    def missing(self) -> list[Proposal]:
        """Each picture that lacks alt text. It reads no picture and loads no model."""
        found = []
        for file in self.files:
            with _collecting(self.errors), open_document(file, self._roots) as document:
                if document.may_lack_text():
                    found += [proposal for proposal, _ in _lacking(file, document.slots())]
        return found

    def propose(self, model: ModelChoice = None) -> Iterator[Proposal]:
        """A proposal for each picture that lacks alt text, file by file. It changes nothing."""
        for proposals in self.propose_by_file(model):
            yield from proposals

    def propose_by_file(self, model: ModelChoice = None) -> Iterator[list[Proposal]]:
        """`model` is a describer, a name for `load`, or a function that loads one if need be."""
        if not (missing := self.missing()):
            return
        from parascribe.documents.decision_tree import decide

        try:
            from parascribe.documents.analysis import Analyser
        except ModuleNotFoundError as error:
            raise needs_extra(error) from error

        analyser = Analyser(lambda: _loaded(model))
        with progress("pictures", len(missing)) as advance:
            for file in dict.fromkeys(proposal.file for proposal in missing):
                proposals = []
                with _collecting(self.errors), open_document(file, self._roots) as document:
                    for found, slot in _lacking(file, document.slots()):
                        analysis = analyser.analyse(slot, context := slot.context())
                        proposals.append(decide(found, context, analysis, slot.can_be_decorative))
                        if analyser.failures:
                            self.errors.append(f"{file}, {slot.place}: {analyser.failures.pop()}")
                        advance(1)
                yield proposals

    def picture(self, proposal: Proposal) -> bytes | None:
        """A PNG of the picture as the model saw it, or None if it is not to be had."""
        from parascribe.documents.pixels import Raster, as_png

        with open_document(self._own(proposal.file), self._roots) as document:
            if slot := by_id(document.slots()).get(proposal.id):
                for address in (context := slot.context()).addresses:
                    with suppress(Unavailable):
                        return as_png(Raster.of(slot.fetch(address), context.crop).image)
        return None

    def apply(self, proposals: Iterable[Proposal]) -> Applied:
        """Write those that have a text or are decorative, where alt text is still missing.

        Each file is read afresh and replaced atomically, so edits since the proposal are kept.
        """
        applied = Applied()
        by_file: dict[str, list[Proposal]] = defaultdict(list)
        for proposal in proposals:
            if proposal.is_decided:
                by_file[proposal.file].append(proposal)
        for file, wanted in by_file.items():
            with _collecting(applied.errors):
                applied.written += self._write(self._own(file), wanted, applied.errors)
        return applied

    @cached_property
    def _by_real_path(self) -> dict[str, str]:
        return {os.path.realpath(file): file for file in self.files}

    def _own(self, file: str) -> str:
        for spelling in (file, *spellings(file.replace("\\", "/"))):  # from another system
            with suppress(KeyError, ValueError):
                return self._by_real_path[os.path.realpath(spelling)]
        raise ParascribeError(f"{file}: is not among the given documents")

    def _write(self, file: str, proposals: list[Proposal], errors: list[str]) -> list[Proposal]:
        with open_document(file, self._roots) as document:
            slots, filled = by_id(document.slots()), []
            for proposal in proposals:
                with _collecting(errors):
                    filled += [proposal] * _fill(slots, proposal)
            if not filled:
                return []
            if not os.access(file, os.W_OK):
                raise ParascribeError(f"{file}: is read-only")
            with replacing(Path(file)) as partial:
                with partial.open("wb") as new:
                    document.write(new)
                document.close()  # Windows cannot replace a file that is open
        return filled


def alt_text(
    paths: PathName | Iterable[PathName],
    model: ModelChoice = None,
    write: bool = False,
    root: PathName | None = None,
    exclude: Iterable[str] = (),
) -> list[Proposal]:
    """Propose alt text wherever it is missing, and with `write` fill it in.

    If any document fails, the rest are still done and then ParascribeError is raised.
    """
    documents, proposed = Documents(paths, root, exclude), []
    for proposals in documents.propose_by_file(model):
        proposed += proposals
        documents.errors += documents.apply(proposals).errors if write else []
    if documents.errors:
        raise ParascribeError(some_of(documents.errors))
    return proposed


def _lacking(file: str, slots: list[Slot]) -> Iterator[tuple[Proposal, Slot]]:
    if not any(slot.is_missing for slot in slots):
        return
    for id, slot in by_id(slots).items():
        if slot.is_missing:
            old = one_line(slot.text or "")
            reason = f'"{old}" is a placeholder' if old else "no alt text"
            yield (
                Proposal(file, one_line(slot.place), one_line(slot.image), id, reason=reason),
                slot,
            )


def _fill(slots: Mapping[str, Slot], proposal: Proposal) -> bool:
    where, text = f"{proposal.file}, {proposal.place}", one_line(proposal.alt_text)
    if (slot := slots.get(proposal.id)) is None:
        raise ParascribeError(f"{where}: {proposal.image or 'the picture'} is no longer there")
    corrects = bool(slot.text) and slot.text == proposal.proposed != text
    if not slot.is_missing and not corrects:
        if slot.text != text:
            log.warning("%s: has been given other alt text, which is kept", where)
        return False
    if proposal.decorative and text:
        raise ParascribeError(f"{where}: has alt text and is decorative too; choose one")
    if proposal.decorative and not slot.can_be_decorative:
        raise ParascribeError(f"{where}: cannot be marked as decorative in this syntax")
    if not proposal.decorative and is_placeholder(text, slot.image):
        raise ParascribeError(f'{where}: "{text}" is a placeholder; say what the picture shows')
    slot.fill(text)
    slot.text, slot.is_missing = text, False
    return True


def _loaded(model: ModelChoice) -> "Describer":
    try:
        if model is None or isinstance(model, str | os.PathLike):
            from parascribe.captioners.loading import load

            return load(None if model is None else os.fspath(model))
        return model if hasattr(model, "describe_many") else model()  # type: ignore[return-value]
    except UsageError:
        raise
    except ParascribeError as error:
        raise CannotGoOn(*error.args) from error


@contextmanager
def _collecting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except (CannotGoOn, UsageError):
        raise
    except ParascribeError as error:
        if str(error) not in errors:
            errors.append(str(error))

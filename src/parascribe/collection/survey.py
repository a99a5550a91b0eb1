"""The pictures under the paths that a command names, which may be in several collections."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from parascribe.collection.catalog import Record
from parascribe.collection.collection import Collection
from parascribe.collection.paths import absolute, all_absolute
from parascribe.collection.results_file import ResultsFile
from parascribe.collection.texts import Edited
from parascribe.core.errors import ParascribeError


@dataclass(slots=True, eq=False)
class Found:
    name: str  # as it was typed
    path: str  # absolute
    collection: Collection | None = None
    record: Record | None = None  # None if the file cannot be read

    @property
    def picture(self) -> str:
        return self.record.picture if self.record else ""

    @property
    def version(self) -> str:
        return self.record.version if self.record else ""

    def is_unchanged(self) -> bool:
        record = self.record
        return bool(
            self.collection and record and self.collection.folder.stamp(record.path) == record.stamp
        )

    def text(self) -> Edited | None:
        return self.collection.text(self.record) if self.collection and self.record else None


class Survey:
    def __init__(
        self,
        named: Sequence[str | Path],
        names: Sequence[str],
        *,
        keeps: bool = False,
        writes: bool = False,
    ) -> None:
        """`names` are the pictures among and under `named`.

        A folder gets a catalog if the command `keeps` its results somewhere. That of a file named
        by itself gets one only if the command `writes` beside it.
        """
        self.folders = [absolute(path) for path in named if Path(path).is_dir()]
        self.collections: dict[str, Collection] = {}  # by their roots
        self._by_name: dict[str, Collection] = {}
        self.halves: dict[str, Found] = {}  # RAW files, with the JPEGs that stand for them
        self._stack, self._keeps, self._writes = ExitStack(), keeps or writes, writes
        try:
            self.pictures = self._follow(dict(zip(all_absolute(names), names, strict=True)))
        except BaseException:
            self._stack.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def missing(self) -> list[Record]:
        return [record for own in self.collections.values() for record in own.missing]

    @property
    def paths(self) -> Iterator[str]:
        return (found.path for found in self.pictures)

    def covers(self, path: str) -> bool:
        return path.startswith(tuple(folder.rstrip(os.sep) + os.sep for folder in self.folders))

    @contextmanager
    def together(self, pictures: Iterable[Found]) -> Iterator[None]:
        with ExitStack() as stack:
            for collection in dict.fromkeys(found.collection for found in pictures):
                if collection:
                    stack.enter_context(collection.together())
            yield

    def watch(self, results: ResultsFile) -> None:
        for collection in self.collections.values():
            collection.watch(results)

    def _follow(self, names: dict[str, str]) -> list[Found]:
        pictures = [Found(name, path) for path, name in names.items()]
        members: dict[Collection, list[Found]] = {}
        scopes: dict[Collection, list[str]] = {}
        left = pictures
        for folder in sorted(set(self.folders)):  # so a folder comes before those in it
            prefix = folder.rstrip(os.sep) + os.sep
            inside = [found for found in left if found.path.startswith(prefix)]
            left = [found for found in left if not found.path.startswith(prefix)]
            # An empty folder may be a mount point, where nothing must be written.
            collection = self._open(folder, self._keeps and bool(inside), is_whole=True)
            members.setdefault(collection, []).extend(inside)
            scopes.setdefault(collection, []).append(collection.folder.relative(folder))
        for found in left:
            if os.path.isfile(found.path):  # noqa: PTH113 - False for a name that is too long
                collection = self._open(os.path.dirname(found.path), self._writes)  # noqa: PTH120
                members.setdefault(collection, []).append(found)
        for collection, own in members.items():
            paths = [collection.folder.relative(found.path) for found in own]
            others = [other.catalog for other in scopes if other is not collection]
            records = collection.follow(paths, scopes.get(collection, []), others)
            for found, record in zip(own, records, strict=True):
                found.collection, found.record = collection, record
        # Of a pair, the JPEG stands for both.
        best: dict[object, Found] = {}
        for found in pictures:
            key = found.record or found
            if key not in best or (found.record and found.path.endswith(found.record.path[-4:])):
                best[key] = found
        self.halves = {
            f.path: best[f.record] for f in pictures if f.record and best[f.record] is not f
        }
        return list(best.values())

    def _open(self, folder: str, create: bool, is_whole: bool = False) -> Collection:
        if folder not in self._by_name:
            opened = self._stack.enter_context(Collection(folder, create))
            collection = self.collections.setdefault(opened.folder.root, opened)
            collection.identifies |= self._keeps
            if is_whole and folder == collection.folder.root:
                collection.catalog.note("whole", True)  # before its subfolders are opened
            self._by_name[folder] = collection
        return self._by_name[folder]


def folder_texts(folder: Path, pictures: list[str]) -> Mapping[str, str]:
    """The text to train on: a person's, or else a draft that lies beside or in the picture."""
    texts = {}
    with Survey([folder], pictures) as survey:
        for found in survey.pictures:
            record, text = found.record, found.text()
            if record and record.problem:
                raise ParascribeError(record.problem)
            is_placed = record and (record.kind or "placed" in record.done)
            texts[found.name] = text.paragraph if text and is_placed else ""
    return texts

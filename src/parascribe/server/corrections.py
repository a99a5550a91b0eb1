"""Correcting the text of a folder's pictures, without losing anyone's edit."""

import threading
from dataclasses import dataclass
from pathlib import Path

from parascribe.collection import collection
from parascribe.collection.catalog import Record
from parascribe.collection.collection import Collection
from parascribe.collection.sidecars import Listing
from parascribe.collection.texts import Words, text_id
from parascribe.core.errors import ParascribeError
from parascribe.data.folders import Walk


@dataclass(frozen=True)
class Saved:
    text: str
    version: str  # "" while the picture has no text


class Conflict(Exception):
    def __init__(self, current: Saved) -> None:
        self.current = current


class Corrections:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise ParascribeError(f"{folder}: no such folder")
        self.folder, self._lock = folder.resolve(), threading.Lock()

    def names(self) -> list[str]:
        names = (
            Path(path).relative_to(self.folder).as_posix()
            for path in Walk().pictures([self.folder])
        )
        return [name for name in names if name.isprintable() and self.picture(name)]

    def picture(self, name: str) -> Path | None:
        """The picture called `name`, if it really lies in the folder."""
        try:
            path, parts = self.folder / name, Path(name).parts
            visible = not Path(name).is_absolute() and not any(part[0] == "." for part in parts)
            found = visible and self._is_inside(path) and path.is_file()
        except (OSError, ValueError, RuntimeError):
            return None
        return path if found and Walk().is_picture(str(path)) else None

    def read(self, picture: Path) -> Saved:
        with self._lock, Collection(self.folder, create=False) as photos:
            return _saved(photos, self._find(photos, picture))

    def save(self, picture: Path, text: str, version: str) -> Saved:
        """Raises Conflict unless the text is still as it was at `version`."""
        with self._lock, Collection(self.folder) as photos:
            record = self._find(photos, picture)
            try:
                if _saved(photos, record).version != version:
                    raise collection.Conflict
                photos.save(record, Words(text.strip()), record.version)
            except collection.Conflict as conflict:
                raise Conflict(_saved(photos, record)) from conflict
            return _saved(photos, record)

    def _find(self, photos: Collection, picture: Path) -> Record:
        for name in Listing(str(picture.parent)).sidecars(picture.name):
            if not self._is_inside(picture.with_name(name)):
                raise ParascribeError(f"{name}: is a link to a file outside the folder")
        if (record := photos.find(picture)) is None or record.problem:
            raise ParascribeError(record.problem if record else f"{picture.name}: cannot be read")
        return record

    def _is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.folder)


def _saved(photos: Collection, record: Record) -> Saved:
    paragraph = text.paragraph if (text := photos.text(record)) else ""
    return Saved(paragraph, text_id(paragraph) if paragraph else "")

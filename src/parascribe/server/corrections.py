"""Correcting the .txt beside each picture of a folder, without losing anyone's edit."""

import threading
from dataclasses import dataclass
from pathlib import Path

from parascribe.collection.sidecars import Sidecars
from parascribe.core.errors import ParascribeError
from parascribe.core.files import digest, read_text, write_text
from parascribe.data.folders import Walk


@dataclass(frozen=True)
class Saved:
    text: str
    version: str  # "" while there is no file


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
        file = self._text_file(picture)
        if not file.exists():
            return Saved("", "")
        text = read_text(file)
        return Saved(text.strip(), digest(text))

    def save(self, picture: Path, text: str, version: str) -> Saved:
        """Raises Conflict unless the file is still as it was at `version`."""
        with self._lock:
            if (current := self.read(picture)).version != version:
                raise Conflict(current)
            write_text(self._text_file(picture), text.strip() + "\n")
            return self.read(picture)

    def _text_file(self, picture: Path) -> Path:
        file = Sidecars("txt").path(picture)
        if not self._is_inside(file):
            raise ParascribeError(f"{file.name}: is a link to a file outside the folder")
        return file

    def _is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.folder)

"""Telling a picture that was deleted from one whose drive is unplugged."""

import os
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from parascribe.data.folders import Walk

_LITTER = ("thumbs.db", "desktop.ini", "icon\r")  # a file manager leaves these in an empty folder


class Absence(Enum):
    DELETED = "deleted"
    UNPLUGGED = "unplugged"  # or else its whole folder was emptied
    UNREACHABLE = "unreachable"  # behind a broken link, or in a folder that cannot be read


class Absences:
    def __init__(self, mount_points: Iterable[str]) -> None:
        """Some systems remove a drive's mount point with the drive, so these are remembered."""
        self._mount_points = set(map(Path, mount_points))
        self._has_files: dict[Path, bool] = {}

    def of(self, path: str) -> Absence | None:
        """None if the file is there."""
        for nearest in (file := Path(path), *file.parents):
            try:
                nearest.lstat()
            except (FileNotFoundError, NotADirectoryError):
                if nearest in self._mount_points:
                    return Absence.UNPLUGGED
                continue
            except OSError:
                break
            if not os.access(nearest, os.R_OK):
                break
            if nearest == file:
                return None
            return Absence.DELETED if self._holds_files(nearest) else Absence.UNPLUGGED
        return Absence.UNREACHABLE

    def _holds_files(self, folder: Path) -> bool:
        if folder not in self._has_files:
            names = (Path(file).name.lower() for file in Walk().files(folder))
            self._has_files[folder] = any(name not in _LITTER for name in names)
        return self._has_files[folder]


def mount_points(files: Iterable[str]) -> set[str]:
    folders = {Path(folder) for folder in set(map(os.path.dirname, files))}
    folders |= {above for folder in folders for above in folder.parents}
    return {str(folder) for folder in folders if os.path.ismount(folder)}

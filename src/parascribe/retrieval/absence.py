"""Telling a picture that was deleted from one whose drive is unplugged."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from parascribe.collection.paths import absolute
from parascribe.collection.survey import Survey
from parascribe.core.errors import some_of
from parascribe.core.progress import log
from parascribe.data.folders import Walk
from parascribe.retrieval.store import Known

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


@dataclass
class Losses:
    gone: list[str]  # the paths to forget
    missing: int  # how many stay, since they may only be out of reach
    errors: list[str] = field(default_factory=list)


def losses_among(
    left: Sequence[Known],
    named: Sequence[str],
    survey: Survey,
    walk: Walk,
    drives: Iterable[str],
    prune: bool,
) -> Losses:
    """What has become of the entries whose pictures a survey of the `named` paths did not see."""
    absences = Absences(drives)
    roots, passed_over = map(_Within, (named, walk.passed_over))
    last_seen = {  # their whole folder may have moved since they were indexed
        record.picture: collection.folder.absolute(record.path)
        for collection in survey.collections.values()
        for record in collection.missing
    }
    gone, kept = [], {absence: list[str]() for absence in Absence}
    for entry in left:
        path = entry.path
        if not roots.root_of(path) and not os.path.lexists(path):
            path = last_seen.get(entry.content, path)
        if not (root := roots.root_of(path)):
            continue
        absence = absences.of(path) if Path(root).exists() else Absence.UNPLUGGED
        if absence is None:
            gone += [entry.path] * bool(passed_over.root_of(path) or path in survey.halves)
        elif prune or absence is Absence.DELETED:
            gone.append(entry.path)
        else:
            kept[absence].append(path)
    losses = Losses(gone, sum(map(len, kept.values())))
    if paths := kept[Absence.UNPLUGGED]:
        folders = some_of(sorted({Path(path).parent for path in paths}), 3)
        message = f"{folders}: gone or empty; if no drive is just unplugged, add --prune"
        is_error = any(  # a whole named folder is empty
            Path(root).is_dir() and not any(map(_Within([root]).root_of, survey.paths))
            for root in {roots.root_of(path) or "" for path in paths}
        )
        if is_error:
            losses.errors.append(message)
        else:
            log.warning("%s", message)
    if paths := kept[Absence.UNREACHABLE]:
        losses.errors.append(f"kept, though they cannot be reached: {some_of(sorted(paths), 3)}")
    return losses


def mount_points(files: Iterable[str]) -> set[str]:
    folders = {Path(folder) for folder in set(map(os.path.dirname, files))}
    folders |= {above for folder in folders for above in folder.parents}
    return {str(folder) for folder in folders if os.path.ismount(folder)}


class _Within:
    def __init__(self, roots: Iterable[str]) -> None:
        self.roots = set(map(absolute, roots))

    def root_of(self, path: str) -> str | None:
        """The nearest of the roots that is this path, or has it below."""
        while path not in self.roots:
            if (parent := os.path.dirname(path)) == path:  # noqa: PTH120
                return None
            path = parent
        return path

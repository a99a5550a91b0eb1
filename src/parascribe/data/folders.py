"""Walking folders for pictures."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from parascribe.core.errors import reason, some_of
from parascribe.core.progress import log

PICTURE_SUFFIXES = frozenset(
    """
    .jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .avif .heic .heif .hif
    """.split()
)
FEATURE_SUFFIXES = frozenset([".npy", ".npz"])
# Many RAW files begin like a TIFF, so only their names tell them apart.
UNREADABLE_SUFFIXES = frozenset(
    """
    .3fr .arw .cr2 .cr3 .crw .dcm .dng .iiq .jp2 .jxl .nef .nrw .orf .pef .psd .raf .raw .rw2
    .sr2 .srw .svg .x3f
    """.split()
)
_NEVER_PICTURES = frozenset(".txt .xmp .json .jsonl .csv .tsv .md .html".split())
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0"
    rb"|....ftyp(?:avi[fs]|hei[cx]|mif1)",
    re.DOTALL,
)


@dataclass
class Walk:
    """Finds files in name order, and remembers what it had to pass over."""

    unreadable_formats: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    _visited: set[tuple[int, int]] = field(default_factory=set)

    def files(self, folder: str | Path) -> Iterator[str]:
        """Every visible file below `folder`. A folder reached twice, by a link, is read once."""
        try:
            status = Path(folder).stat()
            if (status.st_dev, status.st_ino) in self._visited:
                return
            self._visited.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                entries = sorted(
                    (entry.name, _kind(entry)) for entry in listing if entry.name[0] != "."
                )
        except OSError as error:
            self.errors.append(f"{folder}: {reason(error)}")
            return
        # Linked folders go last, so that a picture is known by its real path where possible.
        for name, kind in sorted(entries, key=lambda entry: entry[1] == "linked folder"):
            path = os.path.join(folder, name)  # noqa: PTH118 - keeps the path as it was typed
            if kind == "file":
                yield path
            elif kind != "other":
                yield from self.files(path)

    def pictures(self, paths: Iterable[str | Path], features: bool = False) -> Iterator[str]:
        """Files as given, and the pictures (or feature files) in folders."""
        for path in paths:
            if not Path(path).is_dir():
                yield os.fspath(path)
            elif features:
                yield from (f for f in self.files(path) if suffix_of(f) in FEATURE_SUFFIXES)
            else:
                yield from filter(self.is_picture, self.files(path))

    def report(self) -> None:
        for message in self.errors:
            log.error("%s", message)
        if unread := self.unreadable_formats:
            log.warning(
                "%d in a format that cannot be read, such as camera RAW: %s",
                len(unread),
                some_of(unread, 3),
            )

    def is_picture(self, path: str) -> bool:
        """By name, so that a damaged photo gets reported, or else by its first bytes."""
        suffix = suffix_of(path)
        if suffix in PICTURE_SUFFIXES:
            return True
        if suffix in UNREADABLE_SUFFIXES:
            self.unreadable_formats.append(path)
            return False
        if suffix in _NEVER_PICTURES:
            return False
        try:
            with Path(path).open("rb") as file:
                return _SIGNATURE.match(file.read(16)) is not None
        except OSError:
            return False


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 - five times faster than Path


def _kind(entry: os.DirEntry[str]) -> str:
    try:
        if entry.is_dir():
            return "linked folder" if entry.is_symlink() else "folder"
        # A broken link counts as a file, to be reported. Pipes and devices would block.
        return "file" if entry.is_file() or not Path(entry).exists() else "other"
    except OSError:  # a link to itself
        return "other"

"""Walking folders for pictures."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from parascribe.core.errors import reason, some_of
from parascribe.core.progress import log

RAW_SUFFIXES = frozenset(
    """
    .3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .rw2
    .rwl .sr2 .srf .srw
    """.split()
)
RAW_ADVICE = 'camera RAW needs rawpy: run pip install rawpy, or install parascribe with "[raw]"'
PICTURE_SUFFIXES = RAW_SUFFIXES | frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .avif .heic .heif .hif".split()
)
FEATURE_SUFFIXES = frozenset([".npy", ".npz"])
UNREADABLE_SUFFIXES = frozenset(".dcm .jp2 .jxl .psd .raw .svg .x3f".split())
_NEVER_PICTURES = frozenset(".txt .xmp .json .jsonl .csv .tsv .md .html".split())
PICTURE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0"
    rb"|....ftyp(?:avi[fs]|hei[cx]|mif1)",
    re.DOTALL,
)
# These hold thumbnails, snapshots and deleted files: of Windows, macOS, Linux, Synology, QNAP,
# Capture One and iTunes. Names that begin with a dot are passed over anyway.
_SYSTEM_FOLDERS = frozenset([
    "$recycle.bin", "recycler", "system volume information", "__macosx", "network trash folder",
    "lost+found", "@eadir", "#recycle", "#snapshot", "@sharesnap", "@tmp", "~snapshot", "@recycle",
    "@recently-snapshot", "@__thumb", "@transcode", "captureone", "ipod photo cache",
])  # fmt: skip
# Apple's Photos, iPhoto and Aperture, Lightroom and Capture One allow no other writer in these.
_LIBRARIES = (
    ".photoslibrary", ".photolibrary", ".migratedphotolibrary", "iphoto library", ".aplibrary",
    ".migratedaplibrary", ".lrlibrary", ".cocatalog",
)  # fmt: skip
_PREVIEWS = (".lrdata", ".lrcat-data")


@dataclass
class Walk:
    """Finds files in name order, and remembers what it had to pass over.

    A glob in `exclude` matches a file's or folder's name or, if it has a slash, its path.
    """

    exclude: Sequence[str] = ()
    unreadable_formats: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # excluded, or some program's own folder
    errors: list[str] = field(default_factory=list)
    _visited: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._globs = _Globs(self.exclude) if self.exclude else None

    def files(self, folder: str | Path) -> Iterator[str]:
        """Every visible file below `folder`. A folder reached twice, by a link, is read once."""
        return self._files(os.fspath(folder), "")

    def _files(self, folder: str, below: str) -> Iterator[str]:
        try:
            # Not by inode: some network drives give all folders the same one.
            if (real := os.path.realpath(folder)) in self._visited:
                return
            with os.scandir(folder) as listing:
                entries = sorted((entry.name, _kind(entry)) for entry in listing)
        except OSError as error:
            self.errors.append(f"{folder}: {reason(error)}")
            return
        if below and _is_marked_as_cache(folder, entries):
            self.passed_over.append(folder)
            return
        self._visited.add(real)
        # Linked folders go last, so that a picture is known by its real path where possible.
        for name, kind in sorted(entries, key=lambda entry: entry[1] == "linked folder"):
            if name[0] == "." or kind == "other":
                continue
            path = os.path.join(folder, name)  # noqa: PTH118 - keeps the path as it was typed
            if self._is_excluded(path, f"{below}/{name}") or (kind != "file" and _is_managed(name)):
                self.passed_over.append(path)
            elif kind == "file":
                yield path
            else:
                yield from self._files(path, f"{below}/{name}")

    def _is_excluded(self, path: str, below: str) -> bool:
        return self._globs is not None and self._globs.match(path, below)

    def pictures(self, paths: Iterable[str | Path], features: bool = False) -> Iterator[str]:
        """Files as given, and the pictures (or feature files) in folders."""
        for path in (os.fspath(path) for path in paths):
            if self._is_excluded(path, f"/{Path(path).name}"):
                self.passed_over.append(path)
            elif not Path(path).is_dir():
                yield path
            elif features:
                yield from (f for f in self.files(path) if suffix_of(f) in FEATURE_SUFFIXES)
            else:
                yield from filter(self.is_picture, self.files(path))

    def report(self) -> None:
        for message in self.errors:
            log.error("%s", message)
        if raw := [path for path in self.unreadable_formats if is_raw(path)]:
            log.warning("%d left out (%s), since %s", len(raw), some_of(raw, 3), RAW_ADVICE)
        if unread := [path for path in self.unreadable_formats if not is_raw(path)]:
            log.warning("%d in a format that cannot be read: %s", len(unread), some_of(unread, 3))
        if libraries := [path for path in self.passed_over if path.lower().endswith(_LIBRARIES)]:
            log.info("%s: left to its photo manager; export from it", some_of(libraries, 3))

    def is_picture(self, path: str) -> bool:
        """By name, so that a damaged photo gets reported, or else by its first bytes."""
        suffix = suffix_of(path)
        if suffix in UNREADABLE_SUFFIXES or (suffix in RAW_SUFFIXES and not _reads_raw()):
            self.unreadable_formats.append(path)
            return False
        if suffix in PICTURE_SUFFIXES:
            return True
        if suffix in _NEVER_PICTURES:
            return False
        try:
            with Path(path).open("rb") as file:
                return PICTURE_SIGNATURE.match(file.read(16)) is not None
        except OSError:
            return False


class _Globs:
    """Any letter case and either form of an accent match, as on Windows and macOS."""

    def __init__(self, globs: Sequence[str]) -> None:
        names, ends, wholes = list[str](), list[str](), list[str]()
        for glob in [globs] if isinstance(globs, str) else globs:
            whole = _plain(os.path.abspath(os.path.expanduser(glob)))  # noqa: PTH100, PTH111
            if "/" not in (glob := _plain(glob).rstrip("/")):
                names += _spellings(glob)
                continue
            ends += _spellings("*/" + glob.removeprefix("./").removeprefix("**/"))
            if not glob.startswith("*"):  # or a folder above the one that is walked could match
                wholes += _spellings(whole)
        self.name, self.end, self.whole = (
            re.compile("|".join(map(translate, group)) or "(?!)") for group in (names, ends, wholes)
        )

    def match(self, path: str, below: str) -> bool:
        """`below` is the part of `path` under the folder that is walked, from its first slash."""
        below = _plain(below)
        return bool(
            self.name.match(below.rpartition("/")[2])
            or self.end.match(below)
            or self.whole.match(_plain(os.path.abspath(path)))  # noqa: PTH100
        )


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace(os.sep, "/")).lower()


def _spellings(glob: str) -> set[str]:
    """Brackets may be part of a name, and "**" may stand for no folder at all."""
    return {glob, glob.replace("[", "[[]"), glob.replace("/**/", "/")}


def _is_managed(folder_name: str) -> bool:
    name = folder_name.lower()
    return name in _SYSTEM_FOLDERS or name.endswith(_LIBRARIES + _PREVIEWS)


def _is_marked_as_cache(folder: str, entries: list[tuple[str, str]]) -> bool:
    """By the file that Immich, PhotoPrism or any other program leaves in its own folder."""
    marks = {".ppstorage", "CACHEDIR.TAG"}
    if Path(folder).name in ("thumbs", "encoded-video", "profile"):  # its others hold originals
        marks.add(".immich")
    return any(name in marks for name, _ in entries)


@cache
def _reads_raw() -> bool:
    return find_spec("rawpy") is not None


def is_raw(path: str | Path) -> bool:
    return suffix_of(os.fspath(path)) in RAW_SUFFIXES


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

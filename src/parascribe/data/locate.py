"""Finding the file that a data set means by a picture's name or id."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from parascribe.core.errors import ParascribeError
from parascribe.data.folders import FEATURE_SUFFIXES, PICTURE_SUFFIXES, Walk

T = TypeVar("T")
_KNOWN_SUFFIXES = PICTURE_SUFFIXES | FEATURE_SUFFIXES


class Names(Generic[T]):
    """Matches a name to the one known name that it can mean, however much of a path it has.

    "x/7.jpg" finds "7.jpg", "photos/x/7.JPG" and "007", but never "y/7.jpg".
    """

    def __init__(self, known: Iterable[tuple[str, T]]) -> None:
        self._by_stem: dict[str, list[tuple[_Name, T]]] = {}
        for text, value in known:
            name = _Name(text)
            self._by_stem.setdefault(name.key, []).append((name, value))

    def find(self, text: str) -> T | None:
        """The best match, or None if there is none or two are equally good."""
        name = _Name(text)
        ranked = [
            (rank, value)
            for known, value in self._by_stem.get(name.key, [])
            if (rank := name.agreement(known)) is not None
        ]
        best = max((rank for rank, _ in ranked), default=None)
        values = list(dict.fromkeys(value for rank, value in ranked if rank == best))
        return values[0] if len(values) == 1 else None


class _Name:
    __slots__ = ("folders", "key", "stem", "suffix")

    def __init__(self, text: str) -> None:
        parts = unicodedata.normalize("NFC", text).replace("\\", "/").split("/")
        self.folders = [part for part in parts[:-1] if part not in ("", ".")][::-1]
        self.stem, self.suffix = parts[-1], ""
        while True:  # 7.jpg.npy
            stem, dot, suffix = self.stem.rpartition(".")
            if dot + suffix.lower() not in _KNOWN_SUFFIXES:
                break
            self.stem, self.suffix = stem, suffix.lower()
        number = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d+)", self.stem)
        self.key = (number[1].lstrip("0") or "0") if number else self.stem.casefold()

    def agreement(self, other: "_Name") -> tuple[int, bool, bool, bool] | None:
        shared = min(len(self.folders), len(other.folders))
        if self.folders[:shared] != other.folders[:shared]:
            return None
        same_depth = len(self.folders) == len(other.folders)
        return shared, self.stem == other.stem, self.suffix == other.suffix, same_depth


class PictureFinder:
    """Looks in `images` if given, or else beside the data set and in the folders below."""

    def __init__(self, data: Path, images: Path | None = None) -> None:
        if images is not None and not images.is_dir():
            raise ParascribeError(f"{images}: no such folder")
        self.root = images or (data if data.is_dir() else data.parent)

    def find(self, name: str) -> Path | None:
        for folder in (self.root, self.root / "images"):
            try:
                if (path := folder / name.replace("\\", "/")).is_file():
                    return path
            except (OSError, ValueError):  # not a possible file name
                return None
        return self._below.find(name)

    @cached_property
    def _below(self) -> Names[Path]:
        paths = map(Path, Walk().pictures([self.root]))
        return Names((path.relative_to(self.root).as_posix(), path) for path in paths)

"""Finding the file that a data set means by a picture's name or id."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from parascribe.core.errors import ParascribeError
from parascribe.data.folders import FEATURE_SUFFIXES, PICTURE_SUFFIXES, Walk

T = TypeVar("T")
_KNOWN_SUFFIXES = PICTURE_SUFFIXES | FEATURE_SUFFIXES
_COCO_NAME = re.compile(r"COCO_[a-z]+\d{4}_\d+|\d{12}")
_ELSEWHERE = re.compile(r"[/\\~]|[A-Za-z]+:[/\\]")  # an absolute path, or a URL


class _Fit(NamedTuple):
    """How well two names agree. More is better, and the first field counts most."""

    shared_folders: int
    same_stem: bool
    same_suffix: bool
    same_depth: bool


class _Name:
    __slots__ = ("folders", "is_id", "key", "stem", "suffix")

    def __init__(self, text: str) -> None:
        parts = unicodedata.normalize("NFC", text).replace("\\", "/").split("/")
        self.folders = tuple(part for part in parts[-2::-1] if part not in ("", "."))  # inner first
        self.stem, self.suffix = parts[-1], ""
        while True:  # 7.jpg.npy
            stem, dot, suffix = self.stem.rpartition(".")
            if dot + suffix.lower() not in _KNOWN_SUFFIXES:
                break
            self.stem, self.suffix = stem, dot + suffix.lower()
        number = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d+)", self.stem)
        self.key = (number[1].lstrip("0") or "0") if number else self.stem.casefold()
        # An id may be padded with zeros, but 7.jpg and 007.png are two files.
        self.is_id = self.suffix not in PICTURE_SUFFIXES or bool(_COCO_NAME.fullmatch(self.stem))

    def fit(self, other: "_Name") -> _Fit | None:
        """Given that their keys agree, and their folders as far as both go."""
        if not (self.is_id or other.is_id or self.stem.casefold() == other.stem.casefold()):
            return None
        return _Fit(
            min(len(self.folders), len(other.folders)),
            self.stem == other.stem,
            self.suffix == other.suffix,
            len(self.folders) == len(other.folders),
        )


class Names(Generic[T]):
    """Matches a name to the one known name that it can mean, however much of a path it has.

    "x/7.jpg" finds "7.jpg", "photos/x/7.JPG" and "007", but never "y/7.jpg" or "007.png".
    """

    def __init__(self, known: Iterable[tuple[str, T]]) -> None:
        self._by_key: dict[str, list[tuple[_Name, T]]] = {}
        for text, value in known:
            name = _Name(text)
            self._by_key.setdefault(name.key, []).append((name, value))
        for entries in self._by_key.values():
            entries.sort(key=_folders)
        self._depths = sorted({len(_folders(e)) for es in self._by_key.values() for e in es})
        self._matches: dict[str, tuple[_Fit, T] | None] = {}

    def find(self, text: str) -> T | None:
        """The best match, or None if there is none or two are equally good."""
        match = self.match(text)
        return match[1] if match else None

    def find_all(self, texts: Iterable[str]) -> dict[str, T]:
        """Those of one data set's names that have a match, and no better claim to it by another."""
        return _best_claims({text: match for text in texts if (match := self.match(text))})

    def match(self, text: str) -> tuple[_Fit, T] | None:
        if text not in self._matches:
            name = _Name(text)
            fits = [(fit, value) for known, value in self._near(name) if (fit := name.fit(known))]
            best = max((fit for fit, _ in fits), default=None)
            values = list(dict.fromkeys(value for fit, value in fits if fit == best))
            self._matches[text] = (best, values[0]) if best and len(values) == 1 else None
        return self._matches[text]

    def _near(self, name: _Name) -> Iterator[tuple[_Name, T]]:
        """Known names whose folders are the inner ones of `name`, or go on from them."""
        entries, depth = self._by_key.get(name.key, []), len(name.folders)
        for shared in (*(fewer for fewer in self._depths if fewer < depth), depth):
            inner = name.folders[:shared]
            for index in range(bisect_left(entries, inner, key=_folders), len(entries)):
                folders = _folders(entries[index])
                if (folders[:depth] if shared == depth else folders) != inner:
                    break
                yield entries[index]


def _folders(entry: tuple[_Name, object]) -> tuple[str, ...]:
    return entry[0].folders


def _best_claims(claims: Mapping[str, tuple[_Fit, T]]) -> dict[str, T]:
    """Give each place to the name that fits it best, or to none if different names fit alike."""
    rivals: dict[T, list[str]] = {}
    for text, (_, place) in claims.items():
        rivals.setdefault(place, []).append(text)
    found = {}
    for place, texts in rivals.items():
        if len(texts) > 1:
            best = max(claims[text][0] for text in texts)
            texts = [text for text in texts if claims[text][0] == best]
            spelled = {(n.folders, n.stem, n.suffix) for n in map(_Name, texts)}
            texts = texts if len(spelled) == 1 or best == _EXACT else []
        found.update(dict.fromkeys(texts, place))
    return {text: found[text] for text in claims if text in found}


_EXACT = _Fit(10**6, True, True, True)


class PictureFinder:
    """Looks in `images` if given, or else beside the data set and in the folders below."""

    def __init__(self, data: Path, images: Path | None = None) -> None:
        if images is not None and not images.is_dir():
            raise ParascribeError(f"{images}: no such folder")
        self.root, self._told_where = images or (data if data.is_dir() else data.parent), images

    def find(self, name: str) -> Path | None:
        return self.find_all([name]).get(name)

    def find_all(self, names: Iterable[str]) -> dict[str, Path]:
        """The file of each of a data set's names that has one. No two get the same by guesswork."""
        names = list(dict.fromkeys(names))
        found = self._claims(names, self._in_place)
        # Folders that are not there are ignored only if the whole data set has moved.
        return found or self._claims(names, self._moved)

    def _claims(
        self, names: list[str], match: Callable[[str], tuple[_Fit, Path] | None]
    ) -> dict[str, Path]:
        return _best_claims({name: claim for name in names if (claim := match(name))})

    def _in_place(self, name: str) -> tuple[_Fit, Path] | None:
        for folder, fit in (("", _EXACT), ("images", _EXACT._replace(same_depth=False))):
            with suppress(OSError, ValueError):  # not a possible file name
                if (path := self.root / folder / name.replace("\\", "/")).is_file():
                    return fit, path
        if (match := self._below.match(name)) is None:
            return None
        fit, path = match
        beyond = _Name(name).folders[fit.shared_folders :]
        return match if beyond[:1] in ((), (self.root.resolve().name,)) else None

    def _moved(self, name: str) -> tuple[_Fit, Path] | None:
        portable = self._told_where or _ELSEWHERE.match(name) or _Name(name).is_id
        return self._below.match(name) if portable else None

    @cached_property
    def _below(self) -> Names[Path]:
        paths = map(Path, Walk().pictures([self.root]))
        return Names((path.relative_to(self.root).as_posix(), path) for path in paths)

"""Paths as results files and indexes store them: relative to their own folder if possible."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

# These work on strings and a folder at a time, since a rerun has 100,000 paths and a few seconds.
# ruff: noqa: PTH100, PTH118

T = TypeVar("T")
R = TypeVar("R")


def absolute(path: str | Path) -> str:
    """Links stay as they were named."""
    return os.path.abspath(path)


def pair_up(
    found: Sequence[tuple[str, str, T]], lost: Sequence[tuple[str, str, R]]
) -> Iterator[tuple[T, R]]:
    """Match (content, path, thing) by content; of several copies, those of one name first."""
    for by_name in (True, False):
        alike: dict[str, list[tuple[str, str, R]]] = {}
        for old in reversed(lost) if found else ():
            alike.setdefault(old[0] + last_part(old[1]) if by_name else old[0], []).append(old)
        unmatched = []
        for new in found if alike else ():
            if new[0] and (same := alike.get(new[0] + last_part(new[1]) if by_name else new[0])):
                yield new[2], same.pop()[2]
            else:
                unmatched.append(new)
        found, lost = unmatched, [old for same in alike.values() if same for old in reversed(same)]


def last_part(path: str) -> str:
    return path.replace(os.sep, "/").rpartition("/")[2]


def all_absolute(paths: Iterable[str]) -> Iterator[str]:
    folder = lru_cache(maxsize=256)(lambda parent: absolute(parent).rstrip(os.sep) + os.sep)
    for path in paths:
        parent, slash, name = path.rpartition(os.sep)
        yield (
            folder(parent + slash) + name if "/" not in name and name.strip(".") else absolute(path)
        )


class Base:
    def __init__(self, folder: str | Path) -> None:
        self.folder = absolute(folder)

    def key(self, path: str) -> str:
        """For an absolute path."""
        parent, _, name = path.rpartition(os.sep)
        return _relative(parent + os.sep, self.folder) + name

    def path(self, key: str) -> str:
        parent, slash, name = key.replace(os.sep, "/").rpartition("/")
        return _joined(self.folder, parent + slash) + name


@lru_cache(maxsize=256)
def _relative(folder: str, base: str) -> str:
    try:
        folder = os.path.relpath(folder, base)
    except ValueError:  # it is on another of Windows's drives
        folder = folder.rstrip(os.sep)
    return "" if folder == "." else folder.replace(os.sep, "/") + "/"


@lru_cache(maxsize=256)
def _joined(base: str, folder: str) -> str:
    return os.path.normpath(os.path.join(base, folder)).rstrip(os.sep) + os.sep

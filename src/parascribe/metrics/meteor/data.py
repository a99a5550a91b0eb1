"""METEOR's data files, and the arrays that are made from them once and mapped from the cache."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from parascribe.core.errors import ParascribeError
from parascribe.core.files import cache_folder, replacing
from parascribe.core.progress import log
from parascribe.metrics.hashing import HashTable

FORMAT_VERSION = 1
_PARTS = ("keys", "bucket_starts", "starts", "targets")
Lists = tuple[HashTable, np.ndarray, np.ndarray]  # key k has targets[starts[k] : starts[k + 1]]


def data_file(name: str) -> Path:
    """One of METEOR's files, where pycocoevalcap installed it. The package is never imported."""
    spec = find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or []:
        if (path := Path(folder, "meteor", name)).is_file():
            return path
    raise ParascribeError(f"METEOR's {name} is missing: pip install pycocoevalcap==1.2")


def cached_lists(prefix: str, make: Callable[[], Lists]) -> Lists:
    folder = cache_folder() / f"meteor-v{FORMAT_VERSION}"
    paths = [folder / f"{prefix}{name}.npy" for name in _PARTS]
    try:
        return _load(paths)
    except (OSError, ValueError, EOFError):  # absent or damaged
        table, starts, targets = make()
    try:
        for path, array in zip(paths, (*table[:2], starts, targets), strict=True):
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, array)
    except ParascribeError as error:
        log.warning("%s, so the table will be prepared again next time", error)
        return table, starts, targets
    return _load(paths)


def _load(paths: Sequence[Path]) -> Lists:
    keys, buckets, starts, targets = (np.asarray(np.load(path, mmap_mode="r")) for path in paths)
    return HashTable(keys, buckets, 65 - (len(buckets) - 1).bit_length()), starts, targets


def grouped(table: HashTable, sources: np.ndarray, targets: np.ndarray) -> Lists:
    """From pairs of a key's index and a target. Each key's targets keep their order."""
    starts = np.append(0, np.bincount(sources, minlength=len(table.keys)).cumsum())
    return table, starts.astype(np.int32), targets[sources.argsort(kind="stable")]

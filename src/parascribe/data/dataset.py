"""A data set: its rows gathered by picture, and split."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from parascribe.core.errors import ParascribeError, UsageError, some_of
from parascribe.core.files import digest
from parascribe.data.folder_sets import KnownTexts, read_folder
from parascribe.data.formats import Item, read_file

log = logging.getLogger("parascribe")

MOST_HELD_OUT = 2_500  # per split: more would cost time and tell us nothing
_HELD_OUT_FIRST = ("test", "val", "train", "unused", None)


def read_rows(path: Path, texts: KnownTexts | None = None) -> list[Item]:
    return read_folder(path, texts) if path.is_dir() else read_file(path)


def read_dataset(
    path: str | Path, split: str | None = None, texts: KnownTexts | None = None
) -> list[Item]:
    """One item per picture (or case), with every text given for it. `texts` is for a folder."""
    groups: dict[object, list[Item]] = {}
    for row in read_rows(Path(path), texts):
        groups.setdefault(row.pictures or row.id, []).append(row)
    items = [rows[0] if len(rows) == 1 else _merged(rows) for rows in groups.values()]
    if not items:
        raise ParascribeError(f"{path}: has no entries")
    if len({item.id for item in items}) < len(items):  # the id column names something else
        items = [replace(item, id="+".join(item.pictures) or item.id) for item in items]
    return in_split(items, split, path)


def in_split(items: list[Item], split: str | None, path: object) -> list[Item]:
    if split is not None and not (items := [item for item in items if item.split == split]):
        raise UsageError(
            f"{path}: has no {split} split. `train` and `compare` save those that they make: "
            "see --splits"
        )
    return items


def _merged(rows: list[Item]) -> Item:
    split = min((row.split for row in rows), key=_HELD_OUT_FIRST.index)
    return replace(rows[0], texts=tuple(text for row in rows for text in row.texts), split=split)


def with_seeded_split(items: Sequence[Item], val: float, test: float, seed: int) -> list[Item]:
    """Keep the splits that the data set gives, and carve the missing ones out of training."""
    splits = [item.split or "train" for item in items]
    pool = [index for index, split in enumerate(splits) if split == "train"]
    pool.sort(key=lambda index: digest(seed, items[index].id))
    size = len(pool)
    for split, share in (("test", test), ("val", val)):
        if share and split not in splits:
            for _ in range(min(max(1, round(share * size)), MOST_HELD_OUT, len(pool) - 1)):
                splits[pool.pop()] = split
    return [replace(item, split=split) for item, split in zip(items, splits, strict=True)]


def report_left_out(path: object, why: str, names: Iterable[object]) -> None:
    if names := list(names):
        log.warning("%s: left out %s %s: %s", path, f"{len(names):,}", why, some_of(names))

"""The splits that a run used, kept in its folder so that other commands can use the same ones."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from parascribe.core.errors import ParascribeError
from parascribe.core.files import digest, read_versioned_json, write_text
from parascribe.data.formats import Item

log = logging.getLogger("parascribe")

FORMAT_VERSION = 1
SPLITS_FILE = "splits.json"
TEXTS_SAMPLED = 50


@dataclass(frozen=True)
class Splits:
    """Of one data set."""

    ids: dict[str, list[str]]  # by split
    texts: dict[str, str]  # some ids' texts, hashed: ids such as "1.jpg" are in many data sets

    @classmethod
    def of(cls, used: Sequence[Item], as_read: Sequence[Item]) -> "Splits":
        ids: dict[str, list[str]] = {}
        for item in used:
            ids.setdefault(str(item.split), []).append(item.id)
        written = [item for item in as_read if any(item.texts)]
        sample = written[:: len(written) // TEXTS_SAMPLED + 1]
        return cls(ids, {item.id: _hash(item) for item in sample})

    def applied(self, items: Sequence[Item]) -> list[Item]:
        """An item that the run never saw keeps the data set's own split, if any."""
        by_id = {name: split for split, names in self.ids.items() for name in names}
        return [replace(item, split=by_id.get(item.id, item.split)) for item in items]

    def shared_ids(self, items: Sequence[Item]) -> int:
        return len({item.id for item in items} & set().union(*self.ids.values()))

    def is_of(self, items: Sequence[Item]) -> bool:
        """Whether this is that data set, though a few of its rows may since have changed."""
        sampled = [item for item in items if item.id in self.texts]
        same = sum(not any(item.texts) or _hash(item) == self.texts[item.id] for item in sampled)
        return 2 * same > len(self.texts)


def save_splits(folder: Path, by_source: Mapping[str, Splits]) -> None:
    stored = {"format": FORMAT_VERSION, "data_sets": {n: vars(s) for n, s in by_source.items()}}
    write_text(folder / SPLITS_FILE, json.dumps(stored, indent=1) + "\n")  # escapes keep any name


def with_saved_splits(items: Sequence[Item], run: str | Path) -> list[Item]:
    """The items in the splits that `run` gave their ids. It is a folder, or its splits file."""
    file = Path(run)
    if file.is_dir() and not (file := file / SPLITS_FILE).exists():
        raise ParascribeError(
            f"{run}: has no {SPLITS_FILE}; repeat its `train` or `compare` command to write one"
        )
    saved = read_splits(file).values()
    splits = max(saved, key=lambda s: (s.is_of(items), s.shared_ids(items)), default=None)
    if splits is None or not splits.shared_ids(items):
        raise ParascribeError(f"{run}: its splits are of another data set, with other ids")
    return splits.applied(items)


def with_splits_of_model(items: Sequence[Item], folder: Path) -> list[Item]:
    """The same, but only if the model in `folder` was trained on this very data set."""
    file = folder / SPLITS_FILE
    for splits in read_splits(file).values() if file.is_file() else ():
        if splits.is_of(items):
            log.info("Using the splits in %s", file)
            return splits.applied(items)
    return list(items)


def read_splits(file: Path) -> dict[str, Splits]:
    stored = read_versioned_json(file, FORMAT_VERSION)[0]
    try:
        return {
            name: Splits({k: list(map(str, v)) for k, v in own["ids"].items()}, dict(own["texts"]))
            for name, own in stored["data_sets"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ParascribeError(f"{file}: not a run's {SPLITS_FILE}") from error


def _hash(item: Item) -> str:
    return digest([text.split() for text in item.texts])[:8]

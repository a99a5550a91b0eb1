"""Finding each picture's entry in an index, wherever the picture has been moved."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from parascribe.collection.paths import pair_up
from parascribe.collection.survey import Found
from parascribe.core.errors import ParascribeError
from parascribe.core.files import file_digest
from parascribe.core.migrations import FILE_HASH
from parascribe.retrieval.store import Known, Store


def reconcile(
    store: Store, named: Sequence[str], pictures: dict[str, Found]
) -> tuple[dict[Found, Known], list[Known]]:
    """The pictures that have an entry, and the entries that are left over."""
    known = _concerned(store, named, pictures)
    _identify(store, known, pictures)
    return _match(known, pictures)


def _concerned(store: Store, named: Sequence[str], pictures: dict[str, Found]) -> list[Known]:
    """The entries that may be concerned. A saved correction concerns only its own."""
    if not named and store.is_at_home:
        own = store.known_at(pictures)
        if sum(entry.content == pictures[entry.path].picture for entry in own) == len(pictures):
            return own
    return store.known()


def _identify(store: Store, known: Sequence[Known], pictures: dict[str, Found]) -> None:
    """Earlier releases hashed the whole file, and so one that has moved is read once more."""
    old = [entry for entry in known if entry.content.startswith(FILE_HASH)]
    same = {e.path: e.content for e in old if e.version == _old_stamp(e.path)}
    unsure = {e.path for e in old if e.path in pictures or e.path not in same} - same.keys()
    settled, ids = {entry.path for entry in known} - unsure, {}
    for path, found in pictures.items() if old else ():
        if found.record and path in same:
            ids[same[path]] = found.record.picture
        elif found.record and unsure and path not in settled:
            with suppress(ParascribeError):
                ids[FILE_HASH + file_digest(Path(path))] = found.record.picture
    identified = [entry for entry in old if entry.content in ids]
    for entry in identified:
        entry.content = ids[entry.content]
    store.restate(identified)


def _match(
    known: Sequence[Known], pictures: dict[str, Found]
) -> tuple[dict[Found, Known], list[Known]]:
    matches, left = {}, []
    for entry in known:
        found = pictures.get(entry.path)
        if found and found.picture == entry.content:
            matches[found] = entry
        else:
            left.append(entry)
    # One whose file is still there, out of this run, was not moved but copied.
    lost = [
        (entry.content, entry.path, entry)
        for entry in (left if len(matches) < len(pictures) else [])
        if entry.path in pictures or not os.path.lexists(entry.path)
    ]
    new = [(f.picture, f.path, f) for f in pictures.values() if f not in matches] if lost else []
    matches.update(pair_up(new, lost))
    taken = set(matches.values())
    return matches, [entry for entry in left if entry not in taken]


def _old_stamp(path: str) -> str | None:
    with suppress(OSError):
        status = Path(path).stat()
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return None

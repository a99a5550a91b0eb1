"""Whose each sidecar is, once pictures have been renamed, swapped or deleted without them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from parascribe.collection.catalog import Record, SidecarState
from parascribe.collection.folder import Folder
from parascribe.collection.sidecars import Sidecar
from parascribe.core.errors import ParascribeError


def claim_sidecars(
    folder: Folder, disturbed: Mapping[Record, str], found: Mapping[str, Record]
) -> None:
    """`disturbed` are the records that were moved, touched or lost, with their earlier paths."""
    if not disturbed:
        return
    ids = {id for id, _ in folder.claims.values()} - {record.id for record in disturbed}
    had = {
        r: folder.catalog.facts(r).sidecars for r in [*disturbed, *map(folder.catalog.record, ids)]
    }
    owners = {state.content: record for record in had for state in had[record].values()}
    former = {
        old: record for record, old in disturbed.items() if old != record.path or record.absence
    }
    unsettled = []
    for picture in dict.fromkeys([*former, *(record.path for record in disturbed)]):
        beside = found.get(picture)
        theirs = (
            list((had.get(beside) or folder.catalog.facts(beside).sidecars).values())
            if beside
            else []
        )
        for path, state in _sidecars(folder, picture):
            if beside and any(state.content == own.content for own in theirs):
                folder.release(path)
                if owners.get(state.content) is beside:  # so any other like it is a person's copy
                    del owners[state.content]
            else:
                unsettled.append((picture, path, state, theirs if beside else None))
    for picture, path, state, others in unsettled:
        listing, _, name = folder.locate(picture)
        sidecar, before = path.rpartition("/")[2], former.get(picture)
        if owner := owners.get(state.content):
            folder.claim(path, owner, state.text)
        elif before and path not in folder.claims:  # it was made or edited since the last scan
            was = had[before].get(sidecar)
            if not was and not sidecar.startswith(name) and listing.rivals(name):
                continue
            if (
                others is None
                or (was and was.text == state.text)
                or (
                    not any(state.inode == own.inode != 0 for own in others)
                    and _was_left_behind(folder.file(path).stat(), folder.file(picture).stat())
                )
            ):
                folder.claim(path, before, state.text)


def _sidecars(folder: Folder, picture: str) -> Iterator[tuple[str, SidecarState]]:
    listing, parent, name = folder.locate(picture)
    for sidecar in listing.sidecars(name):
        with suppress(ParascribeError):  # reading its picture's words will report it
            yield parent + sidecar, Sidecar.read(folder.file(parent + sidecar)).state


def _was_left_behind(sidecar: os.stat_result, picture: os.stat_result) -> bool:
    """Whether it was written before the picture took its name, and not renamed along with it."""
    since_written = sidecar.st_ctime_ns - sidecar.st_mtime_ns
    moved_along = abs(sidecar.st_ctime_ns - picture.st_ctime_ns) < since_written
    return sidecar.st_mtime_ns <= picture.st_ctime_ns and not moved_along

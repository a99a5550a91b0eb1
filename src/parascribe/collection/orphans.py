"""Sidecars whose pictures were renamed, swapped or deleted without them.

A scan only notes whose each one is, as a claim. A run that writes sidecars then renames them.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from parascribe.collection.catalog import PRUNED, Facts, Record, SidecarState
from parascribe.collection.fields import PHASH, PICTURE
from parascribe.collection.folder import Folder, parked_name
from parascribe.collection.identity import NO_STAMP, picture_id
from parascribe.collection.phash import are_alike, phash
from parascribe.collection.sidecars import PARKED, Sidecar, split, suffix_of_sidecar
from parascribe.core.errors import ParascribeError
from parascribe.core.files import changing
from parascribe.core.progress import log
from parascribe.data.folders import PICTURE_SUFFIXES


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
            if not was and not sidecar.startswith(name) and listing.namesakes(name):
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


def claim_by_marks(folder: Folder, new: Sequence[Record]) -> None:
    """For files that the catalog has never met, an XMP sidecar's marks say whose it is."""
    settled, foreign = set(), []
    for record in new:
        listing, parent, name = folder.locate(record.path)
        for path in (parent + sidecar for sidecar in listing.sidecars(name)):
            with suppress(ParascribeError, OSError):  # reading its picture's words will report it
                is_xmp = suffix_of_sidecar(path) == ".xmp" and path not in folder.claims
                content = folder.file(path).read_bytes() if is_xmp and folder.status(path) else b""
                if PHASH.name.encode() in content:  # parsing them all would be slow
                    picture = record.picture or picture_id(folder.absolute(record.path))
                    if picture.encode() in content:
                        settled.add(record.id)
                    else:
                        foreign.append((record, path, Sidecar.read(folder.file(path))))
    waiting = {record.id for record in new} - settled
    for record, path, sidecar in foreign:
        assert sidecar.packet
        picture, then = sidecar.packet.text(PICTURE), sidecar.packet.text(PHASH)
        owners = folder.catalog.of_picture(picture)
        if any(owner.id not in waiting and owner.stamp != NO_STAMP for owner in owners):
            continue  # that picture has a sidecar, or is known: a person put this one here
        if not (now := phash(folder.absolute(record.path))) or are_alike(then, now):
            continue
        if not owners:
            owners = [folder.catalog.add(record.path, NO_STAMP, 0, picture, Facts(look=then))]
            owners[0].absence = PRUNED
            folder.catalog.put(owners[0])
        folder.claim(path, owners[0], sidecar.state.text)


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


def misplaced_sidecars(folder: Folder) -> list[str]:
    """Those that a photo manager would show with the wrong picture."""
    return [path for path in sorted(folder.claims) if folder.is_taken(path) and folder.status(path)]


def rename_orphans(folder: Folder, present: Collection[int]) -> list[str]:
    """Rename the sidecars that their pictures left behind. Returns what could not be done.

    All make way before any takes its place, since two may have been swapped.
    """
    errors = []
    for step in (_set_aside_if_taken, _rejoin):
        for path, (id, text) in list(folder.claims.items()):
            try:
                record = folder.catalog.record(id)
                if step is _set_aside_if_taken or id in present:
                    step(folder, path, record, text)
            except ParascribeError as error:
                errors.append(str(error))
    return errors


def _set_aside_if_taken(folder: Folder, path: str, record: Record, text: str) -> None:
    listing, _, name = folder.locate(path)
    if not folder.is_taken(path) or not folder.status(path):
        return
    sidecar = Sidecar.read(folder.file(path))
    if sidecar.state.text != text:  # it has been rewritten for the picture beside it
        folder.release(path)
    elif record.absence and not sidecar.packet and folder.catalog.draft(record.picture, text):
        with changing(file := folder.file(path)):
            file.unlink()  # the catalog has it
        listing.forget(name)
        folder.release(path)
    elif _rename(folder, path, parked := parked_name(path, record)):
        folder.claim(parked, record, text)
        if record.absence and (sidecar.paragraph or sidecar.packet):
            log.warning("%s: is about a picture that is gone, so it is now %s", path, parked)


def _rejoin(folder: Folder, path: str, record: Record, text: str) -> None:
    if not folder.status(path):
        return folder.release(path)
    listing, parent, name = folder.locate(record.path)
    suffix = suffix_of_sidecar(path)
    base = split(path.removesuffix(PARKED))[0]
    extension = split(split(base)[0] if path.endswith(PARKED) else base)[1]
    home = folder.sidecar_for(record, suffix)
    if extension in PICTURE_SUFFIXES:  # it was photo.jpg.xmp, and stays that kind
        raw = listing.pair(name)[1]
        home = f"{parent}{raw if raw and split(raw)[1] == extension else name}{suffix}"
    if _rename(folder, path, home):
        facts = folder.catalog.reload(record)
        facts.sidecars[home.rpartition("/")[2]] = Sidecar.read(folder.file(home)).state
        record.around = ""
        folder.catalog.put(record, facts)


def _rename(folder: Folder, old: str, new: str) -> bool:
    if os.path.lexists(folder.file(new)):
        return False
    with changing(folder.file(old)):
        folder.file(old).rename(folder.file(new))
    folder.release(old)
    listing, _, name = folder.locate(old)
    listing.forget(name)
    listing, _, name = folder.locate(new)
    listing.add(name)
    return True

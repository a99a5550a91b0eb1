"""Putting a picture's text into its sidecars and into the picture, and never over a person's."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from parascribe.collection import exiftool
from parascribe.collection.catalog import Facts, Record
from parascribe.collection.fields import Wanted, carry_over, fill
from parascribe.collection.folder import Folder, parked_name
from parascribe.collection.gathering import (
    Places,
    draft_in_txt,
    has_neighbour,
    held_inside,
    is_earlier_draft,
)
from parascribe.collection.sidecars import PARKED, Sidecar, SidecarKind, split, suffix_of_sidecar
from parascribe.collection.texts import text_id
from parascribe.collection.xmp import Packet, Property
from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import write_bytes, write_text
from parascribe.core.progress import log
from parascribe.data.folders import PICTURE_SUFFIXES

_DEVELOPING = ("darktable", "camera-raw-settings", "/tiff/")  # these are about one file's pixels


@dataclass(frozen=True)
class Targets:
    """Where beside or in the pictures their text is to go."""

    sidecar: SidecarKind | None = None
    embed: bool = False

    def __bool__(self) -> bool:
        return bool(self.sidecar or self.embed)

    @property
    def names(self) -> set[str]:
        return {self.sidecar or "", "embed" * self.embed} - {""}

    @property
    def has_xmp(self) -> bool:
        return self.embed or self.sidecar in ("xmp", "adobe-xmp")


class Placer:
    """Writes for one picture, whose `places` have only just been read."""

    def __init__(self, folder: Folder, record: Record, facts: Facts, places: Places) -> None:
        self.folder, self.record, self.facts, self.places = folder, record, facts, places
        self.listing, self.parent, self.name = folder.locate(record.path)
        self.raw = self.listing.pair(self.name)[1]
        self.has_written = self.has_embedded = False

    def place(self, targets: Targets, renew: bool = False, replaces: Collection[str] = ()) -> None:
        """`renew` replaces a model's text, and `replaces` are the ids of a person's to replace."""
        record, facts = self.record, self.facts
        draft = self.folder.catalog.draft(record.picture, record.draft)
        inside = held_inside(self.places.files[record.path], record.picture)
        captions = (held.words.paragraph for held in inside if not held.is_copy)
        caption = next((c for c in captions if c and text_id(c) not in facts.superseded), "")
        wanted = Wanted(
            record.picture,
            facts.words,
            draft,
            facts.is_caption,
            "" if self._is_in_xmp() else caption,
            facts.superseded,
            replaces,
            renew,
        )
        if targets.sidecar == "txt" or replaces:
            self._write_txt(wanted, create=targets.sidecar == "txt")
        kind = targets.sidecar if targets.sidecar != "txt" else None
        if targets.embed and not self._embed(wanted):
            kind = kind or ("adobe-xmp" if self.listing.has_raw(self.name) else "xmp")
        if targets.has_xmp or replaces:  # a sidecar that lagged would hide what is embedded
            self._write_xmp(wanted, kind)

    def _is_in_xmp(self) -> bool:
        """Whether an XMP sidecar has the paragraph, which then goes before the file's caption."""
        current = text_id(self.facts.words.paragraph)
        sidecars = self.places.sidecars.values()
        return any(sidecar.packet and sidecar.state.text == current for sidecar in sidecars)

    def _own(self, suffix: str) -> dict[str, Sidecar]:
        return {
            path: sidecar
            for path, sidecar in self.places.sidecars.items()
            if suffix_of_sidecar(path) == suffix
            and path not in self.places.shared
            and path not in self.folder.claims
        }

    def _write_txt(self, wanted: Wanted, create: bool) -> None:
        catalog, facts, person = self.folder.catalog, self.facts, wanted.words.paragraph
        text = person or (wanted.draft.paragraph if wanted.draft else "")
        own, paths = self._own(".txt"), []
        for path, sidecar in own.items():
            id = sidecar.state.text
            if draft_in_txt(catalog, self.record, facts, id):
                is_due = bool(person) or (wanted.renew and wanted.draft is not None)
            else:
                is_old_copy = id in facts.copied and id in wanted.superseded
                is_due = is_old_copy or id in wanted.replaces or not sidecar.paragraph
                is_due |= is_earlier_draft(catalog, facts, id)
            paths += [path] * (is_due and sidecar.paragraph != text)
        if create and text and not own:
            paths.append(self._new_name(short_name(self.folder, self.record, ".txt")))
        for path in paths:
            if person:
                facts.copied = [*facts.copied[-4:], text_id(person)]
            if text:
                write_text(self.folder.file(path), text + "\n")
            elif own[path].paragraph:  # the model is no longer sure of what it wrote
                with _changing(self.folder, path):
                    self.folder.file(path).unlink()
            self._wrote(path)

    def _write_xmp(self, wanted: Wanted, kind: SidecarKind | None) -> None:
        own, prefix = self._own(".xmp"), self.parent
        short = short_name(self.folder, self.record, ".xmp")
        lowered = {path.lower() for path in own}
        has_short = any(
            not path.startswith((prefix + self.name, f"{prefix}{self.raw}")) for path in own
        )
        new = []
        if kind == "adobe-xmp" and not has_short:
            new = [short]
        elif kind == "xmp" and not has_short:  # one with the whole name would hide it
            new = [f"{prefix}{name}.xmp" for name in (self.name, self.raw) if name]
        has_text = wanted.words.paragraph or (wanted.draft and wanted.draft.sentences)
        for path in [*own, *(path for path in new if has_text and path.lower() not in lowered)]:
            is_raws = self.raw and not path.startswith(prefix + self.name)
            embedded = self.places.files[prefix + (self.raw if is_raws and self.raw else self.name)]
            packet = own[path].packet if path in own else self._begun_from_another()
            assert packet is not None
            packet.changed.clear()
            carry_over(packet, embedded.as_xmp())
            fill(packet, wanted, embedded.has_exif_description)
            if packet.changed or path not in own:
                write_bytes(
                    self.folder.file(path if path in own else self._new_name(path)),
                    packet.content(),
                )
                self._wrote(path)

    def _begun_from_another(self) -> Packet:
        """A new sidecar may hide an older one, so it begins with all that that one holds."""
        older = next((s.packet for s in self.places.sidecars.values() if s.packet), None)
        packet = Packet(older.content() if older else b"")
        if self.raw or self.places.shared:
            for key in packet.properties():
                is_extension = key == Property.of("photoshop:SidecarForExtension")
                if is_extension or any(part in key.namespace for part in _DEVELOPING):
                    packet.remove(key)
        return packet

    def _embed(self, wanted: Wanted) -> bool:
        """Returns whether all of the picture's files could take the text."""
        record, embedded = self.record, self.places.files[self.record.path]
        if embedded.format not in exiftool.FORMATS:
            return False
        packet = embedded.packet()
        fill(packet, replace(wanted, replaces=()))
        if packet.changed:
            exiftool.embed(self.folder.file(record.path), packet, record.picture, record.stamp)
            self.has_written = self.has_embedded = True
        return self.raw is None

    def _new_name(self, path: str) -> str:
        if os.path.lexists(file := self.folder.file(path)):
            raise ParascribeError(f"{file}: left as it is, since it is not this picture's")
        return path

    def _wrote(self, path: str) -> None:
        self.listing.add(path.rpartition("/")[2])
        self.listing.catch_up(self.name)
        self.has_written = True


def short_name(folder: Folder, record: Record, suffix: str) -> str:
    """photo.txt or photo.xmp; but the whole name if another picture has the same stem."""
    listing, parent, name = folder.locate(record.path)
    stem, rivals = split(name)[0], listing.rivals(name)
    if suffix == ".xmp" and listing.has_raw(name) and not any(map(listing.has_raw, rivals)):
        rivals = []
    is_shared = rivals or listing.is_whole_name(stem) or split(name)[1] == suffix
    return f"{parent}{name if is_shared else stem}{suffix}"


def misplaced_sidecars(folder: Folder) -> list[str]:
    """Those that a photo manager would show with the wrong picture."""
    return [
        path
        for path in sorted(folder.claims)
        if has_neighbour(folder, path) and folder.status(path)
    ]


def bring_sidecars_home(folder: Folder, present: Collection[int]) -> list[str]:
    """Rename the sidecars that their pictures left behind. Returns what could not be done.

    All make way before any takes its place, since two may have been swapped.
    """
    errors = []
    for step in (_make_way, _go_home):
        for path, (id, text) in list(folder.claims.items()):
            try:
                record = folder.catalog.record(id)
                if step is _make_way or id in present:
                    step(folder, path, record, text)
            except ParascribeError as error:
                errors.append(str(error))
    return errors


def _make_way(folder: Folder, path: str, record: Record, text: str) -> None:
    listing, _, name = folder.locate(path)
    if not listing.is_taken(name) or not folder.status(path):
        return
    sidecar = Sidecar.read(folder.file(path))
    if sidecar.state.text != text:  # it has been rewritten for the picture beside it
        folder.release(path)
    elif record.absence and not sidecar.packet and folder.catalog.draft(record.picture, text):
        with _changing(folder, path):
            folder.file(path).unlink()  # the catalog has it
        listing.forget(name)
        folder.release(path)
    elif _rename(folder, path, parked := parked_name(path, record)):
        folder.claim(parked, record, text)
        if record.absence and (sidecar.paragraph or sidecar.packet):
            log.warning("%s: is about a picture that is gone, so it is now %s", path, parked)


def _go_home(folder: Folder, path: str, record: Record, text: str) -> None:
    if not folder.status(path):
        return folder.release(path)
    listing, parent, name = folder.locate(record.path)
    suffix = suffix_of_sidecar(path)
    base = split(path.removesuffix(PARKED))[0]
    extension = split(split(base)[0] if path.endswith(PARKED) else base)[1]
    home = short_name(folder, record, suffix)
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
    with _changing(folder, old):
        folder.file(old).rename(folder.file(new))
    folder.release(old)
    listing, _, name = folder.locate(old)
    listing.forget(name)
    listing, _, name = folder.locate(new)
    listing.add(name)
    return True


@contextmanager
def _changing(folder: Folder, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ParascribeError(
            f"{folder.file(path)}: cannot be changed ({reason(error)})"
        ) from error

"""Putting a picture's text into its sidecars and into the picture, and never over a person's."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace

from parascribe.collection import exiftool
from parascribe.collection.catalog import Facts, Record
from parascribe.collection.fields import Desired, carry_over, fill
from parascribe.collection.folder import Folder
from parascribe.collection.gathering import (
    Sources,
    draft_in_txt,
    is_earlier_draft,
    read_inside,
)
from parascribe.collection.sidecars import Sidecar, SidecarKind, suffix_of_sidecar
from parascribe.collection.texts import text_id
from parascribe.collection.xmp import Packet, Property
from parascribe.core.errors import ParascribeError
from parascribe.core.files import changing, write_bytes, write_text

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


class TextWriter:
    """Writes for one picture, whose `sources` have only just been read."""

    def __init__(self, folder: Folder, record: Record, facts: Facts, sources: Sources) -> None:
        self.folder, self.record, self.facts, self.sources = folder, record, facts, sources
        self.listing, self.parent, self.name = folder.locate(record.path)
        self.raw = self.listing.pair(self.name)[1]
        self.has_written = self.has_embedded = False

    def write(self, targets: Targets, renew: bool = False, replaces: Collection[str] = ()) -> None:
        """`renew` replaces a model's text, and `replaces` are the ids of a person's to replace."""
        record, facts = self.record, self.facts
        draft = self.folder.catalog.draft(record.picture, record.draft)
        inside = read_inside(self.folder.catalog, record, facts, self.sources.files[record.path])
        captions = (reading.words.paragraph for reading in inside if not reading.is_copy)
        caption = next((c for c in captions if c and text_id(c) not in facts.superseded), "")
        desired = Desired(
            record.picture,
            facts.words,
            draft,
            facts.is_caption,
            "" if self._is_in_xmp() else caption,
            facts.superseded,
            replaces,
            renew,
            facts.look,
        )
        if targets.sidecar == "txt" or replaces:
            self._write_txt(desired, create=targets.sidecar == "txt")
        kind = targets.sidecar if targets.sidecar != "txt" else None
        if targets.embed and not self._embed(desired):
            kind = kind or ("adobe-xmp" if self.listing.has_raw(self.name) else "xmp")
        if targets.has_xmp or replaces:  # a sidecar that lagged would hide what is embedded
            self._write_xmp(desired, kind)

    def _is_in_xmp(self) -> bool:
        """Whether an XMP sidecar has the paragraph, which then goes before the file's caption."""
        current = text_id(self.facts.words.paragraph)
        sidecars = self.sources.sidecars.values()
        return any(sidecar.packet and sidecar.state.text == current for sidecar in sidecars)

    def _own(self, suffix: str) -> dict[str, Sidecar]:
        return {
            path: sidecar
            for path, sidecar in self.sources.sidecars.items()
            if suffix_of_sidecar(path) == suffix
            and path not in self.sources.shared
            and path not in self.folder.claims
        }

    def _write_txt(self, desired: Desired, create: bool) -> None:
        catalog, facts, person = self.folder.catalog, self.facts, desired.words.paragraph
        text = person or (desired.draft.paragraph if desired.draft else "")
        own, paths = self._own(".txt"), []
        for path, sidecar in own.items():
            id = sidecar.state.text
            if draft_in_txt(catalog, self.record, facts, id):
                is_due = bool(person) or (desired.renew and desired.draft is not None)
            else:
                is_old_copy = id in facts.copied and id in desired.superseded
                is_due = is_old_copy or id in desired.replaces or not sidecar.paragraph
                is_due |= is_earlier_draft(catalog, facts, id)
            paths += [path] * (is_due and sidecar.paragraph != text)
        if create and text and not own:
            paths.append(self._new_name(self.folder.sidecar_for(self.record, ".txt")))
        for path in paths:
            if person:
                facts.copied = [*facts.copied[-4:], text_id(person)]
            if text:
                write_text(self.folder.file(path), text + "\n")
            elif own[path].paragraph:  # the model is no longer sure of what it wrote
                with changing(file := self.folder.file(path)):
                    file.unlink()
            self._wrote(path)

    def _write_xmp(self, desired: Desired, kind: SidecarKind | None) -> None:
        own, prefix = self._own(".xmp"), self.parent
        short = self.folder.sidecar_for(self.record, ".xmp")
        lowered = {path.lower() for path in own}
        has_short = any(
            not path.startswith((prefix + self.name, f"{prefix}{self.raw}")) for path in own
        )
        new = []
        if kind == "adobe-xmp" and not has_short:
            new = [short]
        elif kind == "xmp" and not has_short:  # one with the whole name would hide it
            new = [f"{prefix}{name}.xmp" for name in (self.name, self.raw) if name]
        has_text = desired.words.paragraph or (desired.draft and desired.draft.sentences)
        for path in [*own, *(path for path in new if has_text and path.lower() not in lowered)]:
            file = self.name if path.startswith(prefix + self.name) else self.raw or self.name
            embedded = self.sources.files[prefix + file]
            packet = own[path].packet if path in own else self._begun_from_another()
            assert packet is not None
            packet.changed.clear()
            carry_over(packet, embedded.as_xmp())
            fill(packet, desired, embedded.has_exif_description)
            if packet.changed or path not in own:
                write_bytes(
                    self.folder.file(path if path in own else self._new_name(path)),
                    packet.content(),
                )
                self._wrote(path)

    def _begun_from_another(self) -> Packet:
        """A new sidecar may hide an older one, so it begins with all that that one holds."""
        older = next((s.packet for s in self.sources.sidecars.values() if s.packet), None)
        packet = Packet(older.content() if older else b"")
        if self.raw or self.sources.shared:
            for key in packet.properties():
                is_extension = key == Property.of("photoshop:SidecarForExtension")
                if is_extension or any(part in key.namespace for part in _DEVELOPING):
                    packet.remove(key)
        return packet

    def _embed(self, desired: Desired) -> bool:
        """Returns whether all of the picture's files could take the text."""
        record, embedded = self.record, self.sources.files[self.record.path]
        if embedded.format not in exiftool.FORMATS:
            return False
        packet = embedded.packet()
        fill(packet, replace(desired, replaces=(), phash=""))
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

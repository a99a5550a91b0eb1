"""Which files in a folder go with a picture: its sidecars, and the RAW file that it came from."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from parascribe.collection.catalog import SidecarState
from parascribe.collection.embedded import DESCRIPTION
from parascribe.collection.identity import inode_of
from parascribe.collection.texts import text_id
from parascribe.collection.xmp import Packet
from parascribe.core.errors import ParascribeError
from parascribe.core.files import read_text, reading
from parascribe.data.folders import PICTURE_SUFFIXES, RAW_SUFFIXES, UNREADABLE_SUFFIXES

SidecarKind = Literal["txt", "xmp", "adobe-xmp"]
SUFFIXES = (".txt", ".xmp")
PARKED = ".unmatched"  # ends the name of a sidecar that had to make way for another picture's
_DEVELOPED = (".jpg", ".jpeg", ".heic", ".heif", ".hif")  # what cameras save beside a RAW file
_OWNERS = PICTURE_SUFFIXES | RAW_SUFFIXES | UNREADABLE_SUFFIXES


def split(name: str) -> tuple[str, str]:
    """The stem, and the suffix in small letters."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix.lower()) if stem else (name, "")


def suffix_of_sidecar(name: str) -> str:
    return split(name.removesuffix(PARKED))[1]


def is_describable(name: str) -> bool:
    return split(name)[1] not in UNREADABLE_SUFFIXES


class Listing:
    """The names in one folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._pictures: dict[str, tuple[str, ...]] = {}  # by their stem, in any case
        self._sidecars: dict[str, tuple[str, ...]] = {}  # by their name, in any case
        try:
            names = os.listdir(folder)  # noqa: PTH208 - a Path for each is slow
        except OSError:
            names = []
        self.is_empty, self._has_raw = not names, False
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        stem, suffix = split(name)
        if suffix in SUFFIXES or suffix in _OWNERS:
            is_sidecar = suffix in SUFFIXES
            self._has_raw = self._has_raw or suffix in RAW_SUFFIXES
            names, key = (self._sidecars, name) if is_sidecar else (self._pictures, stem)
            if name not in (known := names.get(key := key.casefold(), ())):
                names[key] = (*known, name)

    def forget(self, sidecar: str) -> None:
        known = self._sidecars.get(key := sidecar.casefold(), ())
        self._sidecars[key] = tuple(other for other in known if other != sidecar)

    def catch_up(self, name: str) -> None:
        """Notice the sidecars of a picture that were made or removed since the folder was read."""
        for base in self._bases(name):
            for suffix in SUFFIXES:
                known = self._sidecars.pop((base + suffix).casefold(), ())
                for other in known or [base + suffix]:
                    if os.path.lexists(f"{self.folder}/{other}"):
                        self.add(other)

    def pair(self, name: str) -> tuple[str, str | None]:
        """The file that stands for the picture, and its RAW file if that is another."""
        sharing = self._pictures.get(split(name)[0].casefold(), ()) if self._has_raw else ()
        if len(sharing) > 1:
            raws = [other for other in sharing if split(other)[1] in RAW_SUFFIXES]
            developed = [other for other in sharing if split(other)[1] in _DEVELOPED]
            if raws and developed and name in (pair := (min(developed), min(raws))):
                return pair
        return name, None

    def namesakes(self, name: str) -> list[str]:
        """The other pictures that photo.txt or photo.xmp could belong to."""
        sharing = self._pictures.get(split(name)[0].casefold(), ())
        if sharing == (name,):
            return []
        ours = self.pair(name)
        return sorted({self.pair(other)[0] for other in sharing if other not in ours})

    def has_raw(self, name: str) -> bool:
        return split(self.pair(name)[1] or name)[1] in RAW_SUFFIXES

    def has_picture(self, base: str) -> bool:
        """Whether this is a picture's stem or its whole name."""
        return base.casefold() in self._pictures or self.is_whole_name(base)

    def is_whole_name(self, base: str) -> bool:
        """Whether a picture has this name, as a.jpg has the stem of a.jpg.png."""
        return "." in base and base in self._pictures.get(split(base)[0].casefold(), ())

    def sidecars(self, name: str) -> list[str]:
        """Those that exist: photo.jpg.txt, photo.txt, photo.jpg.xmp, photo.xmp, in that order."""
        return self._sidecars_of(self._bases(name), bool(self.namesakes(name)))

    def _sidecars_of(self, bases: list[str], has_namesakes: bool) -> list[str]:
        found = []
        for suffix in SUFFIXES:
            for base in bases:
                if known := self._sidecars.get(base.casefold() + suffix):
                    if base + suffix in known:
                        found.append(base + suffix)
                    else:  # in other letters, which only a picture without namesakes can claim
                        found += [n for n in known if not has_namesakes or n.startswith(base)][:1]
        return found

    def around(self, name: str) -> str:
        """Changes whenever a file that goes with the picture does. It is never empty."""
        stem = name.rpartition(".")[0]
        if "." not in stem and self._pictures.get(stem.casefold()) == (name,):  # nearly always
            stamps, others = "0", self._sidecars_of([name, stem], False)
        else:
            raw = filter(None, self.pair(name)[1:])
            stamps, others = str(len(self.namesakes(name))), [*raw, *self.sidecars(name)]
        for other in others:
            try:
                status = os.stat(f"{self.folder}/{other}")  # noqa: PTH116
                stamps += f" {status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"
            except OSError:
                stamps += " unreadable"
        return stamps

    def _bases(self, name: str) -> list[str]:
        stem, raw = split(name)[0], self.pair(name)[1]
        bases = [name, raw] if raw else [name]
        return bases if stem == name or self.is_whole_name(stem) else [*bases, stem]


@dataclass
class Sidecar:
    """A sidecar as it was read."""

    state: SidecarState
    paragraph: str
    packet: Packet | None = None  # None for a .txt

    @classmethod
    def read(cls, path: Path) -> "Sidecar":
        if not path.is_file():
            raise ParascribeError(f"{path}: left as it is, since it is not a readable file")
        with reading(path):
            inode, content = inode_of(path.stat()), path.read_bytes()
        if suffix_of_sidecar(path.name) == ".txt":
            packet, paragraph = None, read_text(path).strip()
        else:
            try:
                packet = Packet(content)
            except ValueError as error:
                raise ParascribeError(f"{path}: left as it is, since it is {error}") from error
            paragraph = packet.text(DESCRIPTION)
        whole = hashlib.sha256(content).hexdigest()[:16]
        state = SidecarState(whole, text_id(paragraph) if paragraph else whole, inode)
        return cls(state, paragraph, packet)

"""Files beside a picture that hold its description."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from parascribe.collection.xmp import Packet
from parascribe.core.description import Description
from parascribe.core.errors import ParascribeError
from parascribe.core.files import reading, write_bytes, write_text
from parascribe.data.folders import Walk

SidecarKind = Literal["txt", "xmp", "adobe-xmp"]


@dataclass(frozen=True)
class Sidecars:
    kind: SidecarKind
    overwrite: bool = False
    _stems: dict[Path, Counter[str]] = field(default_factory=dict)  # of the latest folders

    def path(self, picture: str | Path) -> Path:
        """photo.txt, photo.jpg.xmp or photo.xmp; but the whole name if photo.png is there too."""
        picture, suffix = Path(picture), ".txt" if self.kind == "txt" else ".xmp"
        whole = picture.with_name(picture.name + suffix)
        if self.kind == "xmp" or picture.suffix.lower() == suffix or self._is_shared(picture):
            return whole
        known = [whole, picture.with_suffix(suffix), picture.with_suffix(suffix.upper())]
        return next((path for path in known[self.kind != "txt" :] if path.exists()), known[1])

    def _is_shared(self, picture: Path) -> bool:
        folder = picture.parent
        if folder not in self._stems:
            if len(self._stems) > 32:
                self._stems.clear()
            walk = Walk()
            with reading(folder):
                files = [f for f in folder.iterdir() if f.is_file() and walk.is_picture(str(f))]
            if self.kind != "txt":  # photo.xmp beside a RAW file is the RAW file's
                files += map(Path, walk.unreadable_formats)
            names = [name for file in files for name in {file.stem, file.name}]
            self._stems[folder] = Counter(name.casefold() for name in names)
        return self._stems[folder][picture.stem.casefold()] > 1

    def is_kept(self, picture: str) -> bool:
        """Whether the picture's sidecar is already complete, and must stay."""
        if self.overwrite or not Path(picture).is_file():
            return False
        path = self.path(picture)
        try:
            return os.path.lexists(path) and (self.kind == "txt" or _read_packet(path).is_full())
        except ParascribeError:  # writing will report it
            return False

    def write(self, description: Description) -> None:
        if description.unsure or self.is_kept(description.image):
            return
        path = self.path(description.image)
        if self.kind == "txt":
            write_text(path, description.paragraph + "\n")
        else:
            packet = _read_packet(path)
            packet.fill(description.paragraph, description.alt_text, self.overwrite)
            write_bytes(path, packet.content())


def _read_packet(path: Path) -> Packet:
    try:
        with reading(path):
            return Packet(path.read_bytes() if path.exists() else b"")
    except ValueError as error:
        raise ParascribeError(f"{path}: left as it is, since it is {error}") from error

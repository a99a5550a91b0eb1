"""The folders that may be read, and finding in them the picture that an address means."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

from parascribe.core.errors import reason
from parascribe.documents.base import Unavailable

MAX_PICTURE_BYTES = 200_000_000
TOO_LARGE = f"the picture is over the limit of {MAX_PICTURE_BYTES // 10**6} MB"
OUTSIDE = "the picture is outside the given folders, and is not read (see --root)"
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):|//", re.IGNORECASE)
_SERVED_AT_ROOT = ("", "static", "public")  # where site generators keep files


class Roots:
    """The folders that were named, those of the files that were named, and the site's root."""

    def __init__(self, paths: Iterable[str], root: str | Path | None = None) -> None:
        folders = {Path(path) if Path(path).is_dir() else Path(path).parent for path in paths}
        self.root = None if root is None else Path(root).resolve()
        self._folders = {folder.resolve() for folder in folders} | {self.root} - {None}
        self._prefixes = tuple(
            os.path.normcase(f"{f}".rstrip(os.sep) + os.sep) for f in self._folders
        )

    def holds(self, real_path: str | Path) -> bool:
        return os.path.normcase(f"{real_path}{os.sep}").startswith(self._prefixes)

    def fetch(self, document: str, address: str) -> bytes:
        if is_data(address):
            return data_of(address)
        outside = False
        try:
            for path in self._candidates(Path(document).resolve().parent, local_path(address)):
                if not self.holds(os.path.normpath(path)) or not self.holds(path := path.resolve()):
                    outside = True
                elif path.is_file():
                    if path.stat().st_size > MAX_PICTURE_BYTES:
                        raise Unavailable(TOO_LARGE)
                    return path.read_bytes()
        except (OSError, ValueError, RuntimeError) as error:  # a NUL in the name, a loop of links
            raise Unavailable(f"the picture cannot be read ({reason(error)})") from error
        raise Unavailable(OUTSIDE if outside else "the picture was not found")

    def _candidates(self, folder: Path, name: str) -> Iterator[Path]:
        bases = [folder]
        if name.startswith("/"):
            # The site may begin at any folder from the outermost given one down to the page's own.
            roots = [root for root in (*reversed(folder.parents), folder) if self.holds(root)]
            roots = [*filter(None, [self.root]), *roots]
            bases = [root / served for root in roots for served in _SERVED_AT_ROOT]
        for base in bases:
            for spelling in spellings(name.lstrip("/")):
                yield base / spelling


def spellings(name: str) -> Iterable[str]:
    """macOS stores an accent apart from its letter, and pages usually do not."""
    return dict.fromkeys(
        [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    )


def local_path(address: str) -> str:
    """The path in an address, read as a browser reads it. Raises Unavailable if it has none."""
    address = re.sub(r"[\t\r\n]", "", address).strip().replace("\\", "/")
    if scheme := _SCHEME.match(address):
        is_local = scheme[1] and (len(scheme[1]) == 1 or scheme[1].lower() == "file")
        raise Unavailable(OUTSIDE if is_local else "the picture is remote, and is not fetched")
    return unquote(re.split("[?#]", address)[0], errors="surrogateescape")


def is_data(address: str) -> bool:
    return address[:5].lower() == "data:"


def data_of(address: str) -> bytes:
    from base64 import b64decode

    kind, _, payload = address.partition(",")
    content = unquote_to_bytes(payload)
    try:
        return b64decode(content + b"==") if kind.lower().rstrip().endswith("base64") else content
    except ValueError as error:
        raise Unavailable("the picture's data URI is damaged") from error

"""A collection's folder: its catalog, and what lies on disk just now."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from parascribe.collection.catalog import DATABASE, FOLDER, Catalog, Record
from parascribe.collection.identity import stamp_of
from parascribe.collection.sidecars import PARKED, SUFFIXES, Listing, split
from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import cache_folder, digest, replacing, write_text


class Folder:
    """Paths here are relative to the root, with forward slashes."""

    def __init__(self, root: str, catalog: Catalog) -> None:
        self.root, self.catalog = root, catalog
        self._prefix = root.rstrip(os.sep) + os.sep
        self.look_again()

    def look_again(self) -> None:
        self._listings: dict[str, Listing] = {}
        self.claims = self.catalog.claims()
        self._claimed: dict[int, set[str]] = {}
        for path, (id, _) in self.claims.items():
            self._claimed.setdefault(id, set()).add(path)

    def absolute(self, path: str) -> str:
        return self._prefix + path.replace("/", os.sep)

    def file(self, path: str) -> Path:
        return Path(self.absolute(path))

    def relative(self, absolute: str) -> str:
        return absolute[len(self._prefix) :].replace(os.sep, "/")

    def locate(self, path: str) -> tuple[Listing, str, str]:
        """Its folder's listing, the part of the path before its name, and its name."""
        parent, slash, name = path.rpartition("/")
        if (listing := self._listings.get(parent)) is None:
            listing = self._listings[parent] = Listing(self.absolute(parent))
        return listing, parent + slash, name

    def status(self, path: str) -> os.stat_result | None:
        """None unless it is an ordinary file."""
        try:
            status = os.stat(self.absolute(path))  # noqa: PTH116 - a Path for each is slow
        except (OSError, ValueError):
            return None
        return status if stat.S_ISREG(status.st_mode) else None

    def stamp(self, path: str) -> str | None:
        status = self.status(path)
        return status and stamp_of(path.rpartition("/")[2], status)

    def sidecar_for(self, record: Record, suffix: str) -> str:
        """photo.txt or photo.xmp; but the whole name if another picture has the same stem."""
        listing, parent, name = self.locate(record.path)
        stem, namesakes = split(name)[0], listing.namesakes(name)
        if suffix == ".xmp" and listing.has_raw(name) and not any(map(listing.has_raw, namesakes)):
            namesakes = []
        is_shared = namesakes or listing.is_whole_name(stem) or split(name)[1] == suffix
        return f"{parent}{name if is_shared else stem}{suffix}"

    def is_taken(self, sidecar: str) -> bool:
        """Whether a photo manager would take a sidecar at this path for some picture's."""
        listing, parent, name = self.locate(sidecar)
        base, suffix = split(name)
        return suffix in SUFFIXES and (
            listing.has_picture(base) or bool(self.status(parent + base))
        )

    def claimed_by(self, record: Record) -> list[str]:
        return sorted(self._claimed.get(record.id, ()))

    def claim(self, path: str, record: Record, text: str) -> None:
        """Note that a sidecar is this picture's, whatever its name says, while it has this text."""
        self.release(path)
        self.catalog.query(
            "INSERT INTO claims VALUES (?, ?, ?)", os.fsencode(path), record.id, text
        )
        self.claims[path] = record.id, text
        self._claimed.setdefault(record.id, set()).add(path)

    def release(self, path: str) -> None:
        if path in self.claims:
            self.catalog.query("DELETE FROM claims WHERE path = ?", os.fsencode(path))
            self._claimed[self.claims.pop(path)[0]].discard(path)


def parked_name(path: str, record: Record) -> str:
    """What a sidecar is called while its own name is another picture's."""
    stem, _, suffix = path.rpartition(".")
    return path if path.endswith(PARKED) else f"{stem}.{record.picture[:8]}.{suffix}{PARKED}"


def catalog_in(folder: str | Path) -> Path:
    return Path(folder, FOLDER, DATABASE)


def root_for(folder: str) -> str:
    """The outermost folder around this one that was ever named as a whole, or else itself."""
    return next((str(above) for above in _catalogued_parents(folder)), folder)


def _catalogued_parents(folder: str) -> Iterator[Path]:
    for above in reversed(Path(folder).parents):
        if os.access(catalog_in(above), os.R_OK):
            catalog = Catalog(catalog_in(above))
            is_whole = catalog.noted("whole")
            catalog.close()
            if is_whole:
                yield above


def open_catalog(root: str, create: bool) -> Catalog:
    """A folder that cannot be written has its catalog in the cache. Without any, use memory."""
    own = file = catalog_in(root)
    if not all(_is_writable(path) for path in (Path(root), own.parent, own) if path.exists()):
        file = cache_folder() / "catalogs" / f"{digest(root)[:32]}.sqlite"
        if not file.exists() and os.access(own, os.R_OK):
            with replacing(file) as partial:
                shutil.copyfile(own, partial)
    if not create and not file.exists():
        return Catalog(None)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file == own and not (ignore := own.with_name(".gitignore")).exists():
            write_text(ignore, "*\n")
    except OSError as error:
        raise ParascribeError(f"{file.parent}: cannot be written ({reason(error)})") from error
    return Catalog(file)


def _is_writable(path: Path) -> bool:
    # An administrator may write anywhere, but a folder is not made read-only for nothing.
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)

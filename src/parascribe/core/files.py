"""Reading text, writing atomically, and where caches live."""

import atexit
import hashlib
import io
import json
import logging
import os
import platform
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TextIO

from parascribe.core.errors import ParascribeError, reason

PARTIAL_SUFFIX = ".partial"
MAX_UNPACKED_BYTES = 1_000_000_000  # of a workbook, a document or any other ZIP archive


def cache_folder() -> Path:
    if chosen := os.environ.get("PARASCRIBE_CACHE"):
        return Path(chosen)
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "parascribe"
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # a service's or a container's user may have no home
        return _temporary_cache()
    return folder


@cache
def _temporary_cache() -> Path:
    folder = tempfile.mkdtemp(prefix="parascribe-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    logging.getLogger("parascribe").warning(
        "There is no home folder to keep a cache in; name a folder in PARASCRIBE_CACHE"
    )
    return Path(folder)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to open or decode `path` into one line."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ParascribeError(
            f"{path}: not UTF-8 or UTF-16 text, but perhaps a legacy code page such as "
            'Windows-1252; save it as UTF-8 (in Excel, "CSV UTF-8")'
        ) from error
    except OSError as error:
        raise ParascribeError(f"{path}: {reason(error)}") from error


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Turn a failure to rename or delete `path` into one line."""
    try:
        yield
    except OSError as error:
        raise ParascribeError(f"{path}: cannot be changed ({reason(error)})") from error


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A file in any of Unicode's encodings, with any line endings."""
    with reading(path), path.open("rb") as file:
        yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)))


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = error.lineno + first_line - 1
        raise ParascribeError(f"{path}, line {line}: not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise ParascribeError(f"{path}: not usable JSON ({reason(error)})") from error


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


@contextmanager
def locked(lock_file: Path, owner: Path) -> Iterator[None]:
    """Keep a second process from writing `owner` at the same time. A killed one lets go."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, blocking=False)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise ParascribeError(f"{owner}: another parascribe is writing to it") from error
    except OSError as error:
        raise ParascribeError(f"{owner}: cannot be written ({reason(error)})") from error
    try:
        yield
    finally:
        lock.release()


def file_digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: object) -> str:
    """A stable hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block finishes.

    `durable` also survives a power cut, which a cache that checks its entries can do without.
    """
    path = path.resolve() if path.is_symlink() else path  # a link stays a link
    partial = path.with_name(f".{_machine()}-{os.getpid()}-{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers(path.parent)
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        if path.exists():
            with suppress(OSError):  # some drives have no permissions to keep
                shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        raise ParascribeError(f"{path}: cannot be written ({reason(error)})") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()


@cache
def _machine() -> str:
    """Where a process id means something: other hosts and containers may share a folder."""
    return digest(platform.node(), os.path.realpath("/proc/self/ns/pid").rpartition("/")[2])[:8]


@lru_cache(maxsize=1024)  # listing a large folder for each of its files would be slow
def _remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of killed processes, where /proc can tell which those are."""
    if not Path("/proc/self").exists():
        return
    with suppress(OSError):
        for partial in folder.glob(f".{_machine()}-*-*{PARTIAL_SUFFIX}"):
            if not Path("/proc", partial.name.split("-")[1]).exists():
                partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))  # a file's name need not be UTF-8


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_versioned_json(path: Path, supported: int) -> tuple[dict[str, Any], int]:
    """A stored object less its format version, and that version."""
    stored = read_json(path)
    version = stored.pop("format", None) if isinstance(stored, dict) else None
    return stored, check_version(path, version, supported)


def check_version(path: Path, stored: object, supported: int) -> int:
    """Refuse a stored format that this release does not know."""
    if not isinstance(stored, int):
        raise ParascribeError(f"{path}: has no format version, so parascribe did not write it")
    if stored > supported:
        raise ParascribeError(
            f"{path}: format {stored} is newer than this release reads ({supported}); "
            "upgrade parascribe"
        )
    return stored

"""The errors that a user can fix. Each message is one line that names the file and the cause."""

import errno
from collections.abc import Iterable


class ParascribeError(Exception):
    """An input could not be used."""

    def __str__(self) -> str:
        return super().__str__().replace("\n", "\\n").replace("\r", "\\r")  # a name may hold these


class UsageError(ParascribeError, ValueError):
    """The call itself is wrong: an unknown name, or settings that conflict."""


def reason(error: BaseException) -> str:
    """Another library's error as a short phrase."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.strip().splitlines()[0]


def is_full_disk(error: BaseException | None) -> bool:
    """Whether a write failed for want of room: on the disk, in a quota, or in one file."""
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    # The second is a failure to grow the log's shared memory, which SQLite calls an I/O error.
    return full or getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")


def some_of(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more

"""Bringing an index up to date with the pictures on disk."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from parascribe.captioners.folders import BUNDLED, find_model, fingerprint, identity, is_ours
from parascribe.core.errors import ParascribeError, reason, some_of
from parascribe.core.files import file_digest, locked
from parascribe.core.progress import log, track
from parascribe.core.streams import batched
from parascribe.data.folders import Walk
from parascribe.retrieval.store import DATABASE, Entry, Store

if TYPE_CHECKING:
    from parascribe.retrieval.entries import EntryMaker

COMMIT_EVERY = 32


@dataclass
class Update:
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    forgotten: int = 0
    errors: list[str] = field(default_factory=list)


def index(
    paths: str | Path | Iterable[str | Path],
    output: str | Path,
    model: str | Path | None = None,
    *,
    prune: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Update:
    """Add new pictures under `paths`, redo changed ones, and forget deleted ones.

    A folder that is gone or wholly empty may be an unplugged drive: it is an error, and its
    pictures stay unless `prune` is set. An index keeps to the model that it was made with.
    """
    output = Path(output)
    roots = [os.path.abspath(p) for p in ([paths] if isinstance(paths, str | Path) else paths)]  # noqa: PTH100
    exists = (output / DATABASE).exists()
    if (
        not exists
        and output.exists()
        and (output.is_file() or any(f.name != ".lock" for f in output.iterdir()))
    ):
        raise ParascribeError(f"{output}: holds something else; give a new or empty folder")
    folder = find_model(model)
    if not is_ours(folder):
        raise ParascribeError(f"{model}: an index needs a model that parascribe trained")
    if not exists and (missing := [root for root in roots if not Path(root).exists()]):
        raise ParascribeError(f"{missing[0]}: no such file or folder")
    about = {
        "model": "bundled" if folder == BUNDLED else str(folder.resolve()),
        "fingerprint": identity(folder),
        "bundled": fingerprint(BUNDLED),
    }
    with locked(output / ".lock", output), closing(Store(output, about)) as store:
        folder = model_of(store, model)
        update, known = Update(), store.stamps()
        found = _find(roots, prune, update)
        store.forget(gone := _deleted(roots, known, found, prune, update))
        update.forgotten = len(gone)
        stale, outdated = _stale(found, known, store, update), is_outdated(store)
        if stale or outdated:
            from parascribe.retrieval.embedder import Embedder
            from parascribe.retrieval.entries import EntryMaker

            maker = EntryMaker(Embedder(folder, device, precision))
            if outdated:
                _renew(store, maker)
            _encode(stale, known, store, update, maker)
    return update


def is_outdated(store: Store) -> bool:
    """Whether the entries come from an earlier bundled model, whose adapter other models borrow."""
    return store.about.get("bundled") != fingerprint(BUNDLED)


def model_of(store: Store, name: str | Path | None) -> Path:
    """The folder of the model that made the index: `name`, or else where it was then."""
    made_by = store.about["model"]
    try:
        folder = find_model(name or (None if made_by == "bundled" else Path(made_by)))
    except ParascribeError as error:
        raise ParascribeError(
            f"{store.folder}: its model is not there ({error}); give --model"
        ) from error
    if identity(folder) != store.about["fingerprint"]:
        raise ParascribeError(
            f"{store.folder}: was made with another model ({made_by}, as it was then); "
            "give that one as --model, or index into a new folder"
        )
    return folder


def stamp_of(path: str) -> str:
    status = Path(path).stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _find(roots: Sequence[str], prune: bool, update: Update) -> dict[str, str]:
    """Each picture's stamp."""
    walk, found = Walk(), {}
    for path in walk.pictures(root for root in roots if not prune or Path(root).exists()):
        try:
            found[path] = stamp_of(path)
        except OSError as error:
            walk.errors.append(f"{path}: {reason(error)}")
    walk.report()
    update.errors += walk.errors
    return found


def _deleted(
    roots: Sequence[str], known: Iterable[str], found: dict[str, str], prune: bool, update: Update
) -> list[str]:
    gone = []
    for root in roots:
        below = root.rstrip(os.sep) + os.sep
        absent = [p for p in known if p not in found and (p == root or p.startswith(below))]
        if absent and not prune and Path(root).is_dir() and not _has_anything(Path(root)):
            update.errors.append(
                f"{root}: is empty; if its drive is not just unplugged, add --prune"
            )
            log.error("%s", update.errors[-1])
        elif prune or Path(root).is_dir():
            deleted = [path for path in absent if _is_deleted(Path(path), prune)]
            gone += deleted
            if unreachable := [p for p in set(absent) - set(deleted) if not os.access(p, os.R_OK)]:
                update.errors.append(
                    f"kept, though they cannot be reached: {some_of(sorted(unreachable), 3)}"
                )
                log.error("%s", update.errors[-1])
    return list(dict.fromkeys(gone))


def _has_anything(folder: Path) -> bool:
    try:
        return any(folder.iterdir())
    except OSError:
        return True  # unreadable, which the walk has reported


def _is_deleted(path: Path, prune: bool) -> bool:
    """True only if a folder that can be read shows that it is not there."""
    for nearest in (path, *path.parents):
        try:
            nearest.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return False
        dangling_link = not nearest.exists()
        return prune if dangling_link else nearest != path
    return False


def _stale(
    found: dict[str, str], known: dict[str, tuple[str, str]], store: Store, update: Update
) -> list[tuple[str, str]]:
    stale: list[tuple[str, str]] = []
    touched: list[tuple[str, str]] = []
    for path, stamp in found.items():
        old_stamp, old_content = known.get(path, ("", ""))
        if stamp != old_stamp:
            (touched if old_content and _content(path) == old_content else stale).append(
                (path, stamp)
            )
    store.restamp(touched)
    update.unchanged = len(found) - len(stale)
    return stale


def _content(path: str) -> str:
    try:
        return file_digest(Path(path))
    except ParascribeError:  # decoding it will say why
        return ""


def _renew(store: Store, maker: "EntryMaker") -> None:
    """Make every entry again from its stored regions, so the pictures need not be at hand."""
    known, width = store.stamps(), maker.embedder.width
    for paths in batched(track(known, "Renewing the index", len(known)), COMMIT_EVERY):
        regions = [store.features("regions", store.row_of(path), width) for path in paths]
        made = zip(paths, maker.make(regions), strict=True)
        store.put([Entry(path, known[path][0], known[path][1], *parts) for path, parts in made])
    store.note("bundled", fingerprint(BUNDLED))


def _encode(
    stale: list[tuple[str, str]],
    known: dict[str, tuple[str, str]],
    store: Store,
    update: Update,
    maker: "EntryMaker",
) -> None:
    contents, stamps = dict[str, str](), dict(stale)

    def hashed(path: str) -> str:
        contents[path] = _content(path)  # before decoding: a later change must not match it
        return path

    encoded = zip(stamps, maker.embedder.regions(map(hashed, stamps)), strict=True)
    for batch in batched(track(encoded, "Indexing", len(stale)), COMMIT_EVERY):
        regions = {path: seen for path, seen in batch if not isinstance(seen, ParascribeError)}
        for _, seen in batch:
            if isinstance(seen, ParascribeError):
                log.error("%s", seen)
                update.errors.append(str(seen))
        # What a file showed before it was damaged is no longer what it shows.
        store.forget(path for path, _ in batch if path not in regions and contents[path])
        made = zip(regions, maker.make(list(regions.values())), strict=True)
        store.put([Entry(path, stamps[path], contents.pop(path), *parts) for path, parts in made])
        update.changed += sum(path in known for path in regions)
        update.added += sum(path not in known for path in regions)

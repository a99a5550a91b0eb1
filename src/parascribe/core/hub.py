"""Finding a model's files: a local folder, the download cache, and only then the network."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from parascribe.core.errors import ParascribeError
from parascribe.core.files import file_digest, read_json, reading

log = logging.getLogger("parascribe")

# Settings, tokenisers and safetensors only: never code, never pickles.
MODEL_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


def split_revision(name: str) -> tuple[str, str | None]:
    """The halves of "owner/name@revision". A folder's own name may have an @."""
    repository, _, revision = name.partition("@")
    is_pinned = revision and repository.count("/") == 1 and not Path(name).is_dir()
    return (repository, revision) if is_pinned else (name, None)


def weights_digest(file: Path) -> str:
    """Its SHA-256, worked out once while the file stays the same."""
    with reading(file):
        status = file.stat()
    return _digest_once(file.resolve(), status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def _digest_once(file: Path, *stamp: int) -> str:
    return file_digest(file)


def fetch(name: str, revision: str | None, required: Sequence[str]) -> Path:
    """The folder of model `name`, holding at least the `required` files."""
    if Path(name).is_dir():
        folder = Path(name)
    else:
        folder = cached(name, revision, required) or download(name, revision)
    for file in required:
        if not (folder / file).is_file():
            raise ParascribeError(f"{name}: the model has no {file}")
    return folder


def cached(name: str, revision: str | None, required: Sequence[str]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        found = [try_to_load_from_cache(name, file, revision=revision) for file in required]
    except ValueError as error:
        raise ParascribeError(f"{name}: no such folder, and not a name on the model hub") from error
    files = [Path(path) for path in found if isinstance(path, str)]
    # An interrupted download leaves the small index of the weights without all that it lists.
    indexes = [file for file in files if file.name.endswith(".index.json")]
    shards = {i.parent / shard for i in indexes for shard in read_json(i)["weight_map"].values()}
    return files[0].parent if len(files) == len(found) and all(map(Path.is_file, shards)) else None


def is_known_to_lack(name: str, revision: str, patterns: list[str]) -> bool:
    """By the list of a model's files that the cache keeps, where it does. Needs no network."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=True)
    except LocalEntryNotFoundError:
        return True
    return False


def download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import (
        GatedRepoError,
        RepositoryNotFoundError,
        RevisionNotFoundError,
    )

    log.info("Downloading %s from huggingface.co (first use only)", name)
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=MODEL_PATTERNS))
    except GatedRepoError as error:  # a kind of RepositoryNotFoundError
        raise ParascribeError(
            f"{name}: is gated; accept its terms on huggingface.co, and run `hf auth login`"
        ) from error
    except RevisionNotFoundError as error:
        raise ParascribeError(f"{name}: has no revision {revision} on huggingface.co") from error
    except RepositoryNotFoundError as error:
        raise ParascribeError(f"{name}: no such folder, and not found on huggingface.co") from error
    except Exception as error:  # the HTTP client's errors change between hub releases
        pinned = f" --revision {revision}" if revision else ""
        raise ParascribeError(
            f"{name}: not on this computer, and it could not be downloaded "
            f"({type(error).__name__}). Check the name. If you are offline, "
            f"run `hf download {name}{pinned}` "
            "on a connected computer and copy its HF_HOME folder here"
        ) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Loading half of a two-tower model makes transformers list every unused weight."""
    from transformers.utils import logging as their_logging

    level, bars = their_logging.get_verbosity(), their_logging.is_progress_bar_enabled()
    their_logging.set_verbosity_error()
    their_logging.disable_progress_bar()
    try:
        yield
    finally:
        their_logging.set_verbosity(level)
        if bars:
            their_logging.enable_progress_bar()

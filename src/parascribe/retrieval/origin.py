"""Which model made an index. It is searched and updated with that one alone."""

from pathlib import Path

from parascribe.captioners.folders import (
    BUNDLED,
    author_of,
    find_model,
    fingerprint,
    identity,
    is_ours,
)
from parascribe.core.errors import ParascribeError
from parascribe.retrieval.store import Store


def about_model(name: str | Path | None) -> dict[str, str]:
    """What a new index notes of its model."""
    folder = find_model(name) if name else BUNDLED
    if not is_ours(folder):
        raise ParascribeError(f"{name}: an index needs a model that parascribe trained")
    return {
        "model": "bundled" if folder == BUNDLED else str(folder.resolve()),
        "fingerprint": identity(folder),
        "bundled": fingerprint(BUNDLED),
        "author": author_of(folder, folder),
    }


def is_outdated(store: Store) -> bool:
    """Whether the entries come from an earlier bundled model, whose adapter other models borrow."""
    return store.about.get("bundled") != fingerprint(BUNDLED)


def model_of(store: Store, name: str | Path | None) -> Path:
    """The folder of the model that made the index: `name`, or else where it was then."""
    made_by = store.about["model"]
    try:
        folder = find_model(name or Path(made_by)) if name or made_by != "bundled" else BUNDLED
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

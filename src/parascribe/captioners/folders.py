"""Finding a model's folder and telling models apart, without importing torch."""

from pathlib import Path

from parascribe.core.errors import ParascribeError
from parascribe.core.files import digest, file_digest
from parascribe.core.hub import (
    cached,
    download,
    is_known_to_lack,
    split_revision,
    weights_digest,
)

SETTINGS, VOCABULARY, WEIGHTS = MODEL_FILES = (
    "model.json",
    "vocabulary.json",
    "weights.safetensors",
)
BUNDLED = Path(__file__).parent.parent / "bundled"
CAREFUL = BUNDLED.with_name("careful")
SHIPPED = {"bundled": BUNDLED, "careful": CAREFUL}
DEFAULT_MODEL = "careful"  # for describing; searching and the analyses use the bundled one
FIRST_BUNDLED = "f7074b983962033152b57960e1cab70d29581c6cfe843c27a7a77f21b667489d"  # fingerprint
ENCODER = "encoder"  # the folder in which an exported model carries a local one
_ALL_OF_OURS = [*MODEL_FILES, f"{ENCODER}/*.json", f"{ENCODER}/*.safetensors"]
_TRANSFORMERS_FILES = [
    ("config.json", "model.safetensors"),
    ("config.json", "model.safetensors.index.json"),
]


def find_model(name: str | Path | None) -> Path:
    """The folder of a model that ships with parascribe, of one on disk, or of one on the hub."""
    if name is None:
        return BUNDLED
    if isinstance(name, str) and name in SHIPPED and not is_ours(Path(name)):
        return SHIPPED[name]
    folder = Path(name)
    if not folder.is_dir():
        folder = _from_hub(name)
    if (folder / "run.json").exists() and not (folder / SETTINGS).exists():
        raise ParascribeError(f"{name}: training has not finished; run `parascribe train` again")
    if not ((folder / SETTINGS).exists() or (folder / "config.json").exists()):
        raise ParascribeError(f"{name}: not a model; it has no {SETTINGS}")
    return folder


def _from_hub(name: str | Path) -> Path:
    # Only "owner/name" can be on the hub; a mistyped path must not be sent there.
    repository, revision = split_revision(str(name))
    path = Path(repository)
    if isinstance(name, Path) or len(path.parts) != 2 or path.parent.exists() or name[0] in ".~":
        raise ParascribeError(f"{name}: no such model folder")
    found = (cached(repository, revision, f) for f in ((SETTINGS, WEIGHTS), *_TRANSFORMERS_FILES))
    if (folder := next(filter(None, found), None)) is None:
        return download(repository, revision)
    if is_ours(folder) and is_known_to_lack(repository, folder.name, _ALL_OF_OURS):
        return download(repository, folder.name)  # an interrupted download, such as of its encoder
    return folder


def is_ours(folder: Path) -> bool:
    """Whether parascribe trained it; otherwise it is for transformers to load."""
    return (folder / SETTINGS).exists()


def identity(folder: Path) -> str:
    """What results files and indexes know a model by. It lasts when the bundled one improves."""
    return FIRST_BUNDLED if folder == BUNDLED else fingerprint(folder)


def author_of(name: str | Path | None, folder: Path) -> str:
    """The name of the model that `name` led to, without any path, and a short version."""
    is_local = folder in SHIPPED.values() or Path(str(name)).is_dir()
    return f"{folder.resolve().name if is_local else name} {fingerprint(folder)[:8]}"


def fingerprint(folder: Path) -> str:
    if is_ours(folder):
        return digest([weights_digest(folder / n) for n in MODEL_FILES if (folder / n).exists()])
    # Gigabytes are too slow to hash. A hub snapshot's files resolve to their hashes anyway.
    files = [file.resolve() for file in sorted(folder.glob("*.safetensors"))]
    stamps = [
        (f.name, f.stat().st_size, f.stat().st_mtime_ns * (f.parent == folder.resolve()))
        for f in files
    ]
    return digest(file_digest(folder / "config.json"), stamps)

"""A folder as a data set: pictures with .txt files beside them, or listed in a metadata file."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from parascribe.core.errors import ParascribeError, some_of
from parascribe.core.files import read_text
from parascribe.data.folders import Walk, is_raw
from parascribe.data.formats import SPLITS, Item, checked_text, read_file

# From a folder and its pictures' paths to the text of each, or "". It leaves out a pair's RAW half.
KnownTexts = Callable[[Path, list[str]], Mapping[str, str]]
_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # Hugging Face's image folders


def read_folder(folder: Path, known_texts: KnownTexts | None = None) -> list[Item]:
    """A picture's text is the known one (by default its .txt file's), or else its metadata's."""
    walk = Walk()
    files = [Path(file) for file in walk.files(folder)]
    if walk.errors:
        raise ParascribeError(walk.errors[0])
    pictures = [file for file in files if walk.is_picture(str(file))]
    if known_texts and pictures:
        known = known_texts(folder, list(map(str, pictures))).items()
        items = [_item(folder, Path(path), checked_text(text, path)) for path, text in known]
        items += _without_pictures(folder, files, pictures, {text for _, text in known})
    else:
        items = list(_with_text_files(folder, files, pictures))
    named = {picture.relative_to(folder).as_posix() for picture in pictures}
    written = {item.id for item in items if item.texts[0] and item.id in named}
    listed: list[Item] = []
    for file in files:
        if file.name.lower() in _METADATA:
            try:
                listed += _listed(folder, file)
            except ParascribeError:
                if not written:  # otherwise it is some other table by that name
                    raise
    listed = [row for row in listed if len(row.pictures) > 1 or row.pictures[0] not in written]
    covered = {name for row in listed for name in row.pictures} - written
    return [item for item in items if item.id not in covered] + listed


def _without_pictures(
    folder: Path, files: list[Path], pictures: list[Path], known: set[str]
) -> list[Item]:
    """The .txt files whose pictures are missing. A renamed picture's text is among the `known`."""
    names = {*pictures, *(picture.with_suffix("") for picture in pictures)}
    alone = (f for f in files if f.suffix.lower() == ".txt" and f.with_suffix("") not in names)
    texts = ((file, checked_text(read_text(file), str(file))) for file in alone)
    return [
        _item(folder, f.with_suffix(""), text) for f, text in texts if text.strip() not in known
    ]


def _with_text_files(folder: Path, files: list[Path], pictures: list[Path]) -> Iterator[Item]:
    """Pictures with photo.txt or photo.jpg.txt beside them, or .txt files alone."""
    texts = {file.with_suffix(""): file for file in files if file.suffix.lower() == ".txt"}
    claims = defaultdict(list)
    for picture in pictures:
        claims[picture if picture in texts else picture.with_suffix("")].append(picture)

    def item(file: Path, text_file: Path | None) -> Item:
        text = checked_text(read_text(text_file), str(text_file)) if text_file else ""
        return _item(folder, file, text, is_picture=bool(pictures))

    for stem, sharing in claims.items():
        sharing = [p for p in sharing if not is_raw(p)] or sharing  # a pair is one picture
        if (text_file := texts.get(stem)) and len(sharing) > 1:
            raise ParascribeError(
                f"{text_file}: could belong to {some_of(p.name for p in sharing)}; "
                f"name it {sharing[0].name}.txt or so"
            )
        yield from (item(picture, text_file) for picture in sharing)
    yield from (item(stem, file) for stem, file in texts.items() if stem not in claims)


def _item(folder: Path, file: Path, text: str, is_picture: bool = True) -> Item:
    name = file.relative_to(folder).as_posix()
    return Item(name, (text,), (name,) * is_picture, _split_of(name))


def _listed(folder: Path, metadata: Path) -> list[Item]:
    """Its rows, which name their pictures from its own folder."""
    if metadata.suffix.lower() == ".parquet":
        raise ParascribeError(f"{metadata}: Parquet is not read; save it as metadata.jsonl")
    below, items = metadata.parent.relative_to(folder).as_posix(), []
    for row in read_file(metadata):
        if not row.pictures:
            raise ParascribeError(f"{metadata}: has no file_name column")
        names = [
            posixpath.normpath(posixpath.join(below, name.replace("\\", "/")))
            for name in row.pictures
        ]
        split = row.split or _split_of(names[0])
        own_id = "+".join(names) if row.id == "+".join(row.pictures) else row.id
        items.append(replace(row, id=own_id, pictures=tuple(names), split=split))
    return items


def _split_of(name: str) -> str | None:
    top, slash, _ = name.partition("/")
    return SPLITS.get(top.lower()) if slash else None

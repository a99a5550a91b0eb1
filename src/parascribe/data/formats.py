"""Readers for each data set layout. Each yields one Item per row, in the file's order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from parascribe.core.errors import ParascribeError, some_of
from parascribe.core.files import parse_json, read_json, read_text
from parascribe.data.folders import PICTURE_SUFFIXES, Walk, is_raw, suffix_of
from parascribe.data.records import (
    ID_COLUMNS,
    MAX_TEXT_CHARACTERS,
    PICTURE_COLUMNS,
    TEXT_COLUMNS,
    Record,
    json_lines,
    read_content,
    table_rows,
)

SPLITS = {
    "train": "train", "training": "train", "restval": "train",
    "val": "val", "valid": "val", "validate": "val", "validation": "val", "dev": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_PICTURE_NAME = re.compile(rf"\w({'|'.join(map(re.escape, PICTURE_SUFFIXES))})\b", re.IGNORECASE)
_CAPTION_NUMBER = re.compile(r"(?<=.)#\d++$")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    texts: tuple[str, ...]
    pictures: tuple[str, ...] = ()  # as the data set names them; none means text alone
    split: str | None = None  # train, val, test, or "unused" if split files leave it out


def read_rows(path: Path) -> list[Item]:
    if path.is_dir():
        return list(_folder(path))
    text = read_content(path)
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\{\s*"|\[\s*\{)', text):
        return list(_json(text, path))
    if (rows := table_rows(text, path)) is not None:
        return [_item(row) for row in rows]
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if any("\t" in line and _picture_and_texts(line) for _, line in lines[:20]):
        return list(_flickr(lines, path))
    if suffix == ".txt" and not _PICTURE_NAME.search(text[:2000]):
        return [Item(str(n), (_checked(line, f"{path}, line {n}"),)) for n, line in lines]
    raise ParascribeError(
        f"{path}: found no header with a text column ({some_of(TEXT_COLUMNS, 8)})"
    )


def plain_id(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def _item(record: Record, split: str | None = None) -> Item:
    if not any(column in record.fields for column in TEXT_COLUMNS):
        raise ParascribeError(f"{record.place}: has no text field ({some_of(TEXT_COLUMNS, 8)})")
    pictures = tuple(plain_id(p) for p in _as_list(record.first(PICTURE_COLUMNS)) if p != "")
    if len(pictures) == 1 and record.fields.get("filename") and record.fields.get("filepath"):
        folder = str(record.fields["filepath"])  # Karpathy: the folder alone
        pictures = (folder if folder.endswith(pictures[0]) else f"{folder}/{pictures[0]}",)
    given = record.first(ID_COLUMNS)
    name = plain_id(given) if given not in (None, "") else "+".join(pictures) or record.place
    if not pictures and ("image_id" in record.fields or set(record.fields) & set(PICTURE_COLUMNS)):
        pictures = (name,)  # looked up by id; a blank cell ends up counted as missing
    texts = tuple(_checked(text, record.place) for text in _as_list(record.first(TEXT_COLUMNS)))
    return Item(name, texts or ("",), pictures, _split(record) or split)


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _checked(text: Any, place: str) -> str:
    if isinstance(text, dict):  # one of Karpathy's sentences
        text = text.get("raw", text.get("text"))
    if not isinstance(text, str):
        raise ParascribeError(f"{place}: the text is {type(text).__name__}, not a string")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ParascribeError(f"{place}: text over the limit of {MAX_TEXT_CHARACTERS:,} characters")
    return text.encode(errors="replace").decode().strip()  # JSON can hold half an emoji


def _split(record: Record) -> str | None:
    name = str(record.fields.get("split") or "").strip().lower()
    if name and name not in SPLITS:
        raise ParascribeError(f"{record.place}: split {name!r} is not train, val or test")
    return SPLITS.get(name)


def _records(values: Any, place: str) -> Iterator[Record]:
    if not isinstance(values, list):
        raise ParascribeError(f"{place}: expected a list")
    return (Record.of(value, f"{place}, entry {n}") for n, value in enumerate(values, 1))


def _json(text: str, path: Path) -> Iterable[Item]:
    if re.match(r"\s*\{[^\n]*\}[^\S\n]*+\n\s*+\{", text):
        return map(_item, json_lines(text, path))
    content = parse_json(text, path)
    if isinstance(content, list):
        records = list(_records(content, str(path)))
        items = [_item(record) for record in records]
        if records and {"image_id", "paragraph"} <= set(records[0].fields):  # Stanford
            return _with_splits(items, _stanford_splits(path.parent))
        return items
    top = Record.of(content, str(path))
    if "annotations" in top.fields:
        return _coco(top)
    if any(column in top.fields for column in TEXT_COLUMNS):  # JSON Lines of one line
        return [_item(top)]
    if "images" in top.fields:  # Karpathy
        return map(_item, _records(top.fields["images"], str(path)))
    if parts := [name for name in top.fields if name in SPLITS]:  # R2Gen
        return (
            _item(record, SPLITS[name])
            for name in parts
            for record in _records(top.fields[name], f"{path}, {name}")
        )
    raise ParascribeError(f"{path}: not a COCO, Karpathy, Stanford or R2Gen data set")


def _coco(top: Record) -> Iterator[Item]:
    files = {
        plain_id(image.first(ID_COLUMNS)): image.first(PICTURE_COLUMNS)
        for image in _records(top.fields.get("images", []), f"{top.place}, images")
    }
    for record in _records(top.fields["annotations"], f"{top.place}, annotations"):
        if "image_id" not in record.fields:
            raise ParascribeError(f"{record.place}: has no image_id")
        item = _item(record)
        yield replace(item, pictures=(str(files.get(item.id) or item.id),))


def _stanford_splits(folder: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for split in ("train", "val", "test"):  # an id listed twice stays held out
        if (file := folder / f"{split}_split.json").exists():
            if not isinstance(ids := read_json(file), list):
                raise ParascribeError(f"{file}: expected a list of image ids")
            splits.update(dict.fromkeys(map(plain_id, ids), split))
    return splits


def _with_splits(items: Iterable[Item], splits: dict[str, str]) -> Iterator[Item]:
    unlisted = "unused" if "train" in splits.values() else None
    return (replace(item, split=item.split or splits.get(item.id, unlisted)) for item in items)


def _picture_and_texts(line: str) -> list[str]:
    """The cells of a line that begins with a picture's name; none for any other line."""
    first, *texts = (_unquoted(cell.strip()) for cell in line.strip().split("\t"))
    name, numbered = _CAPTION_NUMBER.subn("", first)
    return [name, *filter(None, texts)] if numbered or suffix_of(name) in PICTURE_SUFFIXES else []


def _unquoted(cell: str) -> str:
    """Undo a spreadsheet's quoting. Not with csv, since Flickr's own quotes need not pair up."""
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell


def _flickr(lines: list[tuple[int, str]], path: Path) -> Iterator[Item]:
    items = []
    for number, line in lines:
        place = f"{path}, line {number}"
        cells = _picture_and_texts(_checked(line, place))
        if not 1 <= len(cells) <= 2:
            raise ParascribeError(f"{place}: expected a picture's name, a tab and its text")
        items.append(Item(cells[0], ("".join(cells[1:]),), (cells[0],)))
    splits: dict[str, str] = {}
    for name in ("train", "dev", "test"):
        for file in path.parent.glob(f"*.{name}Images.txt"):
            listed = read_content(file)  # one name a line, which may hold spaces, or several
            names = [*listed.split(), *map(str.strip, listed.split("\n"))]
            splits.update(dict.fromkeys(names, SPLITS[name]))
    return _with_splits(items, splits)


def _folder(folder: Path) -> Iterator[Item]:
    """Pictures with photo.txt or photo.jpg.txt beside them, or .txt files alone."""
    walk = Walk()
    files = [Path(file) for file in walk.files(folder)]
    if walk.errors:
        raise ParascribeError(walk.errors[0])
    texts = {file.with_suffix(""): file for file in files if file.suffix.lower() == ".txt"}
    pictures = [file for file in files if walk.is_picture(str(file))]
    claims = defaultdict(list)
    for picture in pictures:
        claims[picture if picture in texts else picture.with_suffix("")].append(picture)

    def item(file: Path, text_file: Path | None) -> Item:
        name = file.relative_to(folder)
        text = _checked(read_text(text_file), str(text_file)) if text_file else ""
        split = SPLITS.get(name.parts[0].lower()) if len(name.parts) > 1 else None
        return Item(name.as_posix(), (text,), (name.as_posix(),) if pictures else (), split)

    for stem, sharing in claims.items():
        sharing = [p for p in sharing if not is_raw(p)] or sharing  # a pair is one picture
        if len(sharing) > 1 and stem in texts:
            raise ParascribeError(
                f"{texts[stem]}: could belong to {some_of(p.name for p in sharing)}; "
                f"name it {sharing[0].name}.txt or so"
            )
        yield from (item(picture, texts.get(stem)) for picture in sharing)
    yield from (item(stem, file) for stem, file in texts.items() if stem not in claims)

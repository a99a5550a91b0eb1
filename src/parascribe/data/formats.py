"""Readers for each data set layout. Each yields one Item per row, in the file's order."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from parascribe.core.errors import ParascribeError, some_of
from parascribe.core.files import parse_json, read_json
from parascribe.data.folders import PICTURE_SUFFIXES, suffix_of
from parascribe.data.records import (
    ID_COLUMNS,
    MAX_TEXT_CHARACTERS,
    PICTURE_COLUMNS,
    TEXT_COLUMNS,
    Record,
    columns_of_kind,
    json_lines,
    read_content,
    table_rows,
)
from parascribe.data.workbooks import is_workbook, read_sheets

SPLITS = {
    "train": "train", "training": "train", "restval": "train",
    "val": "val", "valid": "val", "validate": "val", "validation": "val", "dev": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_NO_HEADER = f"found no header with a text column ({some_of(TEXT_COLUMNS, 8)})"
_PICTURE_NAME = re.compile(rf"\w({'|'.join(map(re.escape, PICTURE_SUFFIXES))})\b", re.IGNORECASE)
_CAPTION_NUMBER = re.compile(r"(?<=.)#\d++$")
_COCO_KEYS = {"image_id", "id", "caption"}
_LISTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    texts: tuple[str, ...]
    pictures: tuple[str, ...] = ()  # as the data set names them; none means text alone
    split: str | None = None  # train, val, test, or "unused" if split files leave it out


def read_file(path: Path) -> list[Item]:
    if is_workbook(path):
        return _workbook(path)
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
        return [Item(str(n), (checked_text(line, f"{path}, line {n}"),)) for n, line in lines]
    raise ParascribeError(f"{path}: {_NO_HEADER}")


def _workbook(path: Path) -> list[Item]:
    sheets = {name: table_rows(text, path) for name, text in read_sheets(path).items()}
    if not (tables := {name: rows for name, rows in sheets.items() if rows}):
        raise ParascribeError(f"{path}: {_NO_HEADER}")
    if len(tables) > 1 and not all(name.lower() in SPLITS for name in tables):
        raise ParascribeError(
            f"{path}: several sheets hold texts ({some_of(tables)}); "
            "hide all but one, or call them train, val and test"
        )
    return [_item(row, SPLITS.get(name.lower())) for name, rows in tables.items() for row in rows]


def plain_id(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _item(record: Record, split: str | None = None) -> Item:
    if not (text_columns := columns_of_kind(tuple(record.fields), TEXT_COLUMNS)):
        raise ParascribeError(f"{record.place}: has no text field ({some_of(TEXT_COLUMNS, 8)})")
    picture_columns = _picture_columns(record, text_columns)
    pictures = tuple(name for column in picture_columns for name in _names(record.fields[column]))
    if len(pictures) == 1 and record.fields.get("filename") and record.fields.get("filepath"):
        folder = str(record.fields["filepath"])  # Karpathy: the folder alone
        pictures = (folder if folder.endswith(pictures[0]) else f"{folder}/{pictures[0]}",)
    given = record.first(ID_COLUMNS)
    name = plain_id(given) if given not in (None, "") else "+".join(pictures) or record.place
    if not pictures and ("image_id" in record.fields or picture_columns):
        pictures = (name,)  # looked up by id; a blank cell ends up counted as missing
    given_texts = (text for column in text_columns for text in _as_list(record.fields[column]))
    texts = tuple(checked_text(text, record.place) for text in given_texts)
    if len(text_columns) > 1:  # not every picture has as many as the table has room for
        texts = tuple(filter(None, texts))
    return Item(name, texts or ("",), pictures, _split(record) or split)


def _picture_columns(record: Record, text_columns: tuple[str, ...]) -> tuple[str, ...]:
    columns = tuple(record.fields)
    known = columns_of_kind(columns, PICTURE_COLUMNS)
    if known or "image_id" in columns:
        return known
    if marked := tuple(name for name in columns if name.endswith(("_file_name", "_file_names"))):
        return marked  # as Hugging Face names them
    # Under any other heading too, or the pictures would be left out without a word.
    return tuple(
        column
        for column in columns
        if column not in text_columns
        and any(
            suffix_of(name) in PICTURE_SUFFIXES and "://" not in name
            for name in _names(record.fields[column])
        )
    )[:1]


def _names(value: Any) -> list[str]:
    """One name or several. In a table's cell, a list is written as Python or JSON prints it."""
    if isinstance(value, str) and value.startswith(("['", '["')) and value.endswith("]"):
        value = [single or double for single, double in _LISTED.findall(value)]
    names = (name.get("path") if isinstance(name, dict) else name for name in _as_list(value))
    return [plain_id(name) for name in names if name not in ("", None)]


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def checked_text(text: Any, place: str) -> str:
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
        if plain := _plain_captions(content, {}):
            return plain
        records = list(_records(content, str(path)))
        items = [_item(record) for record in records]
        if records and {"image_id", "paragraph"} <= set(records[0].fields):  # Stanford
            return _with_splits(items, _stanford_splits(path.parent))
        return items
    top = Record.of(content, str(path))
    if "annotations" in top.fields:
        return _coco(top)
    if columns_of_kind(tuple(top.fields), TEXT_COLUMNS):  # JSON Lines of one line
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
    if plain := _plain_captions(top.fields["annotations"], files):
        yield from plain
        return
    for record in _records(top.fields["annotations"], f"{top.place}, annotations"):
        if "image_id" not in record.fields:
            raise ParascribeError(f"{record.place}: has no image_id")
        item = _item(record)
        yield replace(item, pictures=(str(files.get(item.id) or item.id),))


def _plain_captions(rows: Any, files: dict[str, Any]) -> list[Item] | None:
    """Rows just as COCO writes them, which come by the 100,000 and need no `_item` each."""
    items = []
    for row in rows if isinstance(rows, list) else ():
        if not isinstance(row, dict) or not row.keys() <= _COCO_KEYS:
            return None
        image, text = row.get("image_id"), row.get("caption")
        if image in (None, "") or not isinstance(text, str) or len(text) > MAX_TEXT_CHARACTERS:
            return None
        name = plain_id(image)
        items.append(Item(name, (checked_text(text, ""),), (str(files.get(name) or name),)))
    return items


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
        cells = _picture_and_texts(checked_text(line, place))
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

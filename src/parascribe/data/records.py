"""Rows of JSON Lines and of delimited tables, with column names made uniform."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from parascribe.core.errors import ParascribeError
from parascribe.core.files import parse_json, read_text
from parascribe.data.escapes import unescape_cell
from parascribe.data.workbooks import is_workbook, read_sheets

# Where a file has several of a kind, the first listed is used.
TEXT_COLUMNS = (
    "paragraph", "paragraphs", "report", "findings", "description", "caption", "captions", "text",
    "sentences", "comment", "alt_text",
)  # fmt: skip
PICTURE_COLUMNS = (
    "image", "images", "image_path", "image_file", "image_name", "file_name", "filename", "file",
    "path", "file_path", "filepath", "picture", "photo", "img", "file_names", "filenames",
    "image_paths", "image_files", "files", "paths", "pictures", "photos",
)  # fmt: skip
ID_COLUMNS = ("image_id", "cocoid", "id")
MAX_TEXT_CHARACTERS = 20_000
_HEADER_WITHIN_LINES = 20
_NUMBERED = re.compile(r"(\D+?)[_.#]*(\d{1,4})")


@dataclass(frozen=True)
class Record:
    place: str  # the file and line, for messages
    fields: Mapping[str, Any]

    @classmethod
    def of(cls, value: object, place: str) -> "Record":
        if not isinstance(value, dict):
            raise ParascribeError(f"{place}: expected an object with a picture and a text")
        return cls(place, {column_name(key): field for key, field in value.items()})

    def first(self, columns: tuple[str, ...]) -> Any:
        return next((self.fields[name] for name in columns if name in self.fields), None)


@lru_cache(maxsize=256)
def columns_of_kind(columns: tuple[str, ...], kinds: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the first kind that is present, in order: caption, caption_2, caption_3."""
    present = [kind for kind in kinds if kind in columns]  # paragraph_1 may be a side note
    for kind in present or kinds:
        if same := [name for name in columns if _kind_and_number(name)[0] == kind]:
            return tuple(sorted(same, key=_kind_and_number))
    return ()


def _kind_and_number(column: str) -> tuple[str, int]:
    numbered = _NUMBERED.fullmatch(column[:100])
    return (numbered[1], int(numbered[2])) if numbered else (column, -1)


@lru_cache(maxsize=1024)
def column_name(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header.strip())
    return re.sub(r"[\s_-]+", "_", spaced).lower()


def read_content(path: Path) -> str:
    """A file's text, or a workbook's first sheet. An empty one is most likely a failed export."""
    if is_workbook(path):
        return next(iter(read_sheets(path).values()))
    if not (text := read_text(path)).strip():
        raise ParascribeError(f"{path}: the file is empty")
    return text


def json_lines(text: str, path: Path) -> Iterator[Record]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield Record.of(parse_json(line, path, number), f"{path}, line {number}")


def table_rows(text: str, path: Path) -> list[Record] | None:
    """The rows below the header, or None if no line near the top names a text column."""
    found = _find_header(text)
    if found is None:
        return None
    skipped, delimiter, columns = found
    for name in columns:
        if (
            _has_kind([name], (*TEXT_COLUMNS, *PICTURE_COLUMNS, *ID_COLUMNS))
            and columns.count(name) > 1
        ):
            raise ParascribeError(f"{path}: two columns are called {name}")
    records = []
    for number, cells in _cells(text, path, skipped + 1, delimiter):
        place = f"{path}, line {number}"
        if any(cells[len(columns) :]) or any(c and not n for c, n in _inner(cells, columns)):
            raise ParascribeError(
                f"{place}: more cells than the header has; quote any text that holds {delimiter!r}"
            )
        if any(cells) and list(map(column_name, cells)) != columns:
            padded = [*cells, *[""] * (len(columns) - len(cells))]
            fields = dict(zip(columns, map(unescape_cell, padded), strict=False))
            records.append(Record(place, fields))
    return records


def _has_kind(columns: Iterable[str], kinds: tuple[str, ...]) -> bool:
    return any(_kind_and_number(column)[0] in kinds for column in columns)


def _inner(cells: list[str], columns: list[str]) -> Iterator[tuple[str, str]]:
    """Cells with their column, leaving out the first, which pandas leaves unnamed."""
    return islice(zip(cells, columns, strict=False), 1, None)


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    lone_column = None
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN_LINES)):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:4000]], delimiter=delimiter, skipinitialspace=True), [])
            columns = [column_name(cell) for cell in cells]
            if _has_kind(columns, TEXT_COLUMNS):
                if _has_kind(columns, (*PICTURE_COLUMNS, *ID_COLUMNS)):
                    return number, delimiter, columns
                lone_column = lone_column or (number, delimiter, columns)
    return lone_column


def _cells(text: str, path: Path, skip: int, delimiter: str) -> list[tuple[int, list[str]]]:
    body = "".join(io.StringIO(text).readlines()[skip:])
    # Spaces after a quoted cell would fail the strict reader.
    quoted_cell = rf'((?:^|(?<={re.escape(delimiter)})) *+"(?:[^"]|"")*+") *+'
    trimmed = io.StringIO(re.sub(quoted_cell, r"\1", body, flags=re.MULTILINE))
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        if delimiter != "\t":
            place = f"{path}, line {skip + reader.line_num}"
            raise ParascribeError(f"{place}: a quote is out of place ({error})") from error
        # A TSV need not quote, so its text may well begin with a quotation mark.
        rows = list(enumerate((line.split("\t") for line in body.split("\n")), 1))
    return [(skip + number, [cell.strip() for cell in row]) for number, row in rows]

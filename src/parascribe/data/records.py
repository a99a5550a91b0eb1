"""Rows of JSON Lines and of delimited tables, with column names made uniform."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from parascribe.core.errors import ParascribeError
from parascribe.core.files import parse_json, read_text

# Where a file has several of a kind, the first listed is used.
TEXT_COLUMNS = (
    "paragraph", "paragraphs", "report", "findings", "description", "caption", "captions", "text",
    "sentences", "comment", "alt_text",
)  # fmt: skip
PICTURE_COLUMNS = (
    "image", "images", "image_path", "image_file", "image_name", "file_name", "filename", "file",
    "path", "file_path", "filepath", "picture", "photo", "img",
)  # fmt: skip
ID_COLUMNS = ("image_id", "cocoid", "id")
MAX_TEXT_CHARACTERS = 20_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_HEADER_WITHIN_LINES = 20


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


def column_name(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header.strip())
    return re.sub(r"[\s_-]+", "_", spaced).lower()


def read_content(path: Path) -> str:
    """A file's text. An empty file is most likely a failed export, and is refused."""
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
    for name in {*TEXT_COLUMNS, *PICTURE_COLUMNS, *ID_COLUMNS}:
        if columns.count(name) > 1:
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
            records.append(Record(place, dict(zip(columns, map(_unguarded, padded), strict=False))))
    return records


def _inner(cells: list[str], columns: list[str]) -> Iterator[tuple[str, str]]:
    """Cells with their column, leaving out the first, which pandas leaves unnamed."""
    return islice(zip(cells, columns, strict=False), 1, None)


def _unguarded(cell: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    lone_column = None
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN_LINES)):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:4000]], delimiter=delimiter, skipinitialspace=True), [])
            columns = [column_name(cell) for cell in cells]
            if set(columns) & set(TEXT_COLUMNS):
                if set(columns) & {*PICTURE_COLUMNS, *ID_COLUMNS}:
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

"""Keeping text as text in a CSV cell or a line of JSON, and getting it back."""

import csv
import io
import json
import re
from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")  # the bytes of a file name in a legacy encoding
_UNSAFE_IN_LINES = re.compile("[\ud800-\udfff\x85\u2028\u2029]")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
_JSON = json.JSONEncoder(ensure_ascii=False)


def json_text(value: object) -> str:
    """Readable JSON, in which the bytes of a file name that is not UTF-8 stay escaped."""
    text = _JSON.encode(value)
    return text if text.isascii() else _UNSAFE_IN_LINES.sub(_escaped, text)


def csv_line(cells: Iterable[str], delimiter: str = ",") -> str:
    csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(cells)
    return _NOT_UTF8.sub(_escaped, line.getvalue())


def escape_formula(cell: str) -> str:
    """A spreadsheet would otherwise run it."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def unescape_cell(cell: str) -> str:
    """Undo both `csv_line`'s escapes and `escape_formula`."""
    cell = _ESCAPED_BYTE.sub(lambda escape: chr(int(escape[1], 16)), cell)
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _escaped(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"

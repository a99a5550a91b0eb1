"""Excel workbooks, as the tab-separated text that the table readers take."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import MAX_UNPACKED_BYTES, reading

_READABLE = (".xlsx", ".xlsm")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (*_READABLE, ".xls", ".xlsb", ".ods", ".numbers")


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet that holds anything, by its name. A formula gives its saved value."""
    from openpyxl import load_workbook

    if path.suffix.lower() not in _READABLE:
        raise ParascribeError(f"{path}: save this spreadsheet as .xlsx or as CSV")
    sheets = {}
    with reading(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            if sum(part.file_size for part in zipfile.ZipFile(file).filelist) > MAX_UNPACKED_BYTES:
                raise ValueError(f"over {MAX_UNPACKED_BYTES // 10**6:,} MB when unpacked")
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                for sheet in book.worksheets:
                    if sheet.sheet_state == "visible":
                        sheet.reset_dimensions()  # the stated size may be wrong, or the whole grid
                        sheets[sheet.title] = _as_text(sheet.values)
        except Exception as error:  # zip, XML and openpyxl each fail in their own ways
            raise ParascribeError(f"{path}: not a usable workbook ({reason(error)})") from error
    if not (sheets := {name: text for name, text in sheets.items() if text.strip()}):
        raise ParascribeError(f"{path}: the file is empty")
    return sheets


def _as_text(rows: Iterable[Iterable[object]]) -> str:
    from openpyxl.utils.escape import unescape

    writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
    for row in rows:
        cells = ["" if cell is None else unescape(str(cell)).replace("\r", "") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        writer.writerow(cells)
    return text.getvalue()

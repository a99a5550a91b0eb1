"""Verdicts on sentences: a table with the columns image, text and verdict."""

from pathlib import Path

from parascribe.core.errors import ParascribeError
from parascribe.data.formats import plain_id
from parascribe.data.records import (
    ID_COLUMNS,
    PICTURE_COLUMNS,
    TEXT_COLUMNS,
    read_content,
    table_rows,
)

VERDICTS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_verdicts(path: Path) -> dict[str, dict[str, bool]]:
    """For each picture, whether each sentence is true of it."""
    rows, verdicts = table_rows(read_content(path), path), dict[str, dict[str, bool]]()
    if not rows or "verdict" not in rows[0].fields:
        raise ParascribeError(f"{path}: expected a table with the columns image, text and verdict")
    for row in rows:
        if (verdict := VERDICTS.get(row.fields["verdict"].lower())) is None:
            raise ParascribeError(f"{row.place}: the verdict must be true or false")
        picture = plain_id(row.first((*ID_COLUMNS, *PICTURE_COLUMNS)))
        verdicts.setdefault(picture, {})[row.first(TEXT_COLUMNS)] = verdict
    return verdicts

"""What people made of a model's text: verdicts on sentences, and marked drafts."""

import re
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


def read_drafts(path: Path) -> dict[tuple[str, str], list[str]]:
    """By picture and corrected text, the drafts, with their false words in square brackets."""
    rows, drafts = table_rows(read_content(path), path), dict[tuple[str, str], list[str]]()
    if not rows or "draft" not in rows[0].fields:
        raise ParascribeError(f"{path}: expected a table with the columns image, text and draft")
    for row in rows:
        if not re.fullmatch(r"[^][]*(\[[^][]+\][^][]*)*", draft := row.fields["draft"]):
            raise ParascribeError(f"{row.place}: the draft's square brackets do not pair up")
        if draft.strip():
            picture = plain_id(row.first((*ID_COLUMNS, *PICTURE_COLUMNS)))
            drafts.setdefault((picture, row.first(TEXT_COLUMNS)), []).append(draft)
    return drafts

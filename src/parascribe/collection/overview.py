"""Every picture's state, date and doubt at a glance, from the catalog alone."""

import os
from collections.abc import Iterator
from datetime import date
from typing import Literal, NamedTuple

from parascribe.collection.catalog import MISSING, PRUNED, Catalog
from parascribe.collection.dates import day_of

State = Literal["empty", "draft", "doubtful", "reviewed", "missing"]

# Below 1, the doubt about the least likely sentence; from 1, one is marked; 2 if there are none.
_DOUBT = """
SELECT coalesce(max(json_extract(value, '$.doubtful') + 1
                    - coalesce(json_extract(value, '$.confidence'), 1)), 2)
FROM texts, json_each(texts.body, '$.sentences')
WHERE texts.picture = files.picture AND texts.id = files.draft AND is_draft
"""
_SUMMARIES = f"""
SELECT id, path, absence, kind, stamp, json_extract(facts, '$.day'),
       CASE WHEN draft != '' AND kind = '' THEN ({_DOUBT}) ELSE -1 END
FROM files WHERE absence != {PRUNED}
"""


class Summary(NamedTuple):
    id: int  # its record's
    path: str
    state: State
    doubt: float  # -1 unless its paragraph is a model's
    day: date


def summaries(catalog: Catalog, id: int | None = None) -> Iterator[Summary]:
    """Of all the pictures, or of one."""
    rows = (
        catalog.query(_SUMMARIES) if id is None else catalog.query(f"{_SUMMARIES} AND id = ?", id)
    )
    for own, path, absence, kind, stamp, day, doubt in rows:
        state: State = "doubtful" if doubt >= 1 else "draft" if doubt >= 0 else "empty"
        state = "missing" if absence == MISSING else "reviewed" if kind else state
        yield Summary(own, os.fsdecode(path), state, doubt, day_of(day or "", stamp))

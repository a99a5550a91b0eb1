"""Saving what an editor shows as a picture's text, and taking that back.

The catalog's `undo` table holds the facts and the sidecars as they were before each recent save.
"""

import json
from collections.abc import Sequence

from parascribe.collection.catalog import Facts, Record
from parascribe.collection.collection import Collection, Conflict
from parascribe.collection.gathering import gather
from parascribe.collection.placing import Targets
from parascribe.collection.texts import Words, combined, without
from parascribe.core.errors import UsageError
from parascribe.core.files import changing, digest, reading, write_bytes

UNDO_STEPS = 1000


def revise(
    photos: Collection, record: Record, paragraph: str, alt_text: str, keywords: Sequence[str]
) -> None:
    """Make these the text of a picture that was just found. Empty alt text is the first sentence.

    The paragraph goes to a .txt and to any XMP sidecar. Alt text and keywords that differ from
    the model's have no place in a .txt, so they get an XMP sidecar.
    """
    if not paragraph:
        raise UsageError("the paragraph is empty, so nothing was saved")
    shown = photos.text(record) or combined("", None, Words())
    implied = combined("", None, Words(paragraph)).alt_text
    own_alt = alt_text or implied
    words = Words(
        paragraph,
        own_alt if own_alt != implied or shown.words.alt_text else "",
        without(keywords, shown.keywords),
        without(shown.keywords, keywords),
    )
    photos.tidy([record])
    facts, sidecars = photos.catalog.facts(record), _sidecars(photos, record)
    photos.save(record, words, record.version)
    if words.alt_text or words.keywords or words.dropped:
        photos.write(record, Targets("xmp"))
    with photos.together():
        _table(photos)
        step = record.id, _mark(photos, record), str(facts), json.dumps(sidecars)
        photos.catalog.query("INSERT INTO undo VALUES (?, ?, ?, ?)", *step)
        photos.catalog.query(
            "DELETE FROM undo WHERE rowid <= (SELECT max(rowid) FROM undo) - ?", UNDO_STEPS
        )


def can_undo(photos: Collection, record: Record) -> bool:
    return _last_step(photos, record) is not None


def undo(photos: Collection, record: Record) -> None:
    """Take back the last `revise`, unless anything of the text or its sidecars changed since."""
    with photos.together():
        if (step := _last_step(photos, record)) is None:
            raise Conflict(f"{photos.path(record)}: was changed since, so that cannot be undone")
        row, facts, before = step[0], Facts.parse(step[1]), json.loads(step[2])
        for name, content in _sidecars(photos, record).items():
            file = photos.path(record).with_name(name)
            if name not in before:
                with changing(file):
                    file.unlink()
            elif before[name] != content:
                write_bytes(file, before[name].encode("latin-1"))
        photos.folder.look_again()
        gather(photos.folder, record, facts)
        photos.catalog.query("DELETE FROM undo WHERE rowid = ?", row)


def _table(photos: Collection) -> None:
    photos.catalog.query("CREATE TABLE IF NOT EXISTS undo (file, mark, facts, sidecars)")


def _last_step(photos: Collection, record: Record) -> tuple[int, str, str] | None:
    _table(photos)
    steps = photos.catalog.query(
        "SELECT mark, rowid, facts, sidecars FROM undo WHERE file = ? ORDER BY rowid DESC LIMIT 1",
        record.id,
    )
    return steps[0][1:] if steps and steps[0][0] == _mark(photos, record) else None


def _mark(photos: Collection, record: Record) -> str:
    """Stands for everything that undoing would replace."""
    return digest(record.picture, record.edition, _sidecars(photos, record))[:16]


def _sidecars(photos: Collection, record: Record) -> dict[str, str]:
    """The bytes of each, as Latin-1, which JSON can hold."""
    listing, parent, name = photos.folder.locate(record.path)
    contents = {}
    for sidecar in listing.sidecars(name):
        with reading(file := photos.folder.file(parent + sidecar)):
            contents[sidecar] = file.read_bytes().decode("latin-1")
    return contents

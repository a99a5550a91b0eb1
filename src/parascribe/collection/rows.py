"""Keeping a results file's rows with their pictures, and their text with the collection's."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from parascribe.captioners.base import Case
from parascribe.collection.catalog import Record
from parascribe.collection.journal import OUTDATED, Row
from parascribe.collection.paths import absolute, pair_up
from parascribe.collection.results_file import ResultsFile
from parascribe.collection.row_edits import unexplained
from parascribe.collection.survey import Found, Survey
from parascribe.collection.texts import PERSON, Words, combined, text_id
from parascribe.core.description import Description


@dataclass(slots=True, eq=False)
class Item:
    """One picture or case of a run."""

    name: str
    found: Found | None = None
    case: Case | None = None
    row: Row | None = None
    has_moved: bool = False

    @property
    def record(self) -> Record | None:
        return self.found.record if self.found else None

    @property
    def picture(self) -> str:
        return self.record.picture if self.record else ""


class Rows:
    def __init__(self, file: ResultsFile, survey: Survey) -> None:
        self.file, self.survey = file, survey
        self.missing: list[Row] = []  # their pictures are nowhere to be found
        self.elsewhere: list[Row] = []  # their pictures are not part of this run

    def key(self, item: Item) -> str:
        if item.case:
            return f"id:{item.case.id}"
        return self.file.base.key(item.found.path if item.found else absolute(item.name))

    def match(self, items: Sequence[Item]) -> None:
        """Give each item its row, and drop the rows that name a file with another picture in it."""
        file, keys = self.file, {self.key(item): item for item in items}
        for row in file.rows:
            if not row.picture and os.path.isabs(row.key):  # noqa: PTH117 - as release 0.2 had it
                row.key = file.base.key(row.key)
            if not row.picture and row.edit:
                self._recognise(row, keys.get(row.key))
        for collection in self.survey.collections.values():
            collection.take_edits(file)
        left, halves = [], {file.base.key(raw): jpeg for raw, jpeg in self.survey.halves.items()}
        for row in file.rows:
            if jpeg := halves.get(row.key):  # which has come since the RAW file was described
                row.key, row.picture = file.base.key(jpeg.path), jpeg.picture
                file.is_changed = True
        for row in file.rows:
            item = keys.get(row.key)
            if item and not item.row and (not item.picture or row.picture in ("", item.picture)):
                item.row = row
            else:
                left.append(row)
        # Those whose file still exists, out of this run, are not moved but copied.
        lost = [row for row in left if row.key in keys or not self._exists(row)]
        waiting = [item for item in items if not item.row] if lost else []
        for item, row in pair_up(
            [(item.picture, item.name, item) for item in waiting],
            [(row.picture, row.image, row) for row in lost],
        ):
            item.row = row
        self._match_retouched(lost, waiting)
        self._match_by_name([row for row in lost if not row.picture], waiting)
        taken, absent = {item.row for item in waiting}, set(lost)
        self.elsewhere = [row for row in left if row not in absent]
        self.missing = [row for row in lost if row not in taken and row.key not in keys]
        file.remove(row for row in lost if row not in taken and row.key in keys)
        for key, item in keys.items():
            if item.row:
                item.has_moved = item.row.key != key and not item.case
                file.rename(item.row, item.name, key)
        with self.survey.together(self.survey.pictures):
            for item in items:
                if item.row and item.record:
                    self._learn(item)

    def _exists(self, row: Row) -> bool:
        is_picture = row.image and not row.key.startswith("id:")
        return not is_picture or os.path.lexists(self.file.base.path(row.key))

    def _recognise(self, row: Row, item: Item | None) -> None:
        """A row that the journal does not know may still hold a draft, which tells its picture."""
        assert row.edit is not None
        id = text_id(row.edit.paragraph) if row.edit.paragraph else ""
        pictures = [picture for catalog in self.file.catalogs for picture in catalog.drafted(id)]
        row.picture = item.picture if item else ""
        if pictures:
            row.picture = row.picture if row.picture in pictures else pictures[0]
            row.author, row.edit.paragraph = self.file.text(row).author, ""
        row.edit = row.pinned = unexplained(row.edit, self.file.history(row.picture)) or None
        row.revision *= bool(row.edit)

    def _match_retouched(self, rows: Sequence[Row], items: Sequence[Item]) -> None:
        taken = {item.row for item in items}
        left = {row.picture: row for row in rows if row not in taken}
        for item in items if left else []:
            if not item.row and item.record and item.found and item.found.collection:
                earlier = item.found.collection.catalog.facts(item.record).earlier
                if picture := next((picture for picture in earlier if picture in left), None):
                    item.row = left.pop(picture)
                    item.row.edition, self.file.is_changed = OUTDATED, True

    def _match_by_name(self, rows: Sequence[Row], items: Sequence[Item]) -> None:
        """For rows of earlier releases: as they were typed, or if their whole folder has moved."""
        names = {item.name: item for item in items if not item.row} if rows else {}
        if len(rows) == len(self.file.rows) > 0 and not any(row.image in names for row in rows):
            paths = [self.file.base.path(row.key) for row in rows]
            old = os.path.commonpath([os.path.dirname(path) for path in paths])  # noqa: PTH120
            there = {item.found.path: item for item in names.values() if item.found}
            for folder in {*self.survey.folders, *map(os.path.dirname, there)}:
                if all(folder + path[len(old) :] in there for path in paths):
                    moved = (there[folder + path[len(old) :]] for path in paths)
                    names = {row.image: item for row, item in zip(rows, moved, strict=True)}
                    break
        for row in rows:
            if item := names.pop(row.image, None):
                item.row = row

    def _learn(self, item: Item) -> None:
        """What only the file knows goes into the catalog, which may be a new one."""
        row, record, collection = item.row, item.record, item.found and item.found.collection
        assert row and record and collection
        was_known, row.picture = bool(row.picture), record.picture
        self.file.has_learnt |= not was_known
        if not record.draft and row.author != PERSON and row.edition != OUTDATED:
            text = self.file.text(row)
            draft = Description("", text.sentences, None, text.keywords, text.text, row.author)
            (collection.recover_draft if was_known else collection.add_draft)(record, draft)
        if not was_known and row.edit:
            collection.take(record, row.edit, row.revision)
        elif record.is_new and not record.kind and (row.pinned or row.author == PERSON):
            paragraph = self.file.text(row).paragraph if row.author == PERSON else ""
            collection.take(record, replace(row.pinned or Words(), paragraph=paragraph), -1)

    def is_behind(self, item: Item) -> bool:
        row, record = item.row, item.record
        return bool(row and (row.edit or (record and row.edition != record.edition)))

    def update(self, item: Item, text: Description | None) -> None:
        """Show `text` in the item's row, or else its own, under what a person wrote there."""
        row = item.row
        assert row is not None
        own = self.file.text(row)
        words = getattr(text, "words", Words())
        text = text or Description("", own.sentences, None, own.keywords, own.text, row.author)
        pinned = row.pinned or Words()
        words = replace(
            pinned,
            paragraph=pinned.paragraph or words.paragraph,
            alt_text=pinned.alt_text or words.alt_text,
        )
        shown = combined(item.name, text, words, item.case.id if item.case else None)
        self.file.change(row, self.file.layout.fields(shown))
        row.edition, row.author = item.record.edition if item.record else "", shown.author
        row.edit = None

    def new(self, item: Item, text: Description) -> Row:
        edition, entry = item.record.edition if item.record else "", self.file.layout.entry(text)
        return Row(item.name, self.key(item), item.picture, edition, text.author, entry=entry)

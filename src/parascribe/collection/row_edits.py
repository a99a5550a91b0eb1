"""Telling what a person changed in an entry of a results file.

A spreadsheet that was open during a run saves the cells as they were before it. Those differ from
the journal too, but are no edits, and only the picture's history can tell.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from parascribe.collection.journal import OUTDATED, Row
from parascribe.collection.texts import PERSON, Edited, Words, sentences_of, text_id, without
from parascribe.core.description import Description, paragraph_of


def note_edit(row: Row, then: Edited | None, now: Edited, history: Sequence[Description]) -> None:
    """`then` is the entry as the journal has it, if it does."""
    if then is None:
        words = Words(now.paragraph, now.words.alt_text, list(_keywords(now, ())))
        edit = unexplained(words, [Description("", sentences_of(now.paragraph), author=PERSON)])
    else:
        difference = _difference(then, now)
        edit = _fresh(difference, row.pinned or Words(), then, now, history)
        if edit != difference or (then.words.paragraph and not now.words.paragraph):
            row.edition = OUTDATED
    if edit:
        row.edit, row.revision = edit, row.revision + 1
        row.pinned = (row.pinned or Words()).updated(edit)
        row.author = PERSON if edit.paragraph else row.author


def unexplained(edit: Words, texts: Sequence[Description]) -> Words:
    """The edit, less any alt text and keywords that parascribe itself gave these texts."""
    openings = {text_id(replace(t, sentences=sentences_of(t.paragraph)).alt_text) for t in texts}
    alt_text = "" if text_id(edit.alt_text) in openings else edit.alt_text
    return replace(edit, alt_text=alt_text, keywords=without(edit.keywords, _drafted(texts)))


def _drafted(texts: Sequence[Description]) -> list[str]:
    return [keyword for text in texts if text.author != PERSON for keyword in text.keywords]


def _difference(then: Edited, now: Edited) -> Words:
    def changed(old: str, new: str) -> str:
        return new if text_id(old) != text_id(new) else ""

    paragraph = changed(then.words.paragraph, now.words.paragraph)
    if not paragraph and now.words.paragraph:
        paragraph = changed(paragraph_of(then.sentences), paragraph_of(now.sentences))
    keywords = list(_keywords(now, then.keywords))
    return Words(
        paragraph,
        changed(then.words.alt_text, now.words.alt_text),
        without(keywords, then.keywords),
        without(then.keywords, keywords),
    )


def _keywords(now: Edited, before: Sequence[str]) -> Iterator[str]:
    """Semicolons part them, as "Berg, Anna" is one. But people also type lists with commas."""
    for keyword in now.keywords:
        parts = list(filter(None, map(str.strip, keyword.split(","))))
        is_list = len(now.keywords) == 1 or without(parts, before) != parts
        yield from parts if is_list and without([keyword], before) else [keyword]


def _fresh(
    edit: Words, typed: Words, then: Edited, now: Edited, history: Sequence[Description]
) -> Words:
    """Less what is only an earlier state of the row. A cell that was `typed` in is never that."""
    ids, current = [text_id(text.paragraph) for text in history], text_id(then.paragraph)
    shown = ids.index(current) if current in ids else 0
    earlier = [text for at, text in enumerate(history) if text.author != PERSON or at < shown]
    # Whoever pastes an old paragraph back on purpose leaves the other cells as they are.
    has_old_author = now.author != then.author or not now.author
    if (
        edit.paragraph
        and not typed.paragraph
        and (has_old_author or replace(edit, paragraph=""))
        and text_id(edit.paragraph) in (text_id(text.paragraph) for text in earlier)
    ):
        return unexplained(replace(edit, paragraph="", dropped=[]), earlier)
    if history:  # a keyword that a person has put elsewhere may be newer than the sheet
        elsewhere = without(edit.dropped, typed.keywords + _drafted(history))
        edit = replace(edit, dropped=without(edit.dropped, elsewhere))
    if typed.alt_text:
        return edit
    suspects = [text for text in earlier if has_old_author or text.author == PERSON]
    return replace(edit, alt_text=unexplained(edit, suspects).alt_text)

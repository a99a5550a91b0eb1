"""Which of the texts that people wrote about a picture is its text: the one that changed last."""

from collections.abc import Sequence

from parascribe.collection.catalog import Facts
from parascribe.collection.fields import Reading
from parascribe.collection.texts import Words, distinct, text_id, without

FIELDS = ("paragraph", "alt_text")


def take_words(facts: Facts, words: Words) -> None:
    """Take a person's words that come from no sidecar or metadata."""
    for name in FIELDS:
        if text := getattr(words, name):
            _supersede(facts, name, text)
    facts.is_caption &= not words.paragraph
    facts.words, facts.given = facts.words.updated(words), facts.given.updated(words)


def take_readings(facts: Facts, readings: Sequence[Reading], is_complete: bool) -> None:
    """Of several new texts the first wins, and an original goes before a copy.

    What is no longer there was withdrawn, unless a file could not be read or stayed behind.
    """
    readings = sorted(readings, key=lambda reading: reading.is_copy)
    for name in FIELDS:
        _take_text(facts, name, readings, is_complete)
    keywords = distinct(keyword for reading in readings for keyword in reading.words.keywords)
    dropped = [keyword for reading in readings for keyword in reading.words.dropped]
    _take_keywords(facts, keywords, dropped, is_complete)
    texts = (getattr(reading.words, name) for reading in readings for name in FIELDS)
    ids = [text_id(text) for text in (*keywords, *texts) if text]
    facts.seen, facts.has_moved = distinct(ids if is_complete else ids + facts.seen), False


def _take_text(facts: Facts, name: str, readings: Sequence[Reading], is_complete: bool) -> None:
    found: dict[str, Reading] = {}
    for reading in readings:
        if text := getattr(reading.words, name):
            found.setdefault(text_id(text), reading)
    current, new = getattr(facts.words, name), [id for id in found if id not in facts.seen]
    if not new and (text_id(current) in found or getattr(facts.given, name)):
        return
    if not new and current and (facts.has_moved or not is_complete):  # it is out of reach
        setattr(facts.given, name, current if facts.has_moved else "")
        return
    winner = next((found[id] for id in new or found), Reading())
    text = getattr(winner.words, name)
    if name == "paragraph" and text_id(text) != text_id(current):
        facts.is_caption = winner.is_caption
    _supersede(facts, name, text)
    setattr(facts.given, name, "")


def _take_keywords(facts: Facts, found: list[str], dropped: list[str], is_complete: bool) -> None:
    words, given = facts.words, facts.given
    if facts.has_moved or not is_complete:
        given.keywords = without(distinct(given.keywords + words.keywords), found)
    put_back = [keyword for keyword in found if text_id(keyword) not in facts.seen]
    given.dropped = without(given.dropped, put_back)
    words.dropped = sorted(distinct(given.dropped + dropped))
    everyones = distinct(words.keywords + given.keywords + found)  # in the old order
    gone = without(everyones, given.keywords + found)
    words.keywords = without(everyones, gone + given.dropped)


def _supersede(facts: Facts, name: str, text: str) -> None:
    earlier = [text_id(old)] if (old := getattr(facts.words, name)) else []
    facts.superseded = [id for id in distinct(facts.superseded + earlier) if id != text_id(text)]
    setattr(facts.words, name, text)

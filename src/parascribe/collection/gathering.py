"""Gathering what people wrote about a picture, from its sidecars and its own metadata.

They are read in this order: a .txt, an XMP sidecar, and the file's own XMP, IPTC and EXIF.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

from parascribe.collection.catalog import Catalog, Facts, Record
from parascribe.collection.dates import day_taken
from parascribe.collection.embedded import Embedded, read_embedded
from parascribe.collection.fields import Reading, draft_in, is_from_0_2, read_fields
from parascribe.collection.folder import Folder, parked_name
from parascribe.collection.phash import phash
from parascribe.collection.precedence import take_readings
from parascribe.collection.sidecars import Sidecar, is_describable, split
from parascribe.collection.texts import PERSON, Words, combined, text_id
from parascribe.core.description import Description, Sentence
from parascribe.core.errors import ParascribeError, some_of
from parascribe.core.files import digest
from parascribe.core.progress import log


@dataclass
class Sources:
    """Where a picture's text may be. Paths are relative to the collection's folder."""

    sidecars: dict[str, Sidecar] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # sidecars that may as well be another picture's
    files: dict[str, Embedded] = field(default_factory=dict)  # the picture, then its RAW file


def gather(folder: Folder, record: Record, facts: Facts) -> Sources:
    """Bring `facts` up to date with the files, and store them. A failure is `record.problem`."""
    listing, _, name = folder.locate(record.path)
    if facts.source is not None:
        _inherit(folder, facts)
    sources, around, record.problem = Sources(), listing.around(name), ""
    for step in (_read_sidecars, _read_files):
        try:
            step(folder, record, sources)
        except ParascribeError as error:
            record.problem, around = str(error), ""  # so it is tried, and reported, again
    readings = list(_readings(folder.catalog, record, facts, sources))
    take_readings(facts, readings, is_complete=not record.problem)
    if not record.draft and (draft := next((r.draft for r in readings if r.draft), None)):
        record.draft = folder.catalog.add_text(record.picture, draft)
    facts.sidecars = {  # by name, or for one that lies apart, by path
        f"/{path}" if path in folder.claims else path.rpartition("/")[2]: sidecar.state
        for path, sidecar in sources.sidecars.items()
    }
    if sources.sidecars or facts.words or record.draft:
        note_phash(folder, record, facts)
    facts.moment = sources.files[record.path].taken if sources.files else facts.moment
    packets = (sidecar.packet for sidecar in sources.sidecars.values() if sidecar.packet)
    facts.day = day_taken(packets, sources.files.values())
    record.around, record.done = around, "placed" * any(r.draft for r in readings)
    store(folder.catalog, record, facts)
    return sources


def note_phash(folder: Folder, record: Record, facts: Facts) -> None:
    """Any picture with a text needs one, to be known again after it was retouched."""
    if not facts.look and folder.catalog.file and folder.stamp(record.path) == record.stamp:
        facts.look = phash(folder.absolute(record.path))


def store(catalog: Catalog, record: Record, facts: Facts) -> None:
    """Store a record, with the summary of its text that lets a rerun pass over it."""
    words, draft = facts.words, catalog.draft(record.picture, record.draft)
    edition = digest(vars(words))[:16] if words else ""
    if edition != record.edition and words.paragraph and record.picture:
        whole = replace(combined("", draft, words), sentences=(Sentence(words.paragraph),))
        catalog.add_text(record.picture, whole)
    drafted = draft and (record.draft, draft.author, draft.keywords, draft.text)
    version = digest(edition, drafted)[:16] if words or draft else ""
    if version != record.version:
        record.done = "placed" * ("placed" in record.done)
    is_caption = facts.is_caption and not words.alt_text
    record.kind = ("caption" if is_caption else "text") if words.paragraph else ""
    record.edition, record.version = edition, version
    catalog.put(record, facts)


def _inherit(folder: Folder, facts: Facts) -> None:
    assert facts.source is not None
    original = folder.catalog.record(facts.source)
    theirs = folder.catalog.facts(original)
    if not original.absence and folder.stamp(original.path) == original.stamp:
        gather(folder, original, theirs)
    vars(facts).update(vars(deepcopy(theirs)), has_moved=True, source=None)


def _read_files(folder: Folder, record: Record, sources: Sources) -> None:
    listing, parent, name = folder.locate(record.path)
    for own in filter(None, (name, listing.pair(name)[1])):
        sources.files[parent + own] = read_embedded(folder.absolute(parent + own))


def _read_sidecars(folder: Folder, record: Record, sources: Sources) -> None:
    listing, parent, name = folder.locate(record.path)
    names, namesakes = listing.sidecars(name), listing.namesakes(name)
    wholes = tuple(filter(None, listing.pair(name)))
    # Release 0.2 put a new draft in photo.jpg.txt when another picture came to share photo.txt.
    for other in sorted(
        names, key=lambda n: (split(n)[1], bool(namesakes) and n.startswith(wholes))
    ):
        sidecar = Sidecar.read(folder.file(path := parent + other))
        id, text = folder.claims.get(path, (None, ""))
        if id not in (None, record.id) and text == sidecar.state.text:
            continue
        folder.release(path)  # it is back with its picture, or was rewritten for this one
        if namesakes and id != record.id and not other.startswith(wholes):
            owner = _owner(folder, parent, other, sidecar, [name, *namesakes])
            if owner is None and sidecar.packet:
                sources.shared.add(path)
            elif owner is None and not any(n.lower() == f"{name.lower()}.txt" for n in names):
                raise ParascribeError(
                    f"{folder.file(path)}: could belong to {some_of(sorted([name, *namesakes]))}; "
                    f"name it {name}.txt or so"
                )
            elif owner != name:
                continue
        sources.sidecars[path] = sidecar
    for claimed in folder.claimed_by(record):
        for path in filter(folder.status, dict.fromkeys([parked_name(claimed, record), claimed])):
            sidecar = Sidecar.read(folder.file(path))
            if sidecar.state.text == folder.claims[claimed][1] or not folder.is_taken(path):
                folder.release(claimed)
                folder.claim(path, record, sidecar.state.text)
                sources.sidecars[path] = sidecar
                break


def _owner(
    folder: Folder, parent: str, name: str, sidecar: Sidecar, names: list[str]
) -> str | None:
    """Which of the pictures that share its stem a sidecar belongs to, if that can be told."""
    listing = folder.locate(parent + name)[0]
    written = folder.file(parent + name).stat().st_mtime_ns

    def had_it(picture: str) -> bool:
        records = [r for r in folder.catalog.at(parent + picture) if not r.absence]
        had = folder.catalog.facts(records[0]).sidecars if records else {}
        return name in had or any(own.content == sidecar.state.content for own in had.values())

    def is_raw(picture: str) -> bool:  # Lightroom keeps such a sidecar for no other kind
        return sidecar.packet is not None and listing.has_raw(picture)

    def was_there(picture: str) -> bool:
        status = folder.status(parent + picture)
        return status is not None and status.st_ctime_ns <= written

    def has_no_other(picture: str) -> bool:
        return sidecar.packet is None and f"{picture}.txt" not in listing.sidecars(picture)

    pictures = [picture for picture in names if sidecar.packet or is_describable(picture)]
    for sign in (had_it, is_raw, was_there, has_no_other):
        if len(owners := list(filter(sign, pictures))) == 1:
            return owners[0]
    return None


def _readings(
    catalog: Catalog, record: Record, facts: Facts, sources: Sources
) -> Iterator[Reading]:
    for sidecar in sources.sidecars.values():
        if sidecar.packet:
            yield from read_fields(sidecar.packet, record.picture)
        elif draft := draft_in_txt(catalog, record, facts, sidecar.state.text):
            yield Reading(draft=draft)
        elif sidecar.paragraph and not is_earlier_draft(catalog, facts, sidecar.state.text):
            yield Reading(Words(sidecar.paragraph), is_copy=sidecar.state.text in facts.copied)
    for embedded in sources.files.values():
        own = read_inside(catalog, record, facts, embedded)
        yield from own
        caption = next((r.words.paragraph for r in own if r.words.paragraph), "")
        for path, sidecar in sources.sidecars.items():
            hides = sidecar.packet and is_from_0_2(sidecar.packet) and sidecar.paragraph != caption
            if caption and hides and sidecar.state.text not in facts.seen:
                log.warning("%s: release 0.2 wrote it, and it hides the picture's caption", path)


def draft_in_txt(catalog: Catalog, record: Record, facts: Facts, id: str) -> Description | None:
    """A text that was there before any model was known to have written it stays a person's."""
    return None if id in facts.seen else catalog.draft(record.picture, id)


def is_earlier_draft(catalog: Catalog, facts: Facts, id: str) -> bool:
    """Whether a model wrote this text for the picture before it was retouched."""
    return any(catalog.draft(picture, id) for picture in facts.earlier)


def read_inside(catalog: Catalog, record: Record, facts: Facts, file: Embedded) -> list[Reading]:
    """Photo managers copy a description and its keywords to IPTC and EXIF, a draft's too."""
    xmp, marked = list[Reading](), None
    if file.xmp:
        with suppress(ParascribeError):  # writing any XMP for it will report that
            xmp, marked = read_fields(packet := file.packet(), record.picture), draft_in(packet)
    older = [Reading(Words(caption), is_caption=True) for caption in file.captions]
    older.append(Reading(Words(keywords=file.keywords)))
    if suspects := [r for r in (older if marked else xmp + older) if r.words and not r.is_copy]:
        texts = (t for p in (record.picture, *facts.earlier) for t in catalog.history(p))
        drafts = [text for text in (marked, *texts) if text and text.author != PERSON]
        paragraphs = {text_id(reading.words.paragraph) for reading in suspects} - {text_id("")}
        if marked or any(text_id(draft.paragraph) in paragraphs for draft in drafts):
            _strip_drafts(suspects, drafts, facts.seen)
    return xmp + older


def _strip_drafts(readings: list[Reading], drafts: list[Description], seen: list[str]) -> None:
    texts = (
        text for draft in drafts for text in (draft.paragraph, draft.alt_text, *draft.keywords)
    )
    ids = set(map(text_id, texts)) - set(seen)
    for words in (reading.words for reading in readings):
        words.paragraph *= text_id(words.paragraph) not in ids
        words.alt_text *= text_id(words.alt_text) not in ids
        words.keywords = [keyword for keyword in words.keywords if text_id(keyword) not in ids]

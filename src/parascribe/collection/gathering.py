"""Gathering what people wrote about a picture, from its sidecars and its own metadata.

The text that changed last is the picture's. Of those first met together, a .txt goes before an
XMP sidecar, and that before the file's own XMP, IPTC and EXIF.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

from parascribe.collection.catalog import Catalog, Facts, Record
from parascribe.collection.dates import day_taken
from parascribe.collection.embedded import Embedded, read_embedded
from parascribe.collection.fields import Held, is_from_0_2, read_fields
from parascribe.collection.folder import Folder, parked_name
from parascribe.collection.looks import look_of
from parascribe.collection.sidecars import Sidecar, is_describable, split
from parascribe.collection.texts import Words, combined, distinct, text_id, without
from parascribe.core.description import Description, Sentence
from parascribe.core.errors import ParascribeError, some_of
from parascribe.core.files import digest
from parascribe.core.progress import log

FIELDS = ("paragraph", "alt_text")


@dataclass
class Places:
    """Where a picture's text may be. Paths are relative to the collection's folder."""

    sidecars: dict[str, Sidecar] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # sidecars that may as well be another picture's
    files: dict[str, Embedded] = field(default_factory=dict)  # the picture, then its RAW file


def gather(folder: Folder, record: Record, facts: Facts) -> Places:
    """Bring `facts` up to date with the files, and store them. A failure is `record.problem`."""
    listing, _, name = folder.locate(record.path)
    if facts.source is not None:
        _inherit(folder, facts)
    places, around, record.problem = Places(), listing.around(name), ""
    for step in (_read_sidecars, _read_files):
        try:
            step(folder, record, places)
        except ParascribeError as error:
            record.problem, around = str(error), ""  # so it is tried, and reported, again
    held = list(_held(folder.catalog, record, facts, places))
    _choose(facts, held, is_complete=not record.problem)
    if not record.draft and (draft := next((h.draft for h in held if h.draft), None)):
        record.draft = folder.catalog.add_text(record.picture, draft)
    facts.sidecars = {  # by name, or for one that lies apart, by path
        f"/{path}" if path in folder.claims else path.rpartition("/")[2]: sidecar.state
        for path, sidecar in places.sidecars.items()
    }
    if places.sidecars or facts.words or record.draft:
        note_look(folder, record, facts)
    facts.moment = places.files[record.path].taken if places.files else facts.moment
    packets = (sidecar.packet for sidecar in places.sidecars.values() if sidecar.packet)
    facts.day = day_taken(packets, places.files.values())
    record.around, record.done = around, "placed" * any(h.draft for h in held)
    store(folder.catalog, record, facts)
    return places


def note_look(folder: Folder, record: Record, facts: Facts) -> None:
    """Any picture with a text needs one, to be known again after it was retouched."""
    if not facts.look and folder.catalog.file and folder.stamp(record.path) == record.stamp:
        facts.look = look_of(folder.absolute(record.path))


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


def give(facts: Facts, words: Words) -> None:
    """Take a person's words that come from no sidecar or metadata."""
    for name in FIELDS:
        if text := getattr(words, name):
            _supersede(facts, name, text)
            setattr(facts.given, name, text)
    facts.is_caption &= not words.paragraph
    for own in (facts.words, facts.given):
        own.keywords = without(distinct([*own.keywords, *words.keywords]), words.dropped)
        own.dropped = without(distinct([*own.dropped, *words.dropped]), words.keywords)


def _supersede(facts: Facts, name: str, text: str) -> None:
    earlier = [text_id(old)] if (old := getattr(facts.words, name)) else []
    facts.superseded = [id for id in distinct(facts.superseded + earlier) if id != text_id(text)]
    setattr(facts.words, name, text)


def _inherit(folder: Folder, facts: Facts) -> None:
    assert facts.source is not None
    original = folder.catalog.record(facts.source)
    theirs = folder.catalog.facts(original)
    if not original.absence and folder.stamp(original.path) == original.stamp:
        gather(folder, original, theirs)
    vars(facts).update(vars(deepcopy(theirs)), has_moved=True, source=None)


def _read_files(folder: Folder, record: Record, places: Places) -> None:
    listing, parent, name = folder.locate(record.path)
    for own in filter(None, (name, listing.pair(name)[1])):
        places.files[parent + own] = read_embedded(folder.absolute(parent + own))


def _read_sidecars(folder: Folder, record: Record, places: Places) -> None:
    listing, parent, name = folder.locate(record.path)
    names, rivals = listing.sidecars(name), listing.rivals(name)
    wholes = tuple(filter(None, listing.pair(name)))
    # Release 0.2 put a new draft in photo.jpg.txt when another picture came to share photo.txt.
    for other in sorted(names, key=lambda n: (split(n)[1], bool(rivals) and n.startswith(wholes))):
        sidecar = Sidecar.read(folder.file(path := parent + other))
        id, text = folder.claims.get(path, (None, ""))
        if id not in (None, record.id) and text == sidecar.state.text:
            continue
        folder.release(path)  # it is back with its picture, or was rewritten for this one
        if rivals and id != record.id and not other.startswith(wholes):
            owner = _owner(folder, parent, other, sidecar, [name, *rivals])
            if owner is None and sidecar.packet:
                places.shared.add(path)
            elif owner is None and not any(n.lower() == f"{name.lower()}.txt" for n in names):
                raise ParascribeError(
                    f"{folder.file(path)}: could belong to {some_of(sorted([name, *rivals]))}; "
                    f"name it {name}.txt or so"
                )
            elif owner != name:
                continue
        places.sidecars[path] = sidecar
    for claimed in folder.claimed_by(record):
        for path in filter(folder.status, dict.fromkeys([parked_name(claimed, record), claimed])):
            sidecar = Sidecar.read(folder.file(path))
            if sidecar.state.text == folder.claims[claimed][1] or not has_neighbour(folder, path):
                folder.release(claimed)
                folder.claim(path, record, sidecar.state.text)
                places.sidecars[path] = sidecar
                break


def has_neighbour(folder: Folder, sidecar: str) -> bool:
    listing, _, name = folder.locate(sidecar)
    return listing.is_taken(name)


def _owner(
    folder: Folder, parent: str, name: str, sidecar: Sidecar, names: list[str]
) -> str | None:
    """Which of the pictures that share its stem a sidecar belongs to, if that can be told."""
    listing, written = (
        folder.locate(parent + name)[0],
        folder.file(parent + name).stat().st_mtime_ns,
    )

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


def _held(catalog: Catalog, record: Record, facts: Facts, places: Places) -> Iterator[Held]:
    for sidecar in places.sidecars.values():
        if sidecar.packet:
            yield from read_fields(sidecar.packet, record.picture)
        elif draft := draft_in_txt(catalog, record, facts, sidecar.state.text):
            yield Held(draft=draft)
        elif sidecar.paragraph and not is_earlier_draft(catalog, facts, sidecar.state.text):
            yield Held(Words(sidecar.paragraph), is_copy=sidecar.state.text in facts.copied)
    for embedded in places.files.values():
        own = held_inside(embedded, record.picture)
        yield from own
        caption = next((held.words.paragraph for held in own if held.words.paragraph), "")
        for path, sidecar in places.sidecars.items():
            hides = sidecar.packet and is_from_0_2(sidecar.packet) and sidecar.paragraph != caption
            if caption and hides and sidecar.state.text not in facts.seen:
                log.warning("%s: release 0.2 wrote it, and it hides the picture's caption", path)


def draft_in_txt(catalog: Catalog, record: Record, facts: Facts, id: str) -> Description | None:
    """A text that was there before any model was known to have written it stays a person's."""
    return None if id in facts.seen else catalog.draft(record.picture, id)


def is_earlier_draft(catalog: Catalog, facts: Facts, id: str) -> bool:
    """Whether a model wrote this text for the picture before it was retouched."""
    return any(catalog.draft(picture, id) for picture in facts.earlier)


def held_inside(embedded: Embedded, picture: str) -> list[Held]:
    try:
        held = read_fields(embedded.packet(), picture) if embedded.xmp else []
    except ParascribeError:  # writing any XMP for it will report that
        held = []
    captions = [Held(Words(caption), is_caption=True) for caption in embedded.captions]
    return [*held, *captions, Held(Words(keywords=embedded.keywords))]


def _choose(facts: Facts, held: Sequence[Held], is_complete: bool) -> None:
    held, seen = sorted(held, key=lambda place: place.is_copy), set(facts.seen)
    for name in FIELDS:
        texts = {text_id(t): (t, h) for h in reversed(held) if (t := getattr(h.words, name))}
        ids = distinct(text_id(t) for h in held if (t := getattr(h.words, name)))
        current = getattr(facts.words, name)
        new = [id for id in ids if id not in seen]
        if not new and (text_id(current) in texts or getattr(facts.given, name)):
            continue
        if not new and current and (facts.has_moved or not is_complete):  # it is out of reach
            setattr(facts.given, name, current if facts.has_moved else "")
            continue
        # Else the file that held it was deleted or emptied, which is how a text is withdrawn.
        text, place = texts[(new or ids)[0]] if ids else ("", Held())
        if name == "paragraph" and text_id(text) != text_id(current):
            facts.is_caption = place.is_caption
        _supersede(facts, name, text)
        setattr(facts.given, name, "")
    keywords = distinct(keyword for place in held for keyword in place.words.keywords)
    if facts.has_moved or not is_complete:
        facts.given.keywords = without(
            distinct(facts.given.keywords + facts.words.keywords), keywords
        )
    put_back = [keyword for keyword in keywords if text_id(keyword) not in seen]
    facts.given.dropped = without(facts.given.dropped, put_back)
    dropped = [keyword for place in held for keyword in place.words.dropped]
    facts.words.dropped = sorted(distinct(facts.given.dropped + dropped))
    everyones = distinct(facts.words.keywords + facts.given.keywords + keywords)  # in the old order
    gone = without(everyones, facts.given.keywords + keywords)
    facts.words.keywords = without(everyones, gone + facts.given.dropped)
    everything = [*keywords, *(getattr(place.words, name) for place in held for name in FIELDS)]
    ids = [text_id(text) for text in everything if text]
    facts.seen, facts.has_moved = distinct(ids if is_complete else ids + facts.seen), False

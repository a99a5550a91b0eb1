"""The XMP fields that hold a picture's text, and the marks that say who wrote each.

    parascribe:PictureHash     the picture that a model's text is about
    parascribe:PerceptualHash  the same, for when it has been retouched and the catalog is lost
    parascribe:TextAuthor      who wrote the description: a model and its version, or "person"
    parascribe:DraftAuthor     the model behind any field or keyword that a model wrote
    parascribe:DraftKeywords   the keywords that the model offered
    parascribe:WrittenFields   field=kind:hash for each text that parascribe put there
    parascribe:CarriedFields   hashes of what was carried over from the picture
    parascribe:Keywords        dc:subject again, for Immich

Immich ignores namespaces. So it takes Keywords for tags where a picture has no hierarchy of them,
which a list in a standard field would hide; and no other of these names may be a standard's.
A field whose hash does not match its mark, or that has none, is a person's own.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from parascribe.collection.embedded import DESCRIPTION, SUBJECT, is_boilerplate
from parascribe.collection.texts import PERSON, Words, distinct, sentences_of, text_id, without
from parascribe.collection.xmp import NAMESPACES, Packet, Property, writable
from parascribe.core.description import Description

TEXTS = {
    "description": DESCRIPTION,
    "alt": Property.of("Iptc4xmpCore:AltTextAccessibility"),
    "extended": Property.of("Iptc4xmpCore:ExtDescrAccessibility"),
    "exif": Property.of("tiff:ImageDescription"),
}
PICTURE = Property.of("parascribe:PictureHash")
PHASH = Property.of("parascribe:PerceptualHash")
AUTHOR = Property.of("parascribe:TextAuthor")
MODEL = Property.of("parascribe:DraftAuthor")
OFFERED = Property.of("parascribe:DraftKeywords")
WRITTEN = Property.of("parascribe:WrittenFields")
CARRIED = Property.of("parascribe:CarriedFields")
KEYWORDS = Property.of("parascribe:Keywords")
# A sidecar's orientation would turn the picture, and the extension is part of a JPEG alone.
_NOT_CARRIED = {*map(Property.of, ["tiff:Orientation", "xmpNote:HasExtendedXMP"]), SUBJECT}
_MODELS, _COPY, _PART = "model", "copy", "part"  # the last is cut from a person's paragraph


@dataclass
class Reading:
    """What was read from one sidecar, or one kind of metadata."""

    words: Words = field(default_factory=Words)
    is_caption: bool = False  # it was there before any draft, which it so does not correct
    is_copy: bool = False  # another place is more likely to have the original
    draft: Description | None = None


@dataclass(frozen=True)
class Desired:
    """What a place should hold, as far as a person has not written there."""

    picture: str
    words: Words
    draft: Description | None = None
    is_caption: bool = False
    caption: str = ""  # the one in the picture, if it still stands
    superseded: Collection[str] = ()  # ids of texts that a person has since rewritten
    replaces: Collection[str] = ()  # ids of texts that a person is rewriting now
    renew: bool = False
    phash: str = ""


def read_fields(packet: Packet, picture: str) -> list[Reading]:
    """`picture` is empty if it is not known, and then any mark is taken to be about it."""
    marks, kinds = _marks(packet), _kinds(packet)
    texts = {name: _text(packet, name) for name in TEXTS}
    own = {name: text for name, text in texts.items() if kinds[name] in (None, _COPY)}
    subject, offered = packet.items(SUBJECT), packet.items(OFFERED)
    is_about_it = not picture or packet.text(PICTURE) == picture
    dropped = without(offered, subject) if is_about_it else []
    words = Words(
        own.get("description", ""), own.get("alt", ""), without(subject, offered), dropped
    )
    corrects = marks.get("description", "").startswith(_MODELS) or _PART in kinds.values()
    first = Reading(words, not corrects, kinds["description"] == _COPY or is_from_0_2(packet))
    first.draft = draft_in(packet) if is_about_it else None
    readings = [first]
    if texts["exif"] and not kinds["exif"]:
        readings.append(Reading(Words(texts["exif"]), is_caption=True))
    if (rest := texts["extended"]) and not kinds["extended"]:
        whole = rest if rest.startswith(texts["alt"]) else f"{texts['alt']} {rest}"
        readings.append(Reading(Words(whole), is_copy=True))
    return readings


def draft_in(packet: Packet) -> Description | None:
    """The model's text, as far as nobody has changed it."""
    texts = {name: _text(packet, name) for name, kind in _kinds(packet).items() if kind == _MODELS}
    parts = (texts[name] for name in ("alt", "extended") if name in texts)
    if not (paragraph := texts.get("description") or " ".join(parts)):
        return None
    keywords, model = tuple(packet.items(OFFERED)), packet.text(MODEL)
    return Description("", sentences_of(paragraph), None, keywords, "", model)


def is_from_0_2(packet: Packet) -> bool:
    """That release left no marks, and wrote its paragraph twice."""
    twice = packet.text(DESCRIPTION) == packet.text(TEXTS["extended"]) != ""
    return twice and _kinds(packet)["description"] is None


def fill(packet: Packet, desired: Desired, masks_exif: bool = False) -> None:
    """`masks_exif` repeats the description where Immich would otherwise show the camera's."""
    marks, kinds = _marks(packet), _kinds(packet)
    is_stale = packet.text(PICTURE) != desired.picture
    has_draft = _MODELS in kinds.values() or bool(packet.items(OFFERED))
    takes_draft = is_stale or not has_draft or (desired.renew and desired.draft is not None)
    for name, (kind, text) in _texts(desired).items():
        held, text = _text(packet, name), writable(text)
        if name == "exif" and not (masks_exif or packet.text(TEXTS[name])):
            continue
        if held and text_id(held) not in desired.replaces:
            is_outdated = text_id(held) in desired.superseded
            if kinds[name] is None or (kinds[name] == _COPY and not is_outdated):
                continue
        if kind == _MODELS and not takes_draft and (kinds[name] == _MODELS or not held):
            continue
        if held != text:
            packet.set_text(TEXTS[name], text)
        marks[name] = f"{kind}:{text_id(text)}" if text else ""
    _fill_keywords(packet, desired, takes_draft)
    marks = {name: marks[name] for name in TEXTS if marks.get(name)}
    if packet.changed or marks != _marks(packet) or (marks and is_stale):
        packet.set_value(WRITTEN, " ".join(f"{name}={mark}" for name, mark in marks.items()))
        packet.set_value(PICTURE, desired.picture)
        packet.set_value(PHASH, desired.phash)
        if takes_draft:
            packet.set_value(MODEL, desired.draft.author if desired.draft else "")
        is_draft = _kinds(packet)["description"] == _MODELS
        author = packet.text(MODEL) if is_draft else PERSON if _text(packet, "description") else ""
        packet.set_value(AUTHOR, author)


def carry_over(packet: Packet, source: Packet) -> None:
    """Copy what the sidecar lacks, and follow the source where the sidecar was not changed."""
    carried = _carried(packet)
    for key in source.properties():
        if key in _NOT_CARRIED or key.namespace == NAMESPACES["parascribe"]:
            continue
        is_extended = key == TEXTS["extended"]
        if is_extended and _kinds(source)["extended"]:
            continue
        is_ours = is_extended and _kinds(packet)["extended"] is not None
        if key in TEXTS.values() and not is_extended:
            # `fill` sees to these, but would not know the translations.
            if not packet.items(key) and len(source.items(key)) > 1:
                _carry_translated(packet, source, key)
            continue
        name = text_id("".join(key))[:8]
        ours, theirs = (text_id("\0".join(sorted(p.items(key))))[:8] for p in (packet, source))
        untouched = carried[name] == ours if name in carried else not packet.items(key)
        if (untouched or is_ours) and ours != theirs:
            packet.copy(key, source)
            carried[name] = theirs
    _note_carried(packet, carried)


def _carry_translated(packet: Packet, source: Packet, key: Property) -> None:
    name = next(name for name in TEXTS if TEXTS[name] == key)
    if not _text(source, name):
        return
    packet.copy(key, source)
    mark = f"{name}={_kinds(source)[name] or _COPY}:{text_id(source.text(key))}"
    packet.set_value(WRITTEN, f"{packet.text(WRITTEN)} {mark}")


def _texts(desired: Desired) -> dict[str, tuple[str, str]]:
    words, draft = desired.words, desired.draft or Description("", ())
    caption = desired.caption or words.paragraph
    whole = (_COPY, caption) if caption else (_MODELS, draft.paragraph)
    kind, parts = _MODELS, draft
    # A caption seldom says what a picture shows, so beside one the draft is the alt text.
    if words.paragraph and not (desired.is_caption and draft.sentences):
        kind, parts = _PART, replace(draft, sentences=sentences_of(words.paragraph))
    alt = (_COPY, words.alt_text) if words.alt_text else (kind, parts.alt_text)
    return {"description": whole, "alt": alt, "extended": (kind, parts.rest), "exif": whole}


def _fill_keywords(packet: Packet, desired: Desired, takes_draft: bool) -> None:
    subject, offered, carried = packet.items(SUBJECT), packet.items(OFFERED), _carried(packet)
    drafted = without(offered, without(offered, subject))
    subject = without(subject, offered)
    for keyword in without(desired.words.keywords, subject):
        if (name := text_id(keyword)[:8]) not in carried:  # or else a person took it out here
            subject.append(keyword)
            carried[name] = "keyword"
    if takes_draft:
        drafted = offered = list(desired.draft.keywords if desired.draft else ())
    keywords = without(distinct([*subject, *drafted]), desired.words.dropped)
    if set(keywords) != set(packet.items(SUBJECT)):
        packet.set_items(SUBJECT, keywords)
    packet.set_items(KEYWORDS, packet.items(SUBJECT))
    packet.set_items(OFFERED, without(offered, subject))
    _note_carried(packet, carried)


def _text(packet: Packet, name: str) -> str:
    text = packet.text(TEXTS[name])
    is_marked = _marks(packet).get(name, "").endswith(text_id(text))
    return (
        "" if name in ("description", "exif") and not is_marked and is_boilerplate(text) else text
    )


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in text.split())


def _marks(packet: Packet) -> dict[str, str]:
    return _pairs(packet.text(WRITTEN))


def _carried(packet: Packet) -> dict[str, str]:
    return _pairs(packet.text(CARRIED))


def _note_carried(packet: Packet, carried: dict[str, str]) -> None:
    packet.set_value(CARRIED, " ".join(f"{name}={value}" for name, value in carried.items()))


def _kinds(packet: Packet) -> dict[str, str | None]:
    """For each field what parascribe put there, or None if it is not as parascribe left it."""
    marks, kinds = _marks(packet), dict[str, str | None]()
    # digiKam repeats the description in the EXIF field.
    marks.setdefault("exif", marks.get("description", ""))
    for name, key in TEXTS.items():
        kind, _, id = marks.get(name, "").partition(":")
        kinds[name] = kind if id == text_id(packet.text(key)) else None
    return kinds

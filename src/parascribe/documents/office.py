"""What Word and PowerPoint share: parts, their relationships, and DrawingML's pictures."""

import posixpath
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from lxml import etree

from parascribe.core.errors import ParascribeError
from parascribe.documents.base import Context, Crop, Fetch, Slot
from parascribe.documents.package import Element, Package, PackagedDocument
from parascribe.documents.placeholders import is_placeholder

_DECORATIVE = "http://schemas.microsoft.com/office/drawing/2017/decorative"
_DECORATIVE_EXTENSION = "{C183D7F6-B498-43B3-948B-1728B52AA6E4}"
_GRAPHICS = {"chart": "chart", "chartex": "chart", "diagram": "SmartArt"}
_NOT_SHOWN = ("{*}Fallback", "{*}del", "{*}moveFrom")  # copies for old programs; deleted text


@dataclass(frozen=True)
class Relationship:
    kind: str  # "image", "slide", "header"
    target: str
    is_external: bool


@dataclass
class Part:
    package: Package
    name: str
    is_changed: bool = field(default=False, init=False)

    @cached_property
    def root(self) -> Element:
        return self.package.xml(self.name)

    @cached_property
    def relationships(self) -> dict[str, Relationship]:
        folder, name = posixpath.split(self.name)
        if not self.package.member(listing := posixpath.join(folder, "_rels", f"{name}.rels")):
            return {}
        return {
            entry.get("Id", ""): Relationship(
                entry.get("Type", "").rpartition("/")[2],
                entry.get("Target", ""),
                entry.get("TargetMode") == "External",
            )
            for entry in self.package.xml(listing).iter("{*}Relationship")
        }

    def follow(self, relationship: Relationship) -> "Part":
        return Part(self.package, self.package.resolve(self.name, relationship.target))

    def related(self, kind: str) -> list["Part"]:
        found = (entry for entry in self.relationships.values() if entry.kind == kind)
        parts = (self.follow(entry) for entry in found if not entry.is_external)
        return sorted(parts, key=lambda part: (len(part.name), part.name))  # 2 before 10

    def content(self) -> bytes:
        tree = self.root.getroottree()
        return etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True)


class OfficeDocument(PackagedDocument):
    kind: str  # the name of the main part's root element

    def __init__(self, package: Package, fetch: Fetch) -> None:
        super().__init__(package)
        self.fetch = fetch
        self._parts: dict[str, Part] = {}

    @abstractmethod
    def _titled_parts(self, main: Part) -> Iterator[tuple[str, Part]]: ...

    @abstractmethod
    def _pictures(self, part: Part, title: str) -> Iterator[Slot]: ...

    def slots(self) -> list[Slot]:
        mains = Part(self.package, "").related("officeDocument")
        if not mains or local_name(mains[0].root) != self.kind:
            raise ParascribeError(f"{self.package.path}: damaged, or not what its name says")
        slots: list[Slot] = []
        for title, part in self._titled_parts(mains[0]):
            if self._parts.setdefault(part.name, part) is part:
                slots += self._pictures(part, title)
        return slots

    def _changed_parts(self) -> dict[str, bytes]:
        return {name: part.content() for name, part in self._parts.items() if part.is_changed}


Surroundings = Callable[[], tuple[tuple[str, ...], str | None]]  # captions, and a link's text


class Picture(Slot):
    """`holders` are the properties of the picture and then of each group around it."""

    attribute = "descr"

    def __init__(
        self,
        document: OfficeDocument,
        part: Part,
        place: str,
        fill: Element,
        holders: list[Element],
        surroundings: Surroundings,
        known_text: str = "",
    ) -> None:
        self._document, self._part, self._fill, self._holders = document, part, fill, holders
        self._surroundings, self._known_text = surroundings, known_text
        self.place = ", ".join(filter(None, [place, holders[0].get("name")]))
        ids = (
            reference(element, name)
            for name in ("embed", "id", "link")
            for element in fill.iter("{*}blip", "{*}svgBlip", "{*}imagedata")
        )
        found = filter(None, map(part.relationships.get, ids))
        self._sources = {entry.target: entry for entry in found}
        self.image = checksum = next(iter(self._sources), "")
        if self.image and not self._sources[self.image].is_external:
            self.image = part.follow(self._sources[self.image]).name
            # By content, since Office renames its media each time that it saves.
            checksum = str(getattr(part.package.member(self.image), "CRC", ""))
        elif kind := _graphic_kind(fill):
            self.image, checksum = kind, f"{kind} {holders[0].get('name')}"
        self.identity = f"{part.name} {checksum}"
        settled = [text for text in map(self._settled, holders) if text is not None]
        self.is_missing = not settled
        self.text = settled[0] if settled else holders[0].get(self.attribute) or None

    def _settled(self, holder: Element) -> str | None:
        """A person's text, or an empty one for decoration."""
        if any(flag.get("val") in ("1", "true") for flag in holder.iter("{*}decorative")):
            return ""
        # LibreOffice's "Text alternative" is the title.
        texts = (holder.get(name, "") for name in (self.attribute, "title"))
        return next((text for text in texts if not is_placeholder(text, self.image)), None)

    def context(self) -> Context:
        captions, link_text = self._surroundings()
        if any(holder.find("{*}hlinkClick") is not None for holder in self._holders):
            link_text = ""
        known_text = "" if is_placeholder(self._known_text, self.image) else self._known_text
        return Context(tuple(self._sources), captions, link_text, self._crop(), known_text)

    def _crop(self) -> Crop | None:
        if (box := self._fill.find("{*}srcRect")) is None:
            return None
        left, top, right, bottom = (_share(box.get(side, "0")) for side in "ltrb")
        return (left, top, right, bottom) if left or top or right or bottom else None

    def fetch(self, address: str) -> bytes:
        if self._sources[address].is_external:
            return self._document.fetch(address)
        return self._part.package.fetch(self._part.name, address)

    def fill(self, text: str) -> None:
        self._part.is_changed = True
        holder = self._holders[0]
        if text:
            holder.set(self.attribute, text)
            return
        holder.attrib.pop(self.attribute, None)
        if (flag := next(holder.iter("{*}decorative"), None)) is None:
            # Strict and transitional files differ in this namespace.
            drawing = etree.QName(next(self._fill.iter("{*}blip", "{*}graphicData"))).namespace
            if (extensions := holder.find("{*}extLst")) is None:
                extensions = etree.SubElement(holder, f"{{{drawing}}}extLst", nsmap={"a": drawing})
            extension = etree.SubElement(extensions, f"{{{drawing}}}ext", uri=_DECORATIVE_EXTENSION)
            flag = etree.SubElement(
                extension, f"{{{_DECORATIVE}}}decorative", nsmap={"adec": _DECORATIVE}
            )
        flag.set("val", "1")


def picture_fills(root: Element) -> Iterator[tuple[Element, Element]]:
    """Each picture, chart, SmartArt or textless shape filled with a picture, and what fills it."""
    for shape in root.iter("{*}pic", "{*}sp", "{*}wsp", "{*}graphicData"):
        if _graphic_kind(shape):
            yield next(shape.iterancestors("{*}graphicFrame"), shape), shape
            continue
        if local_name(shape) == "pic":
            fill = next(reversed(shape.findall(".//{*}blipFill")), None)  # a Mac puts a PDF first
        else:
            fill = shape.find("{*}spPr/{*}blipFill")
        if fill is not None and fill.find("{*}blip") is not None and not text_of(shape):
            yield shape, fill


def _graphic_kind(element: Element) -> str | None:
    return _GRAPHICS.get(element.get("uri", "").rpartition("/")[2])


def is_shown(element: Element) -> bool:
    return next(element.iterancestors(*_NOT_SHOWN), None) is None


def properties(shape: Element) -> Element | None:
    """The element that holds a shape's or a group's name and alt text."""
    own = shape.find("{*}cNvPr")
    return shape[0].find("{*}cNvPr") if own is None and len(shape) else own


def text_of(element: Element) -> str:
    pieces = (
        piece.text or "" if local_name(piece) == "t" else " "
        for piece in element.iter("{*}t", "{*}p", "{*}br", "{*}tab")
        if is_shown(piece)
    )
    return " ".join("".join(pieces).split())


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def reference(element: Element, name: str) -> str:
    """The value of r:embed, r:id and so on."""
    return next((str(v) for k, v in element.items() if k.endswith(f"relationships}}{name}")), "")


def _share(value: str) -> float:
    try:
        share = float(value[:-1]) / 100 if value.endswith("%") else int(value) / 100_000
    except ValueError:
        return 0
    return share if 0 < share < 1 else 0

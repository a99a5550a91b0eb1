"""Reading and changing properties of an XMP packet, and leaving the rest of it as it is."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
XML = "http://www.w3.org/XML/1998/namespace"
NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "parascribe": "urn:parascribe:xmp:1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
}
EMPTY = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\n<rdf:RDF xmlns:rdf="{RDF}">\n</rdf:RDF>\n</x:xmpmeta>'
    '<?xpacket end="w"?>'
).encode()
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DEEPEST = 100  # minidom recurses, and real packets nest about ten deep
# An attribute's tabs and line breaks are read as spaces unless written as references, which
# minidom does only from Python 3.13. Characters that XML cannot hold stand in for them meanwhile.
_STAND_INS = str.maketrans("\t\n\r", "\x01\x02\x03")
_REFERENCES = str.maketrans({"\x01": "&#9;", "\x02": "&#10;", "\x03": "&#13;", "\r": "&#13;"})

Node = minidom.Element | minidom.Attr  # a property may be written as either


class Property(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, qualified: str) -> "Property":
        prefix, name = qualified.split(":")
        return cls(NAMESPACES[prefix], name)


def writable(text: str) -> str:
    return _NOT_IN_XML.sub("", text).strip()


class Packet:
    """Raises ValueError for anything that is not XMP."""

    def __init__(self, content: bytes = b"") -> None:
        try:
            self.document = minidom.parseString(content.rstrip(b"\0") if content.strip() else EMPTY)
        except (ExpatError, LookupError) as error:
            raise ValueError(f"not valid XML: {error}") from error
        level: list[minidom.Node] = [self.document]
        for _ in range(_DEEPEST):
            if not (level := [child for node in level for child in node.childNodes]):
                break
        if level:
            raise ValueError("nested too deeply for an XMP file")
        roots = self.document.getElementsByTagNameNS(RDF, "RDF")
        if not roots or self.document.doctype:
            raise ValueError("not an XMP file")
        self.root, self.changed = roots[0], set[Property]()
        subjects = [node for node in _elements(self.root) if _name(node) == (RDF, "Description")]
        self._about = subjects[0].getAttributeNS(RDF, "about") if subjects else ""
        self._nodes: dict[Property, list[tuple[minidom.Element, Node]]] = {}
        for subject in subjects:
            for node in _values(subject):
                self._nodes.setdefault(_name(node), []).append((subject, node))

    def properties(self) -> list[Property]:
        return list(self._nodes)

    def items(self, key: Property) -> list[str]:
        """Every text in a property, however the packet spells it out."""
        return [text for _, node in self._nodes.get(key, []) for text in _leaves(node)]

    def text(self, key: Property) -> str:
        """A simple value, or the text in the default language, or else in the first."""
        default = (_text(item) for item in self._list(key) if _is_default(item))
        return next(filter(None, [*default, *self.items(key)]), "")

    def set_text(self, key: Property, text: str) -> None:
        """Set a text in the default language. Its translations stay."""
        # A language that only repeats the default would contradict the new text.
        repeats = {"", self.text(key), *(_text(i) for i in self._list(key) if _is_default(i))}
        translations = [item for item in self._list(key) if _text(item) not in repeats]
        self.remove(key)
        if text or translations:
            languages = self._element(self._add(key), "Alt")
            self._element(languages, "li", text).setAttributeNS(XML, "xml:lang", "x-default")
            for translation in translations:
                _declare_prefixes(languages.appendChild(translation))

    def set_items(self, key: Property, items: Iterable[str], kind: str = "Bag") -> None:
        if (items := list(filter(None, map(writable, items)))) != self.items(key):
            self.remove(key)
            if items:
                array = self._element(self._add(key), kind)
                for item in items:
                    self._element(array, "li", item)

    def set_value(self, key: Property, value: str) -> None:
        if (value := writable(value)) != self.text(key):
            self.remove(key)
            if value:
                self._add(key).appendChild(self.document.createTextNode(value))

    def copy(self, key: Property, source: "Packet") -> None:
        self.remove(key)
        for _, node in source._nodes.get(key, [])[:1]:
            if isinstance(node, minidom.Attr):
                self._add(key, node.prefix).appendChild(self.document.createTextNode(node.value))
            else:
                self._attach(key, self.document.importNode(node, True))

    def remove(self, key: Property) -> None:
        self.changed.add(key)
        for subject, node in self._nodes.pop(key, []):
            if isinstance(node, minidom.Attr):
                subject.removeAttributeNode(node)
            else:
                subject.removeChild(node)
            if not subject.childNodes and not _values(subject):  # what an earlier run added
                if (gap := subject.nextSibling) and gap.nodeValue == "\n":
                    self.root.removeChild(gap)
                self.root.removeChild(subject)

    def content(self) -> bytes:
        for element in self.document.getElementsByTagName("*"):
            for name, value in element.attributes.items():
                element.setAttribute(name, value.translate(_STAND_INS))
        text = "\n".join(node.toxml() for node in self.document.childNodes)
        return text.translate(_REFERENCES).encode() + b"\n"

    def _list(self, key: Property) -> list[minidom.Element]:
        fields = (n for _, n in self._nodes.get(key, []) if isinstance(n, minidom.Element))
        return [item for field in fields for item in field.getElementsByTagNameNS(RDF, "li")]

    def _add(self, key: Property, prefix: str | None = None) -> minidom.Element:
        prefix = prefix or next(p for p, uri in NAMESPACES.items() if uri == key.namespace)
        return self._attach(key, self.document.createElementNS(key[0], f"{prefix}:{key.name}"))

    def _attach(self, key: Property, field: minidom.Element) -> minidom.Element:
        # Its own rdf:Description, so that its prefixes cannot clash with the file's.
        subject = self._element(self.root, "Description")
        subject.setAttributeNS(RDF, "rdf:about", self._about)
        if self.root.prefix != "rdf":
            subject.setAttributeNS(XMLNS_NAMESPACE, "xmlns:rdf", RDF)
        _declare_prefixes(subject.appendChild(field))
        if field.prefix not in (None, "rdf"):  # where other programs declare theirs
            field.removeAttribute(name := f"xmlns:{field.prefix}")
            subject.setAttributeNS(XMLNS_NAMESPACE, name, key.namespace)
        self.root.appendChild(self.document.createTextNode("\n"))
        self._nodes[key] = [(subject, field)]
        return field

    def _element(self, parent: minidom.Element, name: str, text: str = "") -> minidom.Element:
        element = parent.appendChild(self.document.createElementNS(RDF, f"rdf:{name}"))
        if text:
            element.appendChild(self.document.createTextNode(writable(text)))
        return element


def _declare_prefixes(moved: minidom.Element) -> None:
    """An element that moves leaves behind the declarations of its former parents."""
    for element in (moved, *moved.getElementsByTagName("*")):
        for node in (element, *element.attributes.values()):
            if node.namespaceURI not in (None, XML, XMLNS_NAMESPACE) and (
                (node.prefix, node.namespaceURI) != ("rdf", RDF)
            ):
                name = f"xmlns:{node.prefix}" if node.prefix else "xmlns"
                element.setAttributeNS(XMLNS_NAMESPACE, name, node.namespaceURI or "")


def _name(node: Node) -> Property:
    return Property(node.namespaceURI or "", node.localName or "")


def _is_default(item: minidom.Element) -> bool:
    return item.getAttribute("xml:lang") in ("", "x-default")


def _elements(parent: minidom.Element) -> list[minidom.Element]:
    return [node for node in parent.childNodes if isinstance(node, minidom.Element)]


def _values(element: minidom.Element) -> list[Node]:
    """Its child elements, and those attributes that are more than syntax."""
    syntax = (None, RDF, XML, XMLNS_NAMESPACE)
    attributes = [a for a in element.attributes.values() if a.namespaceURI not in syntax]
    return [*attributes, *_elements(element)]


def _leaves(node: Node) -> Iterator[str]:
    if isinstance(node, minidom.Attr):
        yield from filter(None, [node.value.strip()])
    elif values := _values(node):
        for value in values:
            yield from _leaves(value)
    elif text := _text(node):
        yield text


def _text(element: minidom.Element) -> str:
    parts = (
        _text(n)
        if isinstance(n, minidom.Element)
        else n.data
        if isinstance(n, minidom.Text)
        else ""
        for n in element.childNodes
    )
    return "".join(parts).strip()

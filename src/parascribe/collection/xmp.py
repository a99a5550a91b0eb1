"""Putting a description into an XMP packet, and leaving the rest of the packet as it is."""

import re
from collections.abc import Iterator
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
XML = "http://www.w3.org/XML/1998/namespace"
DC = "http://purl.org/dc/elements/1.1/"
IPTC = "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
FIELDS = (
    (DC, "dc", "description"),
    (IPTC, "Iptc4xmpCore", "AltTextAccessibility"),
    (IPTC, "Iptc4xmpCore", "ExtDescrAccessibility"),
)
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


class Packet:
    """Raises ValueError for anything that is not XMP."""

    def __init__(self, content: bytes) -> None:
        try:
            self.document = minidom.parseString(content.rstrip(b"\0") if content.strip() else EMPTY)
        except (ExpatError, LookupError) as error:
            raise ValueError(f"not valid XML: {error}") from error
        level: list[minidom.Node] = [self.document]
        for _ in range(_DEEPEST):
            level = [child for node in level for child in node.childNodes]
        if level:
            raise ValueError("nested too deeply for an XMP file")
        roots = self.document.getElementsByTagNameNS(RDF, "RDF")
        if not roots or self.document.doctype:
            raise ValueError("not an XMP file")
        self.root = roots[0]
        self.subjects = list(_children(self.root, RDF, "Description"))

    def is_full(self) -> bool:
        return all(self._has_text(namespace, name) for namespace, _, name in FIELDS)

    def fill(self, paragraph: str, alt_text: str, overwrite: bool) -> None:
        for (namespace, prefix, name), text in zip(
            FIELDS, (paragraph, alt_text, paragraph), strict=True
        ):
            if overwrite or not self._has_text(namespace, name):
                self._set(namespace, prefix, name, _NOT_IN_XML.sub("", text))

    def content(self) -> bytes:
        for element in self.document.getElementsByTagName("*"):
            for name, value in element.attributes.items():
                element.setAttribute(name, value.translate(_STAND_INS))
        text = "\n".join(node.toxml() for node in self.document.childNodes)
        return text.translate(_REFERENCES).encode() + b"\n"

    def _has_text(self, namespace: str, name: str) -> bool:
        return any(
            subject.getAttributeNS(namespace, name).strip()
            or any(map(_text, _children(subject, namespace, name)))
            for subject in self.subjects
        )

    def _set(self, namespace: str, prefix: str, name: str, text: str) -> None:
        translations = []
        for subject in self.subjects:
            if subject.hasAttributeNS(namespace, name):
                subject.removeAttributeNS(namespace, name)
            for field in list(_children(subject, namespace, name)):
                items = field.getElementsByTagNameNS(RDF, "li")
                default = {
                    _text(i) for i in items if i.getAttribute("xml:lang") in ("", "x-default")
                }
                # A language that only repeats the default would contradict the new text.
                translations += [item for item in items if _text(item) not in {"", *default}]
                subject.removeChild(field)
        # Its own rdf:Description, so that its prefixes cannot clash with the file's.
        about = self.subjects[0].getAttributeNS(RDF, "about") if self.subjects else ""
        subject = self._element(self.root, RDF, "rdf:Description")
        for key, value in {
            "rdf:about": about,
            "xmlns:rdf": RDF,
            f"xmlns:{prefix}": namespace,
        }.items():
            subject.setAttribute(key, value)
        languages = self._element(
            self._element(subject, namespace, f"{prefix}:{name}"), RDF, "rdf:Alt"
        )
        item = self._element(languages, RDF, "rdf:li")
        item.setAttributeNS(XML, "xml:lang", "x-default")
        item.appendChild(self.document.createTextNode(text))
        for translation in translations:
            _declare_prefixes(languages.appendChild(translation))
        self.root.appendChild(self.document.createTextNode("\n"))
        for old in self.subjects:  # what an earlier run added, now emptied
            plain = all(key.startswith(("xmlns", "rdf:about")) for key in old.attributes.keys())  # noqa: SIM118
            if plain and not old.childNodes and old.parentNode:
                self.root.removeChild(old)

    def _element(self, parent: minidom.Element, namespace: str, name: str) -> minidom.Element:
        return parent.appendChild(self.document.createElementNS(namespace, name))


def _declare_prefixes(moved: minidom.Element) -> None:
    """An element that moves leaves behind the declarations of its former parents."""
    for element in (moved, *moved.getElementsByTagName("*")):
        for node in (element, *element.attributes.values()):
            if node.namespaceURI not in (None, XML, XMLNS_NAMESPACE) and (
                (node.prefix, node.namespaceURI) != ("rdf", RDF)
            ):
                name = f"xmlns:{node.prefix}" if node.prefix else "xmlns"
                element.setAttributeNS(XMLNS_NAMESPACE, name, node.namespaceURI or "")


def _children(parent: minidom.Element, namespace: str, name: str) -> Iterator[minidom.Element]:
    for node in parent.childNodes:
        if isinstance(node, minidom.Element) and (node.namespaceURI, node.localName) == (
            namespace,
            name,
        ):
            yield node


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

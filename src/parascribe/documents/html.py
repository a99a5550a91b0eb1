"""Web pages.

A parser that follows the standard does not say where in the file an element was. So whatever looks
like a picture is numbered in a copy, the copy is parsed, and the numbers that come out on elements
are the real pictures: not those in comments, scripts or attributes. Edits are spliced into the
original, of which nothing else changes.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from html import unescape
from typing import BinaryIO
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from parascribe.core.errors import ParascribeError
from parascribe.documents import surroundings
from parascribe.documents.addresses import is_data
from parascribe.documents.base import Context, Document, Fetch, Slot, Unavailable
from parascribe.documents.placeholders import is_placeholder
from parascribe.documents.templates import FILLER, masked

MARK = "data-parascribe"
Edit = tuple[int, int, str]  # the start and end of a span, and what replaces it

_MOST_ATTRIBUTES = 200  # or each of many unclosed tags would be read to the end of the page
_START = re.compile(r"<(?:img|input|area)(?=[\s/>])", re.IGNORECASE | re.ASCII)
_ROLE = re.compile(r"""role\s*+=\s*+["']?img\b""")
_NAME = re.compile(r"<[a-zA-Z][\w:-]*+")
_ATTRIBUTE = r"""([^\s/><][^\s/>=<]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s><]*+))?+"""
ATTRIBUTE = re.compile(rf"[\s/]*+{_ATTRIBUTE}", re.ASCII)
_QUOTED_ATTRIBUTE = re.compile(rf"(?:\n[ \t>]*+|[\s/])*+{_ATTRIBUTE}", re.ASCII)  # after "> "
_BOUND = re.compile(
    r"[:\[.](?:alt|aria-label(?:ledby)?)\]?$|^(?:v-bind|x-bind|ng-attr-alt|th:attr)$|[{\ue002\ue003]"
)
_MARKS = re.compile(rf' {MARK}="\d+"')
_CHARSET = re.compile(rb"""(?:<meta[^>]+charset|<\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.I)
_TEMPLATE_ELEMENT = re.compile("<(/?)template")  # the parser keeps its content out of the tree
_PICTURES = 'img, area[href], input[type="image" i], [role="img"]'
_LABELS = ("aria-label", "aria-labelledby")
_LEFT_ALONE = f"pre [{MARK}], code [{MARK}]"
_HIDDEN = f'[{MARK}][aria-hidden="true" i], [aria-hidden="true" i] [{MARK}]'
# Besides HTML's own: what template engines, Markdown and tables would act on.
_UNSAFE = re.compile(r"""[<>"'{}`$@\\|\[\]*]|%(?![ .,]|$)|&""")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


class HtmlPage(Document):
    def __init__(self, name: str, content: bytes, fetch: Fetch) -> None:
        self.fetch = fetch
        self.edits: list[Edit] = []
        self.encoding, self.is_unicode = self._encoding(content)
        try:
            self.source = content.decode(self.encoding, "surrogateescape")
        except UnicodeError as error:
            raise ParascribeError(f"{name}: damaged {self.encoding.upper()} text") from error
        if "\0" in self.source[:1000]:
            raise ParascribeError(f"{name}: not text, or UTF-16 without a byte-order mark")

    def _encoding(self, content: bytes) -> tuple[str, bool]:
        """One that gives every byte back, and whether readers will take the page for Unicode."""
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            if content.startswith("\ufeff".encode(encoding)):
                return encoding, True
        if declared := _CHARSET.search(content, 0, 4096):
            with suppress(LookupError, UnicodeError):
                encoding = codecs.lookup(declared[1].decode()).name
                if encoding == "utf-8":
                    return encoding, True
                text = content.decode(encoding, "surrogateescape")
                if (
                    declared[1].decode() in text
                    and text.encode(encoding, "surrogateescape") == content
                ):
                    return encoding, False
        return "utf-8", False

    @cached_property
    def text(self) -> str:
        """The source with everything that is to be left alone masked, and every offset kept."""
        return masked(self.source)

    def may_lack_text(self) -> bool:
        for position, name in _tags(self.source).items():
            values = {key: _value(found) for key, found in self.attributes(position).items()}
            if name == "input" and values.get("type", "").lower() != "image":
                continue
            if values.get("aria-hidden") == "true" or values.get("aria-label", "")[:1].isalnum():
                continue
            alt = values.get("alt")
            if alt is None or (
                alt and is_placeholder(unescape(alt), unescape(values.get("src", "")))
            ):
                return True
        return False

    def attributes(self, position: int, text: str | None = None) -> dict[str, re.Match[str]]:
        """Those of the tag whose name ends at `position`."""
        text = self.source if text is None else text
        pattern = _QUOTED_ATTRIBUTE if self._is_in_quotation(position) else ATTRIBUTE
        found: dict[str, re.Match[str]] = {}
        for _ in range(_MOST_ATTRIBUTES):
            if not (attribute := pattern.match(text, position)):
                break
            found.setdefault(attribute[1].lower(), attribute)
            position = attribute.end()
        return found

    def _is_in_quotation(self, position: int) -> bool:
        return False

    def _marks(self) -> Iterator[Edit]:
        for position in _tags(self.text):
            yield position, position, f' {MARK}="{position}"'

    def _as_html(self, marked: str) -> str:
        return marked

    def _slot(self, node: LexborNode, position: int) -> "Tag":
        kind = Tag if node.tag in ("img", "area", "input") else AriaImage
        return kind(self, node, position)

    def slots(self) -> list[Slot]:
        html = self._as_html(spliced(self.text, list(self._marks())))
        html = _TEMPLATE_ELEMENT.sub(r"<\1x-template", html)
        self.tree = LexborHTMLParser(html.encode(errors="replace"))
        left_alone = {node.mem_id for node in self.tree.css(_LEFT_ALONE)}
        hidden = {node.mem_id for node in self.tree.css(_HIDDEN)}
        nodes = {
            int(mark): node
            for node in self.tree.css(_PICTURES)
            if (mark := node.attrs.get(MARK) or "").isdecimal() and node.mem_id not in left_alone
        }
        slots: list[Slot] = []
        line, before = 1, 0
        line_end = "\n" if "\n" in self.source else "\r"
        for position in sorted(nodes):
            slot = self._slot(nodes[position], position)
            line, before = line + self.source.count(line_end, before, position), position
            slot.place = f"line {line}"
            if slot.node.mem_id in hidden:
                slot.text, slot.is_missing = "", False
            slots.append(slot)
        return slots

    @cached_property
    def base(self) -> str:
        base = self.tree.css_first("base[href]")
        return (base.attributes["href"] or "") if base else ""

    def encodable(self, text: str) -> str:
        return text if self.is_unicode else text.encode("ascii", "xmlcharrefreplace").decode()

    def content(self) -> bytes:
        return spliced(self.source, self.edits).encode(self.encoding, "surrogateescape")

    def write(self, file: BinaryIO) -> None:
        file.write(self.content())


class Tag(Slot):
    """An img, an image map's area, or an input of type image."""

    def __init__(self, page: HtmlPage, node: LexborNode, position: int) -> None:
        self.page, self.node, self.position = page, node, position
        values = {name: value or "" for name, value in node.attributes.items()}
        source = values.get("src") or values.get("srcset") or values.get("href", "")
        shown = next(filter(None, map(values.get, surroundings.LAZY_SOURCES)), source).strip()
        self.identity = FILLER.sub("{{…}}", shown)
        self.image = _for_people(shown)
        self.can_be_decorative = node.tag == "img"
        self.text = values.get("alt")
        if {"presentation", "none"} & set(values.get("role", "").lower().split()):
            self.text = ""
        self.is_missing = (
            (self.text is None or (self.text != "" and is_placeholder(self.text, source)))
            and not FILLER.search(self.text or "")
            and not any(values.get(name, "").strip() for name in _LABELS)
            and not any(map(_BOUND.search, values))  # a template or script may supply it
        )

    def context(self) -> Context:
        return surroundings.context(self.node)

    def fetch(self, address: str) -> bytes:
        if FILLER.search(address + self.page.base):
            raise Unavailable("the picture's address is made by a template")
        if (base := self.page.base) and not is_data(address):
            with suppress(ValueError):  # urljoin would drop a relative base's leading "../"
                is_absolute = re.match(r"/|\w+:", base) or re.match(r"/|\w+:", address)
                folder = base[: base.rfind("/") + 1]
                address = urljoin(base, address) if is_absolute else folder + address
        return self.page.fetch(address)

    def fill(self, text: str) -> None:
        self._set("alt", text)

    def _set(self, name: str, text: str) -> None:
        value = self.page.encodable(_UNSAFE.sub(entity, text))
        attributes = self.page.attributes(self.position, self.page.text)
        if (old := attributes.get(name)) is None:
            # Not after an attribute that ends in "=", which would take this one for its value.
            whole = (found.end() for found in attributes.values() if found[2] != "")
            end = max(whole, default=self.position)
            edit = end, end, f' {name}="{value}"'
        elif old[2] is None:
            edit = old.end(), old.end(), f'="{value}"'
        elif old[2].startswith(("'", '"')):
            edit = old.start(2) + 1, old.end(2) - 1, value
        else:
            edit = *old.span(2), f'"{value}"'
        self.page.edits.append(edit)


class AriaImage(Tag):
    """Any other element with role="img": an inline SVG, or a box with a CSS background."""

    def __init__(self, page: HtmlPage, node: LexborNode, position: int) -> None:
        super().__init__(page, node, position)
        values = {name: (value or "").strip() for name, value in node.attributes.items()}
        background = surroundings.background(node)
        self.image = _for_people(background) or f"<{node.tag}>"
        own = (values.get(name, "") for name in ("id", "class"))
        self.identity = " ".join([*own, background, _MARKS.sub("", node.inner_html or "")])
        self.can_be_decorative = True
        titles = [child.text().strip() for child in node.iter() if child.tag == "title"]
        self.text = values.get("aria-label") or values.get("title") or "".join(titles) or None
        self.is_missing = not (
            self.text or values.get("aria-labelledby") or any(map(_BOUND.search, values))
        )

    def fill(self, text: str) -> None:
        self._set(*(("aria-label", text) if text else ("aria-hidden", "true")))


def _tags(text: str) -> dict[int, str]:
    """Where the name of each tag that may be a picture ends, and that name."""
    starts, searched = list(_START.finditer(text)), 0
    for role in _ROLE.finditer(text):
        if (opening := text.rfind("<", searched, role.start())) >= 0:
            starts += filter(None, [_NAME.match(text, opening)])
        searched = role.end()
    return {start.end(): start[0][1:].lower() for start in starts}


def _for_people(address: str) -> str:
    return (
        address[:100].partition(",")[0] + ",…" if is_data(address) else FILLER.sub("{{…}}", address)
    )


def entity(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or f"&#{ord(found[0])};"


def _value(attribute: re.Match[str]) -> str:
    value = attribute[2] or ""
    return value[1:-1] if value.startswith(("'", '"')) else value


def spliced(text: str, edits: list[Edit]) -> str:
    pieces, done = list[str](), 0
    for start, end, replacement in sorted(edits):
        pieces += text[done:start], replacement
        done = end
    return "".join(pieces) + text[done:]

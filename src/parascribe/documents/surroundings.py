"""What a page says around a picture: its other addresses, its link and its captions."""

import re
from collections.abc import Iterator
from itertools import islice

from selectolax.lexbor import LexborNode

from parascribe.documents.base import Context
from parascribe.documents.placeholders import is_placeholder
from parascribe.documents.templates import SILENT

LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original")  # src is then only a stand-in
_CANDIDATE = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+(?!\S)|\s+([\d.]*)[^,]*|$)")
_BACKGROUND = re.compile(r"""background[^;(]{0,100}+(?<=url)\(\s*+["']?([^"')]++)""", re.IGNORECASE)
_MOST_NODES = 200  # of a link or caption; an unclosed one may hold the whole page
_MOST_LEVELS = 3  # of wrappers between a picture and its caption


def context(node: LexborNode) -> Context:
    ancestors = list(_ancestors(node))
    link_text = None
    if node.tag in ("area", "input"):
        link_text = ""
    elif link := next(filter(_is_control, ancestors), None):
        link_text = _name(link, node)
    captions = [link_text or "", *_neighbours(node)]
    if figure := next((above for above in ancestors if above.tag == "figure"), None):
        captions += [_text(child) for child in figure.iter() if child.tag == "figcaption"]
    picture = next((above for above in ancestors[:2] if above.tag == "picture"), None)
    variants = [node, *(picture.css("source") if picture else [])]
    addresses = dict.fromkeys(address for variant in variants for address in _addresses(variant))
    languages = (own.attrs.get(name) for own in (node, *ancestors) for name in ("lang", "xml:lang"))
    return Context(
        tuple(filter(None, addresses)),
        tuple(filter(None, captions)),
        link_text,
        language=next(filter(None, languages), ""),
    )


def background(node: LexborNode) -> str:
    """The address in its own style attribute. Style sheets are not read."""
    found = _BACKGROUND.search(node.attrs.get("style") or "")
    return found[1].strip() if found else ""


def _addresses(node: LexborNode) -> Iterator[str]:
    values = {name: (value or "").strip() for name, value in node.attributes.items()}
    yield from (values.get(name, "") for name in LAZY_SOURCES)
    for name in ("data-srcset", "srcset"):
        candidates = _CANDIDATE.findall(values.get(name, ""))
        candidates.sort(key=lambda found: -int(found[1].partition(".")[0][:9] or 1))
        yield from (address for address, _ in candidates)
    yield values.get("src") or background(node)


def _ancestors(node: LexborNode) -> Iterator[LexborNode]:
    while (parent := node.parent) is not None and parent.is_element_node:
        yield (node := parent)


def _is_control(node: LexborNode) -> bool:
    values = node.attributes
    is_link = node.tag == "a" and any("href" in name for name in values)
    return is_link or node.tag in ("button", "summary") or values.get("role") in ("link", "button")


def _name(link: LexborNode, picture: LexborNode) -> str:
    """What a screen reader would call the link without this picture."""
    labels = [link.attributes.get(name) for name in ("aria-label", "aria-labelledby", "title")]
    for node in islice(link.traverse(), _MOST_NODES):
        if node.tag == "img" and node.mem_id != picture.mem_id:
            alt, source = (node.attributes.get(name) or "" for name in ("alt", "src"))
            labels.append("" if is_placeholder(alt, source) else alt)
    return _text(link) or " ".join(filter(None, labels)).strip()


def _text(node: LexborNode) -> str:
    nodes = [node] if node.is_text_node else islice(node.traverse(include_text=True), _MOST_NODES)
    text = " ".join(
        inner.text_content or ""
        for inner in nodes
        if inner.is_text_node and inner.parent and inner.parent.tag not in ("script", "style")
    )
    return " ".join(text.replace(SILENT, "").split())


def _neighbours(node: LexborNode) -> Iterator[str]:
    """The text just before and just after the picture, or the element that wraps it."""
    for wrapper in (node, *islice(_ancestors(node), _MOST_LEVELS)):
        if wrapper.tag == "body":
            return
        if any(texts := [_nearest(wrapper, "prev"), _nearest(wrapper, "next")]):
            yield from texts
            return


def _nearest(node: LexborNode, direction: str) -> str:
    for _ in range(4):  # past white space and line breaks
        if (node := getattr(node, direction)) is None or node.tag == "img":
            break
        if text := _text(node):
            return text
    return ""

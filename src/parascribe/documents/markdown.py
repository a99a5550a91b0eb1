"""Markdown: a marked copy is rendered as GitHub would render it, and then read as a web page."""

import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from cmarkgfm.cmark import Options, markdown_to_html_with_extensions
from selectolax.lexbor import LexborNode

from parascribe.documents.base import Fetch
from parascribe.documents.html import MARK, Edit, HtmlPage, Tag, entity
from parascribe.documents.placeholders import is_placeholder
from parascribe.documents.templates import FENCE, FILLER, OUTPUT, SILENT, masked, rule

_OPENING = re.compile(r"!\[(?!\^)")
_LABEL = re.compile(r"!\[((?:[^\[\]\\]|\\.|\[[^\[\]]*+\])*+)\]", re.DOTALL)
_DESTINATION = re.compile(r"\(\s*+<?([^\s>]{0,1000})")
_MARKED = re.compile(r"\ue000(\d+)\ue001(<img)?")
_FRONT_MATTER = re.compile(
    r"\A\ufeff?(---|\+\+\+)[ \t]*\r?\n(?=\s*+(?:#.*\s+)*+[\w\"'-][^\n:=]*+[:=])"
    r"(?s:.*?)\n(?:\1|\.\.\.)[ \t]*\r?$",
    re.MULTILINE,
)
# MkDocs indents the content of notes and tabs, as a list's is indented. It is not code.
_ADMONITION = re.compile(r"""\n([ \t]*+)(?:(?:!!!|\?\?\?\+?) ?\w|===[+!]* ["'])""")
_MARKDOWN_INSIDE = re.compile(r"""( markdown(?:=["']?\w+["']?)?(?: [^<>\n]*+)?>)\s*""")
_ATTRIBUTE_LIST = re.compile(r"\{[^{}]*\}")  # of pandoc, kramdown and Quarto
_SETTLED = re.compile(r"""alt=|aria-label|aria-hidden=["']?true|role=["']?(?:presentation|none)""")
_JSX = (rule(r"\{/\*", r"\*/\}", SILENT), *[rule(r"\{", r"\}", OUTPUT, FENCE)] * 3)
_UNSAFE = re.compile(r"""[<>{}`$@|~^]|%(?![ .,]|$)|&(?! )""")
_ESCAPABLE = re.compile(r"[\\\[\]*_]")


class MarkdownPage(HtmlPage):
    def __init__(self, name: str, content: bytes, fetch: Fetch) -> None:
        super().__init__(name, content, fetch)
        self.is_mdx = name.lower().endswith(".mdx")

    def _encoding(self, content: bytes) -> tuple[str, bool]:
        encoding, has_mark = super()._encoding(content[:3])
        return encoding, has_mark or content.decode(errors="ignore").encode() == content

    @cached_property
    def text(self) -> str:
        text = masked(masked(self.source, [(_FRONT_MATTER, "\n")]))
        return masked(text, _JSX) if self.is_mdx else text

    def may_lack_text(self) -> bool:
        for opening in _OPENING.finditer(self.source):
            if not (label := _LABEL.match(self.source, opening.start())):
                continue
            destination = _DESTINATION.match(self.source, label.end())
            address = destination[1].partition(")")[0] if destination else ""
            # Only the parser knows a reference's address, or what is left of markup.
            if not address or "(" in address or re.search(r"[\\&*<]|\.\w{3,4}$", label[1]):
                return True
            if is_placeholder(label[1], address):
                return True
        return super().may_lack_text()

    def _is_in_quotation(self, position: int) -> bool:
        line = self.source[max(position - 1000, 0) : position].rpartition("\n")[2]
        return line.lstrip().startswith(">")

    def _marks(self) -> Iterator[Edit]:
        yield from super()._marks()
        for opening in _OPENING.finditer(self.text):
            before = self.text[max((start := opening.start()) - 20, 0) : start]
            if (len(before) - len(before.rstrip("\\"))) % 2 == 0:
                yield start, start, f"\ue000{start}\ue001"

    def _as_html(self, marked: str) -> str:
        marked = "\n" + marked.removeprefix("\ufeff").encode(errors="replace").decode()
        marked = _MARKDOWN_INSIDE.sub("\\1\n\n", _ADMONITION.sub("\n\\1-   ", marked))
        if self.is_mdx:  # it has no indented code, and Markdown goes on inside its elements
            marked = re.sub(r"(?<=>)[ \t\r]*\n", "\n\n", re.sub(r"\n[ \t]+", "\n", marked))
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES  # "unsafe" keeps HTML
        html = markdown_to_html_with_extensions(marked.replace("\0", " "), options, ["table"])
        return _MARKED.sub(lambda found: f'<img {MARK}="{found[1]}"' if found[2] else "", html)

    def _slot(self, node: LexborNode, position: int) -> Tag:
        if self.text.startswith("![", position):
            return Brackets(self, node, position)
        return super()._slot(node, position)


class Brackets(Tag):
    """A picture in Markdown's own syntax, which has no way to say that it is decorative."""

    def __init__(self, page: HtmlPage, node: LexborNode, position: int) -> None:
        super().__init__(page, node, position)
        self.can_be_decorative = False
        self.image = FILLER.sub("{{…}}", unquote(self.image))  # the renderer encoded it
        self.label = _LABEL.match(page.text, position)
        after = node.next.text_content if node.next and node.next.is_text_node else ""
        attributes = _ATTRIBUTE_LIST.match(after or "")
        self.text = self.text or None
        if not self.label or (attributes and _SETTLED.search(attributes[0])):
            self.is_missing = False
        elif self.text is None:
            self.is_missing = True

    def fetch(self, address: str) -> bytes:
        return super().fetch(decoded if FILLER.search(decoded := unquote(address)) else address)

    def fill(self, text: str) -> None:
        assert self.label
        text = self.page.encodable(_UNSAFE.sub(entity, _ESCAPABLE.sub(r"\\\g<0>", text)))
        start, end = self.label.span(1)
        after = self.page.text[end + 1 : end + 3]
        if after == "[]":  # the old text is also the name of a reference, and must stay that
            self.page.edits.append((start, end + 2, f"{text}][{self.label[1]}"))
        elif not after.startswith(("(", "[")):
            self.page.edits.append((start, start, f"{text}]["))
        else:
            self.page.edits.append((start, end, text))

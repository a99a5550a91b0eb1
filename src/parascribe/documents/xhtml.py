"""XHTML, where it differs from HTML: any element may close itself, and CDATA is text."""

import re
from functools import cached_property

from parascribe.documents.html import HtmlPage
from parascribe.documents.templates import SILENT, masked, rule

_CDATA = rule(r"<!\[CDATA\[", r"\]\]>", SILENT)
_SELF_CLOSED = re.compile(r"<(?!br\b)([\w:-]++)[^<>]*+(?<=/)>")


class XhtmlPage(HtmlPage):
    @cached_property
    def text(self) -> str:
        return masked(masked(self.source, [_CDATA]))

    def _as_html(self, marked: str) -> str:
        return _SELF_CLOSED.sub(r"\g<0></\1>", marked)

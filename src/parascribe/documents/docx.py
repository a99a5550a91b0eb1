"""Word documents: the body with its tables and text boxes, headers, footers and notes."""

from collections.abc import Iterator
from functools import partial

from parascribe.documents.base import Slot
from parascribe.documents.office import (
    OfficeDocument,
    Part,
    Picture,
    is_shown,
    local_name,
    picture_fills,
    properties,
    text_of,
)
from parascribe.documents.package import Element

_SHAPES = ("{*}pic", "{*}wsp", "{*}shape", "{*}graphicData", "{*}graphicFrame")


class VmlPicture(Picture):
    """In a document that began as a .doc, or in compatibility mode."""

    attribute = "alt"
    can_be_decorative = False


class WordDocument(OfficeDocument):
    kind = "document"

    def _titled_parts(self, main: Part) -> Iterator[tuple[str, Part]]:
        yield "", main
        for kind in ("header", "footer", "footnotes", "endnotes", "comments"):
            parts = main.related(kind)
            for number, part in enumerate(parts, 1):
                yield f"{kind} {number}" if len(parts) > 1 else kind, part

    def _pictures(self, part: Part, title: str) -> Iterator[Slot]:
        paragraphs = filter(is_shown, part.root.iter("{*}p"))
        numbers = {paragraph: number for number, paragraph in enumerate(paragraphs, 1)}
        fills = dict(picture_fills(part.root))
        for shape in filter(is_shown, part.root.iter(*_SHAPES)):
            number = numbers.get(next(shape.iterancestors("{*}p"), shape), 0)
            place = f"{title}, paragraph {number}".removeprefix(", ")
            around = partial(_surroundings, shape)
            if (data := shape.find("{*}imagedata")) is not None:
                groups = list(shape.iterancestors("{*}group"))
                if (picture := VmlPicture(self, part, place, data, [shape, *groups], around)).image:
                    yield picture
            elif shape in fills and (holders := _holders(shape)):
                own = properties(shape)
                known_text = "" if own is None else own.get("descr", "")
                yield Picture(self, part, place, fills[shape], holders, around, known_text)


def _holders(shape: Element) -> list[Element]:
    """Word reads a lone picture's text from its drawing, and a grouped one's from the picture."""
    holders = [properties(shape)]
    for above in shape.iterancestors():
        if local_name(above) in ("inline", "anchor"):
            holders = [*holders, above.find("{*}docPr")][len(holders) == 1 :]
            break
        if local_name(above) in ("wgp", "grpSp", "wpc"):
            holders.append(above.find("{*}cNvPr"))
    return [holder for holder in holders if holder is not None]


def _surroundings(shape: Element) -> tuple[tuple[str, ...], str | None]:
    paragraph = next(shape.iterancestors("{*}p"), shape)
    beside = (paragraph, paragraph.getnext(), paragraph.getprevious())
    captions = tuple(
        text_of(near) for near in beside if near is not None and local_name(near) == "p"
    )
    if (link := next(shape.iterancestors("{*}hyperlink"), None)) is not None:
        return captions, text_of(link)
    # A link may also be a field, which runs from its instruction to its end mark.
    run = next(shape.iterancestors("{*}r"), shape)
    before, instruction = _to_field_mark(run, "begin")
    if "HYPERLINK" in instruction:
        return captions, (before + _to_field_mark(run, "end")[0]).strip()
    return captions, "" if shape.get("href") else None


def _to_field_mark(run: Element, mark: str) -> tuple[str, str]:
    """The text and the instruction between a run and the beginning or end of its field."""
    text = instruction = ""
    for other in run.itersiblings("{*}r", preceding=mark == "begin"):
        instruction = "".join(code.text or "" for code in other.iter("{*}instrText")) + instruction
        marks = {value for found in other.iter("{*}fldChar") for value in found.values()}
        if marks & {"begin", "end"}:
            return (text, instruction) if mark in marks else ("", "")
        text += text_of(other)
    return "", ""

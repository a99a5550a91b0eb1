"""PowerPoint presentations: slides and their notes, and the layouts and masters behind them."""

from collections.abc import Iterator
from functools import cache

from parascribe.documents.base import Slot
from parascribe.documents.office import (
    OfficeDocument,
    Part,
    Picture,
    is_shown,
    picture_fills,
    properties,
    reference,
    text_of,
)


class Presentation(OfficeDocument):
    kind = "presentation"

    def _titled_parts(self, main: Part) -> Iterator[tuple[str, Part]]:
        for number, entry in enumerate(main.root.iterfind("{*}sldIdLst/{*}sldId"), 1):
            if relationship := main.relationships.get(reference(entry, "id")):
                yield f"slide {number}", (slide := main.follow(relationship))
                for notes in slide.related("notesSlide"):
                    yield f"notes of slide {number}", notes
        for number, master in enumerate(main.related("slideMaster"), 1):
            yield f"master {number}", master
            for place, layout in enumerate(master.related("slideLayout"), 1):
                yield f"master {number}, layout {place}", layout

    def _pictures(self, part: Part, title: str) -> Iterator[Slot]:
        @cache
        def surroundings() -> tuple[tuple[str, ...], None]:
            return tuple(map(text_of, part.root.iter("{*}txBody"))), None

        for shape, fill in picture_fills(part.root):
            frames = list(shape.iterancestors("{*}graphicFrame"))  # of an embedded object's preview
            owners = [*(frames or [shape]), *shape.iterancestors("{*}grpSp")]
            holders = [holder for holder in map(properties, owners) if holder is not None]
            if holders and is_shown(shape):
                yield Picture(self, part, title, fill, holders, surroundings)

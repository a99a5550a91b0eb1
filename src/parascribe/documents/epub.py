"""EPUB 2 and 3: web pages in an archive."""

from functools import partial

from parascribe.core.errors import ParascribeError
from parascribe.documents.base import Slot
from parascribe.documents.package import Package, PackagedDocument
from parascribe.documents.xhtml import XhtmlPage

_PAGE_TYPES = ("application/xhtml+xml", "text/html")


class Epub(PackagedDocument):
    def __init__(self, package: Package) -> None:
        super().__init__(package)
        self._pages: dict[str, XhtmlPage] = {}

    def _parts(self) -> list[str]:
        """The pages in reading order, and then those outside it."""
        package, parts = self.package, []
        for rootfile in package.xml("META-INF/container.xml").iter("{*}rootfile"):
            if rootfile.get("media-type") != "application/oebps-package+xml":
                continue
            listing = package.xml(name := package.resolve("", rootfile.get("full-path", "")))
            items = {item.get("id"): item for item in listing.iter("{*}item")}
            spine = [entry.get("idref") for entry in listing.iter("{*}itemref")]
            parts += [
                package.resolve(name, items[id].get("href", ""))
                for id in (*spine, *items)
                if id in items and items[id].get("media-type") in _PAGE_TYPES
            ]
        if package.member(encryption := "META-INF/encryption.xml"):  # of fonts alone, often
            locked = package.xml(encryption).iter("{*}CipherReference")
            if {package.resolve("", entry.get("URI", "")) for entry in locked} & set(parts):
                raise ParascribeError(f"{package.path}: its pages are encrypted (DRM)")
        return list(dict.fromkeys(parts))

    def slots(self) -> list[Slot]:
        slots = []
        for part in self._parts():
            name, fetch = f"{self.package.path}: {part}", partial(self.package.fetch, part)
            self._pages[part] = page = XhtmlPage(name, self.package.read(part), fetch)
            for slot in page.slots():
                slot.place, slot.identity = f"{part}, {slot.place}", f"{part} {slot.identity}"
                slots.append(slot)
        return slots

    def _changed_parts(self) -> dict[str, bytes]:
        return {part: page.content() for part, page in self._pages.items() if page.edits}

"""Rendering an SVG, from its own content alone."""

import gzip
import io
import re
from importlib.util import find_spec
from pathlib import Path

import resvg_py
from lxml import etree

from parascribe.core.errors import reason
from parascribe.documents.base import Unavailable

SIDE = 1024
MAX_SVG_BYTES = 20_000_000
_GZIP = b"\x1f\x8b"
_SELF_CONTAINED = re.compile(r"data:image/(?:png|jpe?g|gif|webp)[;,]")


def is_svg(content: bytes) -> bool:
    start = content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    return content.startswith(_GZIP) or start.startswith(b"<")


def rendered(content: bytes) -> tuple[bytes, bool]:
    """A PNG, and whether that is all there is: nothing that it refers to had to be left out."""
    try:
        if content.startswith(_GZIP):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_SVG_BYTES + 1)
        if len(content) > MAX_SVG_BYTES:
            raise ValueError(f"over {MAX_SVG_BYTES // 10**6} MB")
        parser = etree.XMLParser(resolve_entities="internal", no_network=True, remove_pis=True)
        root = etree.fromstring(content.lstrip(b" \t\r\n"), parser)
        is_whole = _cut_references(root)
        png = resvg_py.svg_to_bytes(
            etree.tostring(root, encoding="unicode"),
            width=SIDE,
            height=SIDE,
            dpi=96,
            skip_system_fonts=not any(True for _ in root.iter("{*}text")),
            font_files=_fonts(),
            font_family="DejaVu Sans",
            serif_family="DejaVu Serif",
            sans_serif_family="DejaVu Sans",
            monospace_family="DejaVu Sans Mono",
        )
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        raise Unavailable(f"not an SVG that can be rendered ({reason(error)})") from error
    return png, is_whole


def _cut_references(root: etree._Element) -> bool:
    """The renderer has no network code, but it would read any file that an href names."""
    is_whole = next(root.iter("{*}foreignObject", "{*}script"), None) is None
    for element in root.iter(etree.Element):
        kind = etree.QName(element).localname
        for name, value in element.items():
            is_inside = _SELF_CONTAINED.match(value) or re.fullmatch(r"#[^/\\]*", value)
            if name.rpartition("}")[2] == "href" and not is_inside:
                del element.attrib[name]
                is_whole &= kind == "a"
    return is_whole


def _fonts() -> list[str]:
    """Matplotlib's, since text in a font that the system lacks would not be drawn at all."""
    spec = find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data/fonts/ttf"
    return [str(folder / f"DejaVu{face}.ttf") for face in ("Sans", "Serif", "SansMono")]

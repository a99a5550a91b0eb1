"""Pieces of self-contained HTML pages."""

import base64
import io
from html import escape
from pathlib import Path

from PIL import Image

from parascribe.core.errors import ParascribeError
from parascribe.data.pictures import Picture, load_picture

_STYLE = """
:root { color-scheme: light dark; --soft: light-dark(#59616d, #a3abb8);
  --line: light-dark(#dde0e5, #333841); --panel: light-dark(#f4f5f7, #1f2228);
  --accent: light-dark(#2554c7, #8fb0ff); }
* { box-sizing: border-box; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 78rem; margin: 0 auto; padding: 1rem;
  color: light-dark(#191c21, #e8eaee); background: light-dark(#fff, #15171b);
  overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; } h2 { font-size: 1rem; } a { color: var(--accent); }
pre { white-space: pre-wrap; } img { display: block; max-width: 100%; }
"""


def page(title: str, body: str, script: str = "", style: str = "") -> str:
    """All but `title` is trusted: whatever came from a user must be escaped already."""
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}{style}</style>\n"
        f"<main><h1>{escape(title)}</h1>\n{body}</main>\n<script>{script}</script></html>\n"
    )


def thumbnail(picture: Picture, longest: int = 160, quality: int = 75) -> bytes:
    return as_jpeg(load_picture(picture, longest=longest), quality)


def as_jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(packed := io.BytesIO(), "JPEG", quality=quality)
    return packed.getvalue()


def embedded_thumbnail(path: str | Path, longest: int = 160) -> str:
    """A data URL, or nothing if there is no readable picture."""
    try:
        return f"data:image/jpeg;base64,{base64.b64encode(thumbnail(path, longest)).decode()}"
    except ParascribeError:
        return ""

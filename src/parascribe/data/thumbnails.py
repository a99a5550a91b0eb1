"""Pieces of self-contained HTML pages."""

import base64
import io
from html import escape
from pathlib import Path

from PIL import Image

from parascribe.core.errors import ParascribeError
from parascribe.data.pictures import load_picture

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 1.5rem; color: #1c1c1c; }
table { border-collapse: collapse; width: 100%; }
th, td { border-bottom: 1px solid #ddd; padding: .5rem; text-align: left; vertical-align: top; }
th { position: sticky; top: 0; background: #fff; white-space: nowrap; }
th button { font: inherit; border: 0; background: none; cursor: pointer; color: #0645ad; }
th[aria-sort=descending]::after { content: " \\25be"; }
th[aria-sort=ascending]::after { content: " \\25b4"; }
td p { margin: 0 0 .4rem; } img { display: block; max-width: 160px; }
"""


def page(title: str, body: str, script: str = "") -> str:
    """`body` and `script` are trusted: whatever came from a user must be escaped already."""
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n"
        f"<h1>{escape(title)}</h1>\n{body}\n<script>{script}</script></html>\n"
    )


def thumbnail(path: str | Path, longest: int = 160) -> bytes:
    return as_jpeg(load_picture(path, longest=longest), quality=75)


def as_jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(packed := io.BytesIO(), "JPEG", quality=quality)
    return packed.getvalue()


def embedded_thumbnail(path: str | Path) -> str:
    """A data URL, or nothing if there is no readable picture."""
    try:
        return f"data:image/jpeg;base64,{base64.b64encode(thumbnail(path)).decode()}"
    except ParascribeError:
        return ""

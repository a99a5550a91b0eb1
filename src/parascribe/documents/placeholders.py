"""Telling a placeholder from a person's text. In doubt it is a person's, and so is kept."""

import re
from urllib.parse import unquote

_STOCK = re.compile(
    r"""
    (?:(?:an?|the|my|some|inline|pasted|embedded|content|untitled|placeholder)[ _-])?
    (?:images?|img|picture|pic|photo|photograph|graphics?|placeholder|untitled|unnamed|spacer
      |bild|grafik|imagen|imagem|immagine|afbeelding|foto|рисунок|изображение|图片|画像)
    [ _#-]*\(?[\d _-]*\)?
    |(?:(?:enter|insert|add|your)[ ])?(?:(?:image|img|picture)[ _-]?)?
     (?:alt(?:ernative)?(?:[ _-]?(?:text|tag))?|description)(?:(?:[ ]goes)?[ ]here)?
    |todo|tbd|fixme|null|undefined|no[ ](?:photo[ ])?description(?:[ ]available)?
    |(?:dsc[fn]?|pxl|mvimg|gopr|dji|p)[ _-]?\d{4}[\d_-]*
    |screen[ ]?shot[ _-](?:from[ ])?\d{4}-\d\d-\d\d[\d _.:-]*(?:at[\d\s.:]+)?(?:[ap]m)?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SUFFIX = re.compile(
    r"\.(?:jpe?g|jfif|png|gif|webp|avif|hei[cf]|svgz?|bmp|tiff?|ico|[ew]mf)(?:\?\S*)?$", re.I
)
_PATH = re.compile(r"[a-z]:\\|\\\\|\.{0,2}/|file:", re.IGNORECASE)
_PROSE = re.compile(r"[,:;.]\s|(?:^|\s)(?:an?|the|of|in|as|to|for|with|named|called|showing)\s")
_LONGEST = 1000


def is_placeholder(text: str, address: str = "") -> bool:
    """Whether `text` is blank, a stock word or a file's name. `address` is the picture's."""
    text = text.strip().removeprefix("fig:").lstrip()  # pandoc puts that before a file's name
    if len(text) > _LONGEST:
        return False
    if not text or _STOCK.fullmatch(text.strip("[]<>.:")):
        return True
    has_suffix = _SUFFIX.search(text)
    if has_suffix and "\n" not in text and (_PATH.match(text) or not _PROSE.search(text.lower())):
        return True
    if not has_suffix and " " in text:
        return False
    name = unquote(address[:_LONGEST].partition("?")[0].partition("#")[0]).rpartition("/")[2]
    if text == address or (has_suffix and text.lower() == name.lower()):
        return True
    # "Acme" for Acme.png and "cat" for cat.jpg may well be meant; "team_photo-2" is not.
    is_slug = "_" in text or (text == text.lower() and re.search(r"-|\d{3}|[a-z]\d", text))
    return bool(is_slug) and text.lower() == _SUFFIX.sub("", name).lower()

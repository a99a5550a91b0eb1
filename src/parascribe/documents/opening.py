"""Which files are documents, and the class that reads each. Parsers are imported when needed."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from parascribe.core.errors import ParascribeError, reason, some_of
from parascribe.core.progress import log
from parascribe.data.folders import Walk, suffix_of
from parascribe.documents.addresses import Roots
from parascribe.documents.base import Document, Fetch

HTML, XHTML, EPUB = (".html", ".htm", ".shtml"), (".xhtml",), (".epub",)
MARKDOWN = (".md", ".markdown", ".mdx", ".qmd", ".rmd")
WORD, POWERPOINT = (".docx", ".docm", ".dotx"), (".pptx", ".pptm", ".potx", ".ppsx")
SUFFIXES = (*HTML, *XHTML, *MARKDOWN, *WORD, *POWERPOINT, *EPUB)
MAX_PAGE_BYTES = 100_000_000
_UNSUPPORTED = (".doc", ".ppt", ".odt", ".odp", ".rtf", ".pages")
_NOT_THE_USERS = ("node_modules", "site-packages", "~$*")  # the last are Office's lock files


def find_documents(
    paths: Iterable[str], roots: Roots, exclude: Iterable[str], errors: list[str]
) -> list[str]:
    """Files as given, and the documents in folders, each once."""
    walk, folders = Walk(list(exclude)), Walk([*exclude, *_NOT_THE_USERS])
    found: dict[str, str] = {}
    unsupported, outside, real_folder = [], [], cache(os.path.realpath)
    for path in paths:
        if not Path(path).is_dir():
            found |= {os.path.realpath(file): file for file in walk.pictures([path])}
            continue
        for file in folders.files(path):
            if (suffix := suffix_of(file)) in _UNSUPPORTED:
                unsupported.append(file)
            elif suffix in SUFFIXES and roots.holds(real := _real_path(file, real_folder)):
                found.setdefault(real, file)
            elif suffix in SUFFIXES:
                outside.append(file)
    errors += folders.errors
    if unsupported:
        log.warning("%s: passed over; save as .docx or .pptx", some_of(unsupported, 3))
    if outside:
        log.warning("%s: passed over, as links to outside the given folders", some_of(outside, 3))
    if not (found or errors or walk.passed_over or folders.passed_over):
        errors.append(f"{some_of(paths)}: no web pages, Markdown, Word, PowerPoint or EPUB found")
    return list(found.values())


def _real_path(file: str, real_folder: Callable[[str], str]) -> str:
    if os.path.islink(file):  # noqa: PTH114
        return os.path.realpath(file)
    folder, name = os.path.split(file)
    return os.path.join(real_folder(folder), name)  # noqa: PTH118


def open_document(path: str, roots: Roots) -> "closing[Document]":
    try:
        return closing(_document(path, roots))
    except OSError as error:
        raise ParascribeError(f"{path}: {reason(error)}") from error
    except ModuleNotFoundError as error:
        raise needs_extra(error) from error


class CannotGoOn(ParascribeError):
    """A parser or the model is not to be had, so no other document would fare better."""


def needs_extra(error: ModuleNotFoundError) -> CannotGoOn:
    return CannotGoOn(f'alt needs {error.name}: install parascribe with "[documents]"')


def _document(path: str, roots: Roots) -> Document:
    status = os.stat(path)  # noqa: PTH116 - Path objects would take a tenth of a check's time
    suffix, fetch = suffix_of(path), partial(roots.fetch, path)
    if suffix not in SUFFIXES or not stat.S_ISREG(status.st_mode):
        raise ParascribeError(f"{path}: not a web page, Markdown, Word, PowerPoint or EPUB file")
    if suffix in (*WORD, *POWERPOINT, *EPUB):
        from parascribe.documents.docx import WordDocument
        from parascribe.documents.epub import Epub
        from parascribe.documents.package import Package
        from parascribe.documents.pptx import Presentation

        if suffix in EPUB:
            return Epub(Package(path))
        return (WordDocument if suffix in WORD else Presentation)(Package(path), fetch)
    if status.st_size > MAX_PAGE_BYTES:
        raise ParascribeError(f"{path}: over the limit of {MAX_PAGE_BYTES // 10**6} MB for a page")
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return _page_class(suffix)(path, file.read(), fetch)


@cache
def _page_class(suffix: str) -> Callable[[str, bytes, Fetch], Document]:
    if suffix in MARKDOWN:
        from parascribe.documents.markdown import MarkdownPage

        return MarkdownPage
    from parascribe.documents.html import HtmlPage
    from parascribe.documents.xhtml import XhtmlPage

    return XhtmlPage if suffix in XHTML else HtmlPage

"""Which files are documents, and the class that reads each. Parsers are imported when needed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from parascribe.core.errors import ParascribeError, some_of
from parascribe.core.files import reading
from parascribe.core.progress import log
from parascribe.data.folders import Walk, suffix_of
from parascribe.documents.base import Document
from parascribe.documents.tree import Tree

HTML, XHTML, EPUB = (".html", ".htm", ".shtml"), (".xhtml",), (".epub",)
MARKDOWN = (".md", ".markdown", ".mdx", ".qmd", ".rmd")
WORD, POWERPOINT = (".docx", ".docm", ".dotx"), (".pptx", ".pptm", ".potx", ".ppsx")
SUFFIXES = (*HTML, *XHTML, *MARKDOWN, *WORD, *POWERPOINT, *EPUB)
MAX_PAGE_BYTES = 100_000_000
_UNSUPPORTED = (".doc", ".ppt", ".odt", ".odp", ".rtf", ".pages")
_NOT_THE_USERS = ("node_modules", "site-packages", "~$*")  # the last are Office's lock files


def find_documents(
    paths: Iterable[str], tree: Tree, exclude: Iterable[str], errors: list[str]
) -> list[str]:
    """Files as given, and the documents in folders, each once."""
    walk, folders = Walk(list(exclude)), Walk([*exclude, *_NOT_THE_USERS])
    found: dict[str, str] = {}
    unsupported, outside = [], []
    for path in paths:
        if not Path(path).is_dir():
            found |= {os.path.realpath(file): file for file in walk.pictures([path])}
            continue
        for file in folders.files(path):
            if (suffix := suffix_of(file)) in _UNSUPPORTED:
                unsupported.append(file)
            elif suffix in SUFFIXES and tree.holds(real := os.path.realpath(file)):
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


@contextmanager
def open_document(path: str, tree: Tree) -> Iterator[Document]:
    try:
        with reading(Path(path)):
            document = _document(path, tree)
    except ModuleNotFoundError as error:
        raise needs_extra(error) from error
    with closing(document):
        yield document


class CannotGoOn(ParascribeError):
    """A parser or the model is not to be had, so no other document would fare better."""


def needs_extra(error: ModuleNotFoundError) -> CannotGoOn:
    return CannotGoOn(f'alt needs {error.name}: install parascribe with "[documents]"')


def _document(path: str, tree: Tree) -> Document:
    size, suffix, fetch = Path(path).stat().st_size, suffix_of(path), partial(tree.fetch, path)
    if suffix not in SUFFIXES or not Path(path).is_file():
        raise ParascribeError(f"{path}: not a web page, Markdown, Word, PowerPoint or EPUB file")
    if suffix in (*WORD, *POWERPOINT, *EPUB):
        from parascribe.documents.docx import WordDocument
        from parascribe.documents.epub import Epub
        from parascribe.documents.package import Package
        from parascribe.documents.pptx import Presentation

        if suffix in EPUB:
            return Epub(Package(path))
        return (WordDocument if suffix in WORD else Presentation)(Package(path), fetch)
    if size > MAX_PAGE_BYTES:
        raise ParascribeError(f"{path}: over the limit of {MAX_PAGE_BYTES // 10**6} MB for a page")
    if suffix in MARKDOWN:
        from parascribe.documents.markdown import MarkdownPage

        return MarkdownPage(path, Path(path).read_bytes(), fetch)
    from parascribe.documents.html import HtmlPage
    from parascribe.documents.xhtml import XhtmlPage

    return (XhtmlPage if suffix in XHTML else HtmlPage)(path, Path(path).read_bytes(), fetch)

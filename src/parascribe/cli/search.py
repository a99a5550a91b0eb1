"""parascribe index and search"""

import os
import re
from calendar import monthrange
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from parascribe.cli.options import Device, Exclude, Precision, Prune
from parascribe.core.errors import UsageError


def index(
    paths: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The index: a folder.")],
    model: Annotated[
        str | None, Option(help="A model that `train` wrote; by default the bundled one.")
    ] = None,
    exclude: Exclude = None,
    prune: Prune = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Make pictures searchable. Run it again to catch up with the files and their text."""
    from parascribe.core.progress import log
    from parascribe.retrieval import indexing

    update = indexing.index(
        paths, output, model, prune=prune, exclude=exclude or (), device=device, precision=precision
    )
    log.info("%s", update)
    raise Exit(1 if update.errors else 0)


def search(
    index: Annotated[Path, Argument(help="What `parascribe index` made.")],
    query: Annotated[str | None, Argument(help="A name, a few words, or paragraphs.")] = None,
    queries: Annotated[Path | None, Option(help="A file with one query a line.")] = None,
    picture: Annotated[
        Path | None, Option("--picture", "--image", help="Find pictures like this one.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many results.")] = 10,
    folder: Annotated[Path | None, Option(help="Only pictures in or below this folder.")] = None,
    since: Annotated[
        str | None, Option(help="Only pictures from this day on: 1987, 1987-05 or 1987-05-31.")
    ] = None,
    until: Annotated[
        str | None, Option(help="Only pictures up to the end of this year, month or day.")
    ] = None,
    method: Annotated[
        Literal["default", "text", "encoding"],
        Option(help="text and encoding are the PaG paper's."),
    ] = "default",
    format: Annotated[Literal["text", "jsonl"], Option()] = "text",
    model: Annotated[str | None, Option(help="The index's model, if it has moved.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find pictures by describing them, or by words in their captions and names."""
    if sum(given is not None for given in (query, queries, picture)) != 1:
        raise UsageError("give a query, or --queries, or --picture")
    first, last = _day("--since", since, False), _day("--until", until, True)

    from parascribe.collection.formats import json_text
    from parascribe.core.progress import log
    from parascribe.data.folders import PICTURE_SUFFIXES, suffix_of
    from parascribe.data.records import read_content
    from parascribe.retrieval.searching import Index, check_dates, check_query

    # Path.is_file would raise on a paragraph, which is too long for a file's name.
    if query and suffix_of(query) in PICTURE_SUFFIXES and os.path.isfile(query):  # noqa: PTH113
        picture = Path(query)
    if picture and method != "default":
        raise UsageError("a picture is searched for by the default method only")
    lines = read_content(queries).split("\n") if queries else [str(query or picture or "")]
    if not queries:
        check_query(lines[0])
    check_dates(first, last)
    failed = False
    with Index(index, model, device, precision) as opened:
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line:
                continue
            try:
                check_query(line)
            except UsageError as error:
                log.error("%s, line %d: %s", queries, number, error)
                failed = True
                continue
            hits = (
                opened.search_by_picture(picture, top, folder, first, last)
                if picture
                else opened.search(line, top, method, folder, first, last)
            )
            if not hits and folder and not folder.is_dir():  # it may be on an unplugged drive
                raise UsageError(f"{folder}: no such folder")
            if format == "jsonl":
                print(
                    json_text({"query": line, "results": [vars(hit) for hit in hits]}), flush=True
                )
            else:
                print(
                    f"# {line}\n" * bool(queries)
                    + "".join(
                        f"{h.score:.3f}  {h.image}{'  (weak)' * h.weak}"
                        f"{'  (missing)' * h.missing}\n"
                        for h in hits
                    ),
                    end="",
                )
            if not queries and all(hit.weak for hit in hits):
                log.info("Nothing fits%s", " well; these are only the nearest" * bool(hits))
    raise Exit(1 if failed else 0)


def _day(option: str, text: str | None, is_end: bool) -> date | None:
    """The first or the last day of a year, a month or a day."""
    if text is None:
        return None
    if found := re.fullmatch(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?", text.strip()):
        with suppress(ValueError):
            year, month = int(found[1]), int(found[2] or (12 if is_end else 1))
            return date(year, month, int(found[3] or (monthrange(year, month)[1] if is_end else 1)))
    raise UsageError(f"{option} {text}: give a date such as 1987, 1987-05 or 1987-05-31")

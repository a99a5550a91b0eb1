"""parascribe alt"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from parascribe.cli.options import Device, Exclude, ModelName, Precision
from parascribe.core.errors import UsageError

if TYPE_CHECKING:
    from parascribe.captioners.base import Describer
    from parascribe.documents.proposals import Proposal


def alt(
    paths: Annotated[
        list[str], Argument(help="Web pages, Markdown, Word, PowerPoint, EPUB, or folders of them.")
    ],
    check: Annotated[
        bool, Option("--check", help="Only list what is missing, and exit 1 if any is. No model.")
    ] = False,
    write: Annotated[bool, Option("--write", help="Fill in the proposed texts.")] = False,
    apply: Annotated[
        Path | None, Option(metavar="LIST", help="Fill in the texts of this edited list instead.")
    ] = None,
    format: Annotated[
        Literal["text", "jsonl", "csv"] | None,
        Option(help="By default text, or what the output's name suggests."),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the list here.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier list.")] = False,
    root: Annotated[
        Path | None, Option(help="The folder that / means. Pictures in it may be read.")
    ] = None,
    exclude: Exclude = None,
    model: ModelName = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find pictures that lack alt text in sites and documents."""
    if check and (write or apply):
        raise UsageError("--check changes nothing, so it does not go with --write or --apply")

    from parascribe.core.progress import log
    from parascribe.documents.alt import Documents
    from parascribe.documents.lists import SUFFIXES, lines, read_list

    if output:
        _check_output(output, overwrite)
    documents = Documents(paths, root, exclude or [])
    tally = Counter[str]()

    def load() -> "Describer":
        from parascribe.captioners.loading import load

        return load(model, device, precision)

    def written(proposals: "list[Proposal]") -> "list[Proposal]":
        applied = documents.apply(proposals)
        documents.errors += applied.errors
        tally["written"] += len(applied.written)
        return applied.written

    def proposed() -> "Iterator[Proposal]":
        for proposals in documents.propose_by_file(load):
            if write:  # file by file, so that an interrupted run keeps what it has done
                written(proposals)
            else:
                tally["proposed"] += sum(proposal.is_decided for proposal in proposals)
            tally["left for a person"] += sum(not proposal.is_decided for proposal in proposals)
            yield from proposals

    listed: Iterable[Proposal]
    if check:
        listed = documents.missing()
        tally["without alt text"] = len(listed)
    else:
        listed = written(read_list(apply)) if apply else proposed()
    format = format or SUFFIXES.get(output.suffix.lower() if output else "", "text")  # type: ignore[assignment]
    try:
        _show(lines(listed, str(format)), output, as_they_come=not check)
    finally:
        for message in documents.errors:
            log.error("%s", message)
    counts = [f"{count:,} {name}" for name, count in tally.items() if count]
    nothing = "nothing written" if apply else "no alt text is missing"
    if counts or not documents.errors:
        files = f"{len(documents.files):,} file{'s' * (len(documents.files) != 1)}"
        log.info("%s: %s", files, ", ".join(counts) or nothing)
    raise Exit(1 if documents.errors or tally["without alt text"] else 0)


def _check_output(output: Path, overwrite: bool) -> None:
    from parascribe.data.folders import PICTURE_SUFFIXES
    from parascribe.documents.opening import SUFFIXES

    if output.suffix.lower() in (*SUFFIXES, *PICTURE_SUFFIXES, ".svg", ".xlsx") or output.is_dir():
        raise UsageError(f"{output}: the list goes in a .csv, .jsonl or .txt file")
    if output.exists() and not overwrite:
        raise UsageError(f"{output}: exists, and may have been edited; --overwrite replaces it")


def _show(lines: Iterable[str], output: Path | None, as_they_come: bool) -> None:
    from parascribe.core.files import replacing

    if output:
        with replacing(output) as partial, partial.open("wb") as file:
            file.writelines(line.encode(errors="surrogateescape") for line in lines)
        return
    for line in lines if as_they_come else ["".join(lines)]:
        print(line, end="", flush=True)

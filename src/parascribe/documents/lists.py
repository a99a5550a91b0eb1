"""Proposals as text, JSON Lines or CSV, and reading such a list back once it is edited."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from parascribe.core.errors import ParascribeError
from parascribe.core.files import check_version
from parascribe.data.escapes import csv_line, escape_formula, json_text
from parascribe.data.records import Record, json_lines, read_content, table_rows
from parascribe.documents.proposals import Proposal, one_line

LIST_FORMAT = 1
COLUMNS = "file place image alt_text decorative status reason proposed id format".split()
SUFFIXES = {".jsonl": "jsonl", ".json": "jsonl", ".csv": "csv"}
_YES, _NO = {"true", "yes", "y", "x", "1"}, {"false", "no", "n", "0", ""}
# A spreadsheet saves true and false in its own language.
_YES |= {"wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"}
_NO |= {"falsch", "faux", "falso", "onwaar"}


def lines(proposals: Iterable[Proposal], format: str) -> Iterator[str]:
    if format == "csv":
        yield "\ufeff" + csv_line(COLUMNS)  # or Excel takes it for a legacy encoding
    yield from map({"text": _text, "jsonl": _json, "csv": _csv}[format], proposals)


def _text(proposal: Proposal) -> str:
    verdict = one_line(proposal.alt_text) or proposal.reason
    if proposal.decorative or proposal.status == "review":
        verdict = f"[{'decorative' if proposal.decorative else 'for a person'}] {verdict}".rstrip()
    return f"{proposal.file}, {proposal.place}: {proposal.image or '(no address)'}: {verdict}\n"


def _fields(proposal: Proposal) -> dict[str, object]:
    fields = vars(proposal) | {"format": LIST_FORMAT}
    return {column: fields[column] for column in COLUMNS}


def _json(proposal: Proposal) -> str:
    return json_text(_fields(proposal)) + "\n"


def _csv(proposal: Proposal) -> str:
    cells = _fields(proposal) | {"decorative": "yes" if proposal.decorative else "no"}
    return csv_line(escape_formula(str(cell)) for cell in cells.values())


def read_list(path: Path) -> list[Proposal]:
    """JSON Lines, or a table as any spreadsheet saves it."""
    text = read_content(path)
    records = json_lines(text, path) if text.lstrip().startswith("{") else table_rows(text, path)
    if records is None:
        raise ParascribeError(f"{path}: not a list that can be applied; make one with -o list.csv")
    return [_proposal(record, path) for record in records]


def _proposal(record: Record, path: Path) -> Proposal:
    fields = {name: "" if value is None else str(value) for name, value in record.fields.items()}
    for name in ("file", "id", "alt_text"):
        if name not in fields or (name != "alt_text" and not fields[name]):
            raise ParascribeError(f"{record.place}: has no {name}; keep that column as it was made")
    if not isinstance(record.fields["alt_text"], str | None):
        raise ParascribeError(f"{record.place}: alt_text must be text")
    if (version := fields.get("format", "")).isdecimal():
        check_version(path, int(version), LIST_FORMAT)
    if (mark := fields.get("decorative", "").strip().lower()) not in _YES | _NO:
        raise ParascribeError(f"{record.place}: decorative must be yes or no, not {mark!r}")
    text, decorative = fields["alt_text"].strip(), mark in _YES
    place, image, proposed = (fields.get(name, "") for name in ("place", "image", "proposed"))
    if text and decorative:  # one of the two was proposed, and the person's choice is the other
        if fields.get("status") == "decorative":
            decorative = False
        elif text == proposed or (not proposed and fields.get("status") in ("described", "text")):
            text = ""
    return Proposal(
        fields["file"], place, image, fields["id"], "edited", text, decorative, "", proposed
    )

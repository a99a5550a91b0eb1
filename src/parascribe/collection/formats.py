"""One small class for each format that `describe` writes."""

import csv
import io
import json
import re
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from parascribe.core.description import Description
from parascribe.data.records import FORMULA_STARTS


def as_json(description: Description) -> dict[str, Any]:
    known = {} if description.image_id is None else {"image_id": description.image_id}
    return {
        "image": description.image,
        **known,
        "paragraph": description.paragraph,
        "alt_text": description.alt_text,
        "unsure": description.unsure,
        "sentences": [asdict(sentence) for sentence in description.sentences],
    }


def json_text(value: object) -> str:
    """Readable JSON, in which the bytes of a file name that is not UTF-8 stay escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\ud800-\udfff\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


class Format:
    """A file is the header, then the entries with the separator between, then the footer."""

    header = separator = footer = ""

    def entry(self, description: Description) -> str:
        raise NotImplementedError


class Text(Format):
    def __init__(self, named: bool = True) -> None:
        self.named = named
        self.separator = "\n" * named

    def entry(self, description: Description) -> str:
        return f"{description.image}\n" * self.named + f"{description.paragraph}\n"


class JsonLines(Format):
    def entry(self, description: Description) -> str:
        return json_text(as_json(description)) + "\n"


class Coco(Format):
    header, separator, footer = "[\n", ",\n", "\n]\n"

    def entry(self, description: Description) -> str:
        name = description.image_id or PurePath(description.image).stem
        number = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?([0-9]+)", name)
        image_id = int(number[1]) if number else name
        return json_text(
            {"image_id": image_id, "caption": description.paragraph, "image": description.image}
        )


class Csv(Format):
    # Without the byte-order mark, Excel takes UTF-8 for a legacy encoding.
    header = "\ufeffimage,paragraph,alt_text,unsure\r\n"

    def entry(self, description: Description) -> str:
        cells = [description.image, description.paragraph, description.alt_text]
        cells.append(str(description.unsure).lower())
        line = io.StringIO()
        csv.writer(line).writerow("'" * cell.startswith(FORMULA_STARTS) + cell for cell in cells)
        return line.getvalue()


FORMATS: dict[str, type[Format]] = {"text": Text, "jsonl": JsonLines, "coco": Coco, "csv": Csv}
SUFFIXES = {".jsonl": "jsonl", ".json": "coco", ".csv": "csv"}

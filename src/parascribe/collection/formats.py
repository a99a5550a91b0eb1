"""One small class for each format that `describe` writes, and reads back once it is edited."""

import csv
import io
import json
import re
from collections.abc import Callable, Container, Iterable
from pathlib import PurePath
from typing import Any

from parascribe.collection.texts import Edited, Words, sentences_of
from parascribe.core.description import Description, Sentence
from parascribe.data.escapes import csv_line, escape_formula, json_text, unescape_cell
from parascribe.data.folders import PICTURE_SUFFIXES, suffix_of
from parascribe.data.records import column_name

Fields = dict[str, Any]  # of one entry, with any that a person has added

_PLAIN_CELL = re.compile(r"[\w./\\][\w ./\\:()-]*")  # it needs no quotes or escapes


def as_json(description: Description) -> Fields:
    known = {} if description.image_id is None else {"image_id": description.image_id}
    return {
        "image": description.image,
        **known,
        "paragraph": description.paragraph,
        "alt_text": description.alt_text,
        "unsure": description.unsure,
        "sentences": [dict(vars(sentence)) for sentence in description.sentences],
        "keywords": list(description.keywords),
        "author": description.author,
        "text": description.text,
    }


class Format:
    """A file is the header, then the entries with the separator between, then the footer.

    Reading raises ValueError for what is not in the format.
    """

    name: str  # as `--format` and journals have it
    header = separator = footer = ""
    signature: str | None = None  # a field that tells its files from a data set

    def entry(self, description: Description) -> str:
        return self.render(self.fields(description))

    def fields(self, description: Description) -> Fields:
        return as_json(description)

    def naming(self, image: str, is_case: bool) -> Fields:
        """The fields that change when a picture is renamed."""
        return {"image": image}

    def start(self, image: str) -> str:
        """How a picture's entry begins, if the name is nowhere else in it."""
        return ""

    def expect(self, images: Iterable[str]) -> None:
        """Learn the names of all pictures before any is written."""

    def render(self, fields: Fields) -> str:
        raise NotImplementedError

    def read(self, entry: str, image: str) -> Fields:
        """One entry as it was written."""
        return _object(json.loads(entry))

    def parse(self, content: str, images: Container[str] = ()) -> list[Fields]:
        """A whole file as a person saved it. `images` are the names that it had before."""
        raise NotImplementedError

    def follow(self, header: str) -> None:
        """Keep to the columns of this header."""

    def widen(self) -> None:
        """Add the columns that an earlier release did not write, after the others."""

    def description(self, fields: Fields) -> Edited:
        texts = (str(fields.get(name) or "") for name in ("paragraph", "alt_text"))
        paragraph, alt_text = (t.encode(errors="replace").decode() for t in texts)  # half an emoji
        try:
            sentences = tuple(Sentence(**sentence) for sentence in fields["sentences"])
        except (KeyError, TypeError):
            sentences = sentences_of(paragraph)
        keywords = fields.get("keywords") or []
        if not isinstance(keywords, list):
            keywords = str(keywords).split(";")
        return Edited(
            str(fields.get("image") or ""),
            sentences,
            fields.get("image_id"),
            tuple(filter(None, (str(keyword).strip() for keyword in keywords))),
            str(fields.get("text") or ""),
            str(fields.get("author") or ""),
            Words(paragraph.strip(), alt_text.strip()),
        )


def _object(value: object) -> Fields:
    if not isinstance(value, dict):
        raise ValueError("an entry is not a JSON object")
    return value


class Text(Format):
    name = "text"

    def __init__(self, named: bool = True) -> None:
        self.named = named
        self.separator = "\n" * named

    def fields(self, description: Description) -> Fields:
        return {"image": description.image, "paragraph": description.paragraph}

    def render(self, fields: Fields) -> str:
        return f"{fields['image']}\n" * self.named + f"{fields['paragraph']}\n"

    def read(self, entry: str, image: str) -> Fields:
        image = image or entry.partition("\n")[0]
        return {"image": image, "paragraph": entry[len(image) :].strip()}

    def parse(self, content: str, images: Container[str] = ()) -> list[Fields]:
        entries: list[list[str]] = []
        for before, line in zip(["", *(lines := content.split("\n"))], lines, strict=False):
            if line in images or (not before.strip() and suffix_of(line) in PICTURE_SUFFIXES):
                entries.append([line])
            elif entries:
                entries[-1].append(line)
            elif line.strip():
                raise ValueError("it does not begin with a picture's name")
        return [{"image": name, "paragraph": "\n".join(text).strip()} for name, *text in entries]


class JsonLines(Format):
    name, signature = "jsonl", "unsure"

    def start(self, image: str) -> str:
        return f'{{"image": {json_text(image)},'

    def render(self, fields: Fields) -> str:
        return json_text(fields) + "\n"

    def parse(self, content: str, images: Container[str] = ()) -> list[Fields]:
        entries = []
        for number, line in enumerate(content.split("\n"), 1):
            try:
                entries += [_object(json.loads(line))] if line.strip() else []
            except ValueError as error:
                raise ValueError(f"line {number} is not a JSON object") from error
        return entries


class Coco(Format):
    name, signature = "coco", "image"
    header, separator, footer = "[\n", ",\n", "\n]\n"

    def __init__(self) -> None:
        self._owners: dict[int | str, str] = {}  # of each id, the first picture that could have it
        self._shared: set[int | str] = set()

    def expect(self, images: Iterable[str]) -> None:
        """Pictures that would share an id get their paths as ids."""
        for image in images:
            if self._owners.setdefault(id := _coco_id(PurePath(image).stem), image) != image:
                self._shared.add(id)

    def fields(self, description: Description) -> Fields:
        image, given = description.image, description.image_id
        return {
            "image_id": _coco_id(given) if given else self._id(image),
            "caption": description.paragraph,
            "image": image,
            "author": description.author,
        }

    def naming(self, image: str, is_case: bool) -> Fields:
        return {"image": image} if is_case else {"image": image, "image_id": self._id(image)}

    def _id(self, image: str) -> int | str:
        id = _coco_id(PurePath(image).stem)
        return PurePath(image).as_posix() if id in self._shared else id

    def render(self, fields: Fields) -> str:
        return json_text(fields)

    def parse(self, content: str, images: Container[str] = ()) -> list[Fields]:
        if not isinstance(entries := json.loads(content), list):
            raise ValueError("it is not a JSON list")
        return list(map(_object, entries))

    def description(self, fields: Fields) -> Edited:
        return super().description({**fields, "paragraph": fields.get("caption"), "image_id": None})


def _coco_id(name: str) -> int | str:
    number = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?([0-9]+)", name)
    return int(number[1]) if number else name


class Csv(Format):
    name, signature = "csv", "unsure"
    COLUMNS = ("image", "paragraph", "alt_text", "unsure", "keywords", "author", "text")

    def __init__(self) -> None:
        self._arrange(list(self.COLUMNS), ",")

    def _arrange(self, titles: list[str], delimiter: str) -> None:
        self._titles, self._delimiter, self._keys = titles, delimiter, list[str]()
        for place, title in enumerate(titles):  # a person's own columns go by their places
            is_ours = (key := column_name(title)) in self.COLUMNS and key not in self._keys
            self._keys.append(key if is_ours else str(place))
        # Without the byte-order mark, Excel takes UTF-8 for a legacy encoding.
        self.header = "\ufeff" + csv_line(titles, delimiter)

    def follow(self, header: str) -> None:
        for delimiter in ",;\t":
            titles = next(csv.reader([header.lstrip("\ufeff")], delimiter=delimiter), [])
            if {"image", "paragraph"} <= set(map(column_name, titles)):
                return self._arrange(titles, delimiter)
        raise ValueError("its first line does not name the columns image and paragraph")

    def start(self, image: str) -> str:
        is_plain = self._keys[0] == "image" and _PLAIN_CELL.fullmatch(image)
        return image + self._delimiter if is_plain else ""

    def widen(self) -> None:
        lacking = [column for column in self.COLUMNS if column not in self._keys]
        self._arrange(self._titles + lacking, self._delimiter)

    def fields(self, description: Description) -> Fields:
        texts = {name: getattr(description, name) for name in self.COLUMNS}
        keywords = "; ".join(description.keywords)
        return texts | {"unsure": str(description.unsure).lower(), "keywords": keywords}

    def render(self, fields: Fields) -> str:
        cells = self._ours({key: fields.get(key, "") for key in self._keys}, escape_formula)
        return csv_line(cells.values(), self._delimiter)

    def read(self, entry: str, image: str) -> Fields:
        return self._fields(next(csv.reader([entry], delimiter=self._delimiter)))

    def parse(self, content: str, images: Container[str] = ()) -> list[Fields]:
        header, _, body = content.partition("\n")
        try:
            self.follow(header)
            rows = list(csv.reader(io.StringIO(body), delimiter=self._delimiter, strict=True))
        except csv.Error as error:
            raise ValueError(f"a quote is out of place: {error}") from error
        for row in rows:  # a cell without its quotes would push the others along
            if any(row[len(self._keys) :]):
                raise ValueError(f"the row of {row[0]} has more cells than the header")
        return [self._fields(row) for row in rows if any(map(str.strip, row))]

    def _fields(self, cells: list[str]) -> Fields:
        return self._ours(dict(zip(self._keys, cells, strict=False)), unescape_cell)

    def _ours(self, cells: Fields, change: Callable[[str], str]) -> Fields:
        """Change only our own columns, since a person's may hold real formulas."""
        return cells | {key: change(cells[key]) for key in self.COLUMNS if key in cells}


FORMATS: dict[str, type[Format]] = {kind.name: kind for kind in (Text, JsonLines, Coco, Csv)}
SUFFIXES = {".jsonl": "jsonl", ".json": "coco", ".csv": "csv"}

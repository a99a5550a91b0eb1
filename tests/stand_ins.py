"""A describer and an embedder that cost nothing, and know each numbered picture by its pixels."""

import atexit
import csv
import json
import shutil
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from parascribe import Case, Describer, Description, Failure, ParascribeError, Sentence
from parascribe.collection.archive import Archive
from parascribe.data.pictures import load_picture
from parascribe.retrieval.indexing import Indexer
from parascribe.retrieval.store import Store

WIDTH = 768


def numbered(number):
    """One of 27 flat colours, which even JPEG keeps apart."""
    return Image.new("RGB", (24, 16), tuple(20 + 108 * (number // 3**n % 3) for n in range(3)))


def save(path, number, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    numbered(number).save(path, **options)
    return Path(path)


def number_of(path):
    pixel = load_picture(path, 1).getpixel((0, 0))
    return sum(round((value - 20) / 108) * 3**n for n, value in enumerate(pixel))


def draft(number, model="one"):
    return f"Picture {number}. Model {model} saw it."


class StandIn(Describer):
    """Also stands in for an index's EntryMaker and its embedder."""

    width = WIDTH

    def __init__(self):
        self.described, self.encoded, self.embedder = [], [], self

    def named(self, name):
        self.name = name or "one"
        self.author = f"{self.name} 1"
        return self

    def describe_many(self, pictures, **options):
        for case in map(Case.of, pictures):
            self.described.append(Path(case.name).name)
            try:
                yield self.description(case)
            except ParascribeError as error:
                yield Failure(case.name, str(error))

    def description(self, case):
        number = number_of(case.name)
        sentences = Sentence(f"Picture {number}.", 0.9), Sentence(f"Model {self.name} saw it.", 0.8)
        keywords = f"number {number}", f"by {self.name}"
        return Description(case.name, sentences, case.id, keywords, "", self.author)

    def regions(self, paths):
        for path in paths:
            self.encoded.append(Path(path).name)
            try:
                yield np.full((1, WIDTH), number_of(path), np.float32)
            except ParascribeError as error:
                yield error

    def make(self, pictures, texts=()):
        return [
            (
                draft(int(own[0, 0]), "index") if text is None else text,
                np.zeros(WIDTH + 1),
                own,
                own[:0],
            )
            for own, text in zip(pictures, texts or [None] * len(pictures), strict=True)
        ]

    def install(self, patch):
        patch.setattr(Archive, "model", property(lambda archive: self.named(archive.model_name)))
        patch.setattr(Indexer, "maker", self)
        return self


def indexed(folder):
    """For each path its paragraph, its author, and the number of the picture that was encoded."""
    with closing(Store(Path(folder))) as store:
        rows = [row for (row,) in store.query("SELECT row FROM pictures")]
        return {
            store.text(row)[0]: (
                *store.text(row)[1:],
                int(store.features("regions", row, WIDTH)[0, 0]),
            )
            for row in rows
        }


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def replace_in(path, old, new):
    content = Path(path).read_bytes()
    assert old.encode() in content
    Path(path).write_bytes(content.replace(old.encode(), new.encode(), 1))


@cache
def running_exiftool():
    """One for the whole test run, since starting it takes ten times as long as a command."""
    command = ["exiftool", "-stay_open", "True", "-@", "-"]
    tool = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(tool.communicate, b"-stay_open\nFalse\n")
    return tool


def exiftool(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool")
    lines = [a if str(a).startswith("-") else Path(a).absolute() for a in arguments]
    tool, output = running_exiftool(), b""
    tool.stdin.write(
        "".join(f"{a}\n" for a in [*lines, "-echo3", "${status}", "-execute1"]).encode()
    )
    tool.stdin.flush()
    while b"{ready1}" not in (line := tool.stdout.readline()):
        assert line, "ExifTool has stopped"
        output += line
    assert output.rstrip().endswith(b"0"), output
    return output.rstrip()[:-1]


def tag(path, *assignments):
    exiftool("-overwrite_original", *(f"-{assignment}" for assignment in assignments), path)


def tags(path, *options):
    return json.loads(exiftool("-json", *options, path))[0]

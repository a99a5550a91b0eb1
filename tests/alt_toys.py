"""Pictures and a stand-in model for the tests of `alt`."""

import io
import zipfile

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from parascribe import Describer, Description, Sentence
from parascribe.documents.alt import Documents

RED, GREEN, BLUE = "A red barn in a field.", "A green hill at dawn.", "A blue boat on a lake."


def encoded(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def photo(channel=0):
    pixels = np.random.default_rng(0).integers(0, 40, (48, 64, 3), np.uint8)
    pixels[..., channel] += 180
    return encoded(Image.fromarray(pixels))


def lettering(ink="black", paper="white"):
    image = Image.new("RGBA", (300, 80), paper)
    ImageDraw.Draw(image).text((20, 15), "Big sale", ink, ImageFont.load_default(44))
    return encoded(image)


def spacer():
    return encoded(Image.new("RGBA", (1, 1)))


class StandIn(Describer):
    """Names a picture by its strongest channel, unless it is told what to say."""

    author = "stand-in"

    def __init__(self, sentences=None, text=""):
        self.sentences, self.text, self.seen = sentences, text, []

    def describe_many(self, pictures, **options):
        for picture in pictures:
            self.seen.append(picture)
            own = [Sentence((RED, GREEN, BLUE)[np.asarray(picture).mean((0, 1)).argmax()])]
            sentences = own if self.sentences is None else self.sentences
            yield Description("<picture>", tuple(sentences), text=self.text)


def fill(path, model=None, **options):
    """Propose and write, and see that a second run would change nothing."""
    documents = Documents(path, **options)
    proposals = list(documents.propose(model or StandIn()))
    applied = documents.apply(proposals)
    assert documents.errors == applied.errors == []
    assert [left.id for left in documents.missing()] == [
        proposal.id for proposal in proposals if not proposal.is_decided
    ]
    return proposals


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {member.filename: archive.read(member) for member in archive.infolist()}


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content, zipfile.ZIP_STORED if name == "mimetype" else None)


def changed(before, path):
    after = parts(path)
    assert list(after) == list(before)
    return {name for name in before if before[name] != after[name]}

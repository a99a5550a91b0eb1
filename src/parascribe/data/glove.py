"""Word vectors from a GloVe (or word2vec or fastText) text file."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from parascribe.core.errors import ParascribeError
from parascribe.core.files import open_text


def read_word_vectors(path: Path, wanted: Container[str]) -> dict[str, np.ndarray]:
    """The vectors of the wanted lower-case words. The file is streamed."""
    vectors: dict[str, np.ndarray] = {}
    width = None
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            parts = line.split(None, 1)
            if len(parts) < 2 or (width is None and "".join(line.split()).isdigit()):
                continue  # a blank line, or word2vec's "count width" header
            width = width or len(parts[1].split())
            word = parts[0].lower()
            if word not in wanted or (word in vectors and word != parts[0]):
                continue
            values = parts[1].split()
            if len(values) > width:
                continue  # a few GloVe entries have spaces in them
            try:
                with np.errstate(over="ignore"):  # refused below, as infinite
                    vector = np.array(values, np.float32)
            except ValueError:
                vector = np.array([np.nan])
            if len(vector) != width or not np.isfinite(vector).all():
                raise ParascribeError(f"{path}, line {number}: expected a word and {width} numbers")
            vectors[word] = vector
    if not vectors:
        raise ParascribeError(f"{path}: has a vector for no word of the training text")
    return vectors

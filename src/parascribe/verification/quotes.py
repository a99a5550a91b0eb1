"""Holding quoted text to what OCR read in the picture."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from parascribe.data.english import QUOTE
from parascribe.vision.ocr import TextBlock

NEAR = 0.75  # a quote this like a run of read words is a misreading of them
MOST_WORDS = 12
# Print that no sentence quotes gets one of its own, if it is this tall and this surely read.
PROMINENT_HEIGHT, PROMINENT_SCORE = 0.05, 0.97


def with_read_quotes(sentence: str, blocks: Sequence[TextBlock], given: str = "") -> str | None:
    """The sentence with each quote as OCR read it, or None if it has one that was not read.
    Quotes that begin in the user's `given` opening are theirs."""
    if '"' in given and sentence.startswith(" ".join(given.split())):
        return sentence
    if sentence.count('"') % 2:
        return None
    read = {quote: _as_read(quote, blocks) for quote in QUOTE.findall(sentence)}
    return QUOTE.sub(lambda match: f'"{read[match[1]]}"', sentence) if all(read.values()) else None


def unquoted_print(sentences: Sequence[str], blocks: Sequence[TextBlock]) -> TextBlock | None:
    """The most prominent print, if no sentence quotes anything."""
    prominent = [
        block
        for block in blocks
        if block.height >= PROMINENT_HEIGHT
        and block.score >= PROMINENT_SCORE
        and sum(map(str.isalpha, block.text)) >= 4
        and len(block.text.split()) <= MOST_WORDS
        and '"' not in block.text
        and not _stammers(block.text)
    ]
    if any('"' in sentence for sentence in sentences):
        return None
    return max(prominent, key=lambda block: block.height, default=None)


def _stammers(text: str) -> bool:
    """Whether a word comes again, whole or cut off, as across the labels on a shelf."""
    words = sorted(word for word in map(_letters, text.split()) if len(word) >= 5)
    return any(later.startswith(word) for word, later in pairwise(words))


def _as_read(quote: str, blocks: Sequence[TextBlock]) -> str | None:
    words, wanted = " ".join(b.text for b in blocks).replace('"', "").split(), _letters(quote)
    runs = [
        " ".join(words[start:end])
        for start in range(len(words))
        for end in range(start + 1, min(start + MOST_WORDS, len(words)) + 1)
    ]
    likeness = {run: SequenceMatcher(None, wanted, _letters(run)).ratio() for run in runs}
    best = max(runs, key=likeness.__getitem__, default="")
    return best.strip(" ,.:;") if wanted and best and likeness[best] >= NEAR else None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())

"""Faults of text that n-gram scores do not see. Each figure but `words` is a share, 0 to 1."""

import string
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from parascribe.data.text import DANGLING_WORDS, content_key, split_sentences

_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("'", "") + "“”…。", " "))
_key = lru_cache(maxsize=100_000)(content_key)


def health(paragraphs: Sequence[str]) -> dict[str, float]:
    """
    distinct  paragraphs that differ from every earlier one
    repeats   word trigrams that their paragraph already had
    echo      sentences that use a content word twice
    dangling  sentences that stop on an article, a conjunction or "of"
    words     the mean length
    """
    paragraphs = [unicodedata.normalize("NFC", text) for text in paragraphs]
    counts = {text: _faults(text) for text in set(paragraphs)}
    words, trigrams, repeats, sentences, echoes, dangling = map(
        sum, zip(*(counts[text] for text in paragraphs), strict=True)
    )
    return {
        "distinct": len({" ".join(text.lower().split()) for text in counts}) / len(paragraphs),
        "repeats": repeats / max(1, trigrams),
        "echo": echoes / max(1, sentences),
        "dangling": dangling / max(1, sentences),
        "words": words / len(paragraphs),
    }


def _faults(paragraph: str) -> tuple[int, int, int, int, int, int]:
    words: list[str] = []
    sentences = echoes = dangling = 0
    for sentence in split_sentences(paragraph):
        own = sentence.lower().translate(_PUNCTUATION).split()
        content = list(filter(None, map(_key, own)))
        words += own
        sentences += 1
        echoes += len(set(content)) < len(content)
        dangling += bool(own) and own[-1] in DANGLING_WORDS
    trigrams = max(0, len(words) - 2)
    distinct = len(set(zip(words, words[1:], words[2:], strict=False)))
    return len(words), trigrams, trigrams - distinct, sentences, echoes, dangling
